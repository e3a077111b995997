"""Nodes to validated settings, with each mistake at its place."""

import os
import re
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from nnspec.catalog import limits
from nnspec.catalog.choice import Settings
from nnspec.catalog.sizes import UNKNOWN
from nnspec.diagnostics import Problem, Problems, Refusal, Span, SpecError, closest, suggest
from nnspec.diagnostics.text import legible
from nnspec.spec.choices import read_choice
from nnspec.spec.expected import takes, value_schema
from nnspec.spec.nodes import Node, holds_unknown
from nnspec.spec.scope import Scope
from nnspec.spec.slots import Slot, keys_of

# Other libraries' words, for suggestions only.
_SYNONYMS = {
    "learning_rate": "lr",
    "units": "out_features",
    "filters": "out_channels",
    "channels": "out_channels",
    "kernel": "kernel_size",
    "pool_size": "kernel_size",
    "rate": "p",
    "use_bias": "bias",
    "heads": "num_heads",
    "num_heads": "nhead",
    "scheduler": "schedule",
    "dataset": "data",
    "training": "train",
    "label": "target",
}
_GONE = {"inplace": "nothing works in place here", "batch_first": "everything is batch-first here"}


class Failed(Exception):
    """A value is unusable: its mistake has been reported, or it depends on an unknown size."""


class reporting:
    """A `with` block whose mistakes go to `problems`, so that the work after it goes on."""

    def __init__(self, problems: Problems) -> None:
        self.problems = problems

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, SpecError):
            self.problems.extend(error)
        return isinstance(error, SpecError | Failed)


class Validator:
    def __init__(self, problems: Problems, scope: Scope) -> None:
        self.problems, self.scope = problems, scope

    def settings[S: Settings](
        self, cls: type[S], given: dict[str, Node], title: str, at: Span, beside: Any = ()
    ) -> S:
        """`title` and `at` name the settings in messages. Keys `beside` their own count in suggestions."""
        settings, failed = self.partial(cls, given, title, at, beside)
        if failed:
            raise Failed
        return settings

    def partial[S: Settings](
        self, cls: type[S], given: dict[str, Node], title: str, at: Span, beside: Any = ()
    ) -> tuple[S, set[str]]:
        """The settings with defaults in place of the keys that failed, and those keys."""
        keys = keys_of(cls)
        nodes: dict[str, Node] = {}
        values: dict[str, Any] = {}
        failed: set[str] = set()
        for key, node in given.items():
            try:
                if key not in keys:
                    options = [*keys, *beside]
                    failed.add(meant_key(key, options) or key)
                    raise unknown_key(title, key, node, options)
                nodes[key] = node if keys[key].slot.layers else self.scope.evaluate(node)
                if nodes[key].value is not None or not _empty_is_default(cls, key):
                    values[key] = self.value(keys[key].slot, nodes[key], f"`{key}`")
            except SpecError as error:
                self.problems.extend(error)
                failed.add(key)
            except Failed:
                failed.add(key)
        try:
            settings = cls.model_validate(values)
        except ValidationError as error:
            for detail in error.errors():
                key = str(detail["loc"][0])
                if key not in failed and not holds_unknown(values.get(key)):
                    self.problems.add(_invalid(cls, key, nodes.get(key), detail, title, at))
                failed.add(key)
            good = {keys[key].attribute: value for key, value in values.items() if key not in failed}
            return cls.model_construct(**good), failed
        if unknown := {keys[key].attribute: value for key, value in values.items() if holds_unknown(value)}:
            return settings.model_copy(update=unknown), failed  # pydantic made plain numbers of them
        if not failed:
            try:
                settings.check()
            except Refusal as refusal:
                self.problems.add(placed(refusal, title, nodes, at))
                failed.add(refusal.path or "")
        return settings, failed

    def value(self, slot: Slot, node: Node, title: str) -> Any:
        if slot.layers:
            return None if node.value is None else node
        if node.value is UNKNOWN and (slot.choice or slot.section):
            raise Failed
        if slot.choice and slot.is_choice(node):
            cls, at, arguments = read_choice(slot.choice, node)
            return self.settings(cls, arguments, f"`{cls.kind}`", at)
        if slot.section and node.is_mapping:
            return self.settings(slot.section, node.value, title, node.head)
        if slot.values and node.is_mapping:
            return dict(zip(node.value, self._each(slot.values, node.value), strict=True))
        if slot.items and node.is_list:
            return self._each(slot.items, dict(enumerate(node.value)))
        if slot.path and isinstance(node.value, str) and node.value:
            folder = (node.origins[-1][1] if node.origins else node.span).source.folder
            path = os.path.normpath(folder / os.path.expanduser(node.value))  # noqa: PTH111
            if legible(path) != path:
                message = f"`{legible(path)}` is not UTF-8, so a run could not store it"
                raise Refusal("invalid-value", message, at=node.span, help="rename that folder")
            return path
        return node.plain()

    def _each(self, slot: Slot, nodes: dict[Any, Node]) -> list[Any]:
        values = []
        for key, node in nodes.items():
            with reporting(self.problems):
                values.append(self.value(slot, node, f"`{key}`"))
        if len(values) < len(nodes):
            raise Failed
        return values


def _empty_is_default(cls: type[Settings], key: str) -> bool:
    """A section or a list whose lines are all commented out is as good as absent."""
    default = keys_of(cls)[key].field.default
    return isinstance(default, Settings) or default in ([], {})


def placed(refusal: Refusal, title: str, nodes: dict[str, Node], at: Span) -> Problem:
    """A bare refusal with its subject's name, at the argument that it is about."""
    node = nodes.get(refusal.path or "")
    problem = refusal.located(node.span if node else at)
    related = problem.related + (node.origins if node else ())
    return replace(problem, message=f"{title} {problem.message}", related=related)


def meant_key(key: str, options: list[str]) -> str | None:
    return _SYNONYMS[key] if _SYNONYMS.get(key) in options else closest(key, options)


def unknown_key(title: str, key: str, node: Node, options: list[str]) -> Refusal:
    help = suggest(meant_key(key, options) or key, options) or "it takes none"
    if key in _GONE:
        help = f"remove it: {_GONE[key]}"
    return Refusal("unknown-key", f"{title} has no key `{key}`", at=node.head, help=help)


def _invalid(cls: type[Settings], key: str, node: Node | None, detail: Any, title: str, at: Span) -> Problem:
    description = keys_of(cls)[key].field.description
    notes = (f"`{key}`: {description[0].lower()}{description[1:]}",) if description else ()
    if node is None:
        return Problem("missing-key", f"{title} needs `{key}`", at, notes=notes, help=f"add `{key}: ...`")
    whole = node
    for step in detail["loc"][1:]:
        if (node.is_list and isinstance(step, int) and step < len(node.value)) or (
            node.is_mapping and step in node.value
        ):
            node = node.value[step]
    origins = node.origins or whole.origins
    span = node.head if node.value is None else node.span
    if (
        isinstance(node.value, int | float)
        and abs(node.value) > limits.SIZE
        and detail["type"] == "less_than_equal"
    ):
        message = f"`{key}` is past the limit of {detail['ctx']['le']:,}"
        return Problem("limit", message, span, help="use a smaller number", related=origins)
    schema = value_schema(cls, key)
    wanted = takes(cls, key) if "pattern" not in schema else "one of the forms below"
    message = f"`{key}` must be {wanted}, not {node.describe()}"
    if node is not whole:
        message = f"`{key}` must be {wanted}, but holds {node.describe()}"
    return Problem("invalid-value", message, span, notes=notes, help=_repair(node, schema), related=origins)


def _repair(node: Node, schema: dict[str, Any]) -> str | None:
    members = schema.get("anyOf", [schema])
    kinds = {member.get("type") for member in members}
    value = node.value
    if isinstance(value, float) and "integer" in kinds:
        return (
            f"write `{int(value)}`"
            if value.is_integer() and abs(value) < 1e15
            else "use `//` or `round` in an expression"
        )
    if (
        "array" in kinds
        and len(kinds - {"null"}) == 1
        and not node.is_list
        and not str(value).startswith("(")
    ):
        return "write a list: `[...]`, or lines that start with `-`"
    if not isinstance(value, str):
        return (
            "put it in quotes" if kinds - {"null"} == {"string"} and isinstance(value, int | float) else None
        )
    if value == "None":
        return "write `null`, or leave the key out"
    if re.fullmatch(r"\(.*\)", value):
        return f"YAML has no tuples: write `[{value[1:-1]}]`"
    if "boolean" in kinds and value.lower() in ("yes", "no", "on", "off"):
        return f"write `{'true' if value.lower() in ('yes', 'on') else 'false'}`"
    options = [
        str(option) for member in members for option in member.get("enum", [member.get("const")]) if option
    ]
    if match := closest(value, options):
        return f"did you mean `{match}`?"
    if kinds & {"integer", "number"}:
        if re.fullmatch(r"[-+\d.,_eE ]+", value):
            return "write a number without quotes or separators, and with a decimal point"
        return "only a value with a `$name` in it is computed; write the result, or use `$` before a variable"
    return None
