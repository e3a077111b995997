"""Reading a spec: from a file or a dictionary, with overrides, to validated sections."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from nnspec.catalog.choice import Settings
from nnspec.catalog.optimizers import Optimizer
from nnspec.catalog.sections import Data, Document, Model, Train
from nnspec.catalog.sweeps import Sweep
from nnspec.diagnostics import Problem, Problems, Refusal, Source, Span, SpecError
from nnspec.spec.blocks import Definition, read_blocks
from nnspec.spec.extending import apply, assemble
from nnspec.spec.names import require_identifier
from nnspec.spec.nodes import Node
from nnspec.spec.paths import locate, variables_of
from nnspec.spec.reader import parse, read_file
from nnspec.spec.scope import BUILT_INS, Scope
from nnspec.spec.slots import keys_of
from nnspec.spec.sweeping import read_sweep
from nnspec.spec.validation import Validator, reporting
from nnspec.spec.writer import dump

Origin = str | os.PathLike[str] | Mapping[str, Any]
Overrides = Mapping[str, Any] | Sequence[str]  # values by path, or texts like `PATH=VALUE`


@dataclass(frozen=True)
class Spec:
    """A spec with `extends` and overrides applied. Its layers are read when the graph is built."""

    name: str
    description: str | None
    model: Model = field(repr=False)
    data: Data = field(repr=False)
    train: Train = field(repr=False)
    sweep: Sweep | None = field(repr=False)
    groups: dict[str, Optimizer] = field(repr=False)  # `train.groups`, each as a whole optimiser
    blocks: dict[str, Definition] = field(repr=False)
    scope: Scope = field(repr=False)
    tree: Node = field(repr=False)
    failed: frozenset[str] = field(
        repr=False
    )  # keys with a mistake, such as `data.source`; defaults stand in

    def _repr_html_(self) -> str:
        from nnspec.api import front_end
        from nnspec.reports.runs import spec_cell

        return spec_cell(self, front_end(self, None)[1])

    def where(self, path: str) -> Span:
        return locate(self.tree, path)

    def place(self, refusal: Refusal) -> Problem:
        """The problem at the dotted path that it names, if it names one."""
        return refusal.located(self.where(refusal.path) if refusal.path else None)


def read_spec(origin: Origin | Source | Spec, overrides: Overrides, problems: Problems) -> Spec:
    """Raises what makes the spec unreadable. Other mistakes go to `problems`, for the graph to add its own."""
    try:
        if isinstance(origin, Spec):
            name, tree = origin.name, origin.tree
        elif isinstance(origin, Source):
            name, tree = Path(origin.name).stem, assemble(origin, problems)
        elif isinstance(origin, Mapping):
            name, tree = "model", assemble(Source("<dict>", dump(origin), Path.cwd()), problems)
        else:
            name, tree = Path(origin).stem, assemble(read_file(Path(origin)), problems)
        if isinstance(overrides, Mapping):
            overrides = [f"{path}={dump(value, one_line=True).strip()}" for path, value in overrides.items()]
        tree = apply(tree, [_override(text, problems) for text in overrides], problems)
    except SpecError as error:
        problems.extend(error)
        raise SpecError(problems) from None
    return _validate(name, tree, problems)


def _override(text: str, problems: Problems) -> tuple[str, Node]:
    path, equals, value = text.partition("=")
    source = Source("--set", text, Path.cwd())
    key = Span(source, 1, 1, 1, len(path) + 1)
    if not equals or not path.strip():
        raise Refusal(
            "invalid-path", "`--set` takes PATH=VALUE", at=key, help="write `--set train.epochs=3`, say"
        )
    if path.split(".")[0] in ("extends", "set"):
        raise Refusal(
            "invalid-path", f"`{path}` is applied before `--set`", at=key, help="change it in the file"
        )
    # With the path blanked out, the parser's columns are those of the whole text.
    return path.strip(), parse(source, problems, " " * (len(path) + 1) + value).keyed(key)


def _validate(name: str, tree: Node, problems: Problems) -> Spec:
    top: dict[str, Node] = tree.value
    scope = Scope.of(variables_of(tree))
    validator = Validator(problems, scope)
    for variable, node in scope.variables.items():
        with reporting(problems):
            require_identifier(variable, node.head)
            if variable in BUILT_INS:
                raise Refusal(
                    "invalid-name", f"`${variable}` is built in", at=node.head, help="choose another name"
                )

    # The sections are validated apart, so that a mistake in one hides nothing in another.
    empty = tree.holding({})
    outline = {
        key: empty if key in ("vars", "blocks", "data", "train") and node.is_mapping else node
        for key, node in top.items()
    }
    if "model" in top and top["model"].is_mapping:
        outline["model"] = empty.holding({"layers": empty})
    if "sweep" in top and top["sweep"].is_mapping:
        del outline["sweep"]
    if "description" in top and isinstance(top["description"].value, str):
        outline["description"] = replace(top["description"], dynamic=False)
    document, broken = validator.partial(Document, outline, "the spec", locate(tree, ""))
    failed = set(broken)

    def section[S: Settings](cls: type[S], key: str) -> S:
        node = scope.follow(top.get(key, empty))
        if key in broken or not node.is_mapping:
            failed.update(f"{key}.{each}" for each in keys_of(cls) if key in broken)
            return cls.model_construct()
        settings, keys = validator.partial(cls, node.value, f"`{key}`", node.head)
        failed.update(f"{key}.{each}" for each in keys)
        return settings

    model, data, train = section(Model, "model"), section(Data, "data"), section(Train, "train")
    groups = {} if failed & {"train.optimizer", "train.groups"} else _groups(train, top, validator)
    blocks = read_blocks(top.get("blocks"), scope, problems)
    return Spec(
        document.name or name,
        document.description,
        model,
        data,
        train,
        read_sweep(tree, train.monitor, validator),
        groups,
        blocks,
        scope,
        tree,
        frozenset(failed),
    )


def _groups(train: Train, top: dict[str, Node], validator: Validator) -> dict[str, Optimizer]:
    if not train.groups:
        return {}
    groups = {}
    written = validator.scope.evaluate(validator.scope.follow(top["train"]).value["groups"])
    optimizer = train.optimizer
    for pattern, node in written.value.items():
        shared = parse(Source("train.optimizer", dump(dict(optimizer)), Path.cwd()), validator.problems)
        with reporting(validator.problems):
            groups[pattern] = validator.settings(
                type(optimizer), shared.value | node.value, f"`{optimizer.kind}`", node.head
            )
    return groups
