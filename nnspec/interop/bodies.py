"""The `__init__` and the `forward` of one instance of a class."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import nn

from nnspec.catalog.initializers import Values
from nnspec.catalog.layers.embeddings import Lookup
from nnspec.catalog.layers.norms import BatchNorm, InstanceNorm
from nnspec.catalog.layers.pretrained import Opaque
from nnspec.catalog.tensor import Op
from nnspec.graph.graph import Graph, Vertex
from nnspec.interop.sharing import unused
from nnspec.interop.spelling import Code, Hole, Speller, arguments
from nnspec.interop.steps import Nest, Step, Value, value_of
from nnspec.model.building import hold_statistics
from nnspec.model.ops import module_of

Member = Step | Nest
RESERVED = frozenset(("self", "torch", "nn", "F", "layer", "x", "y", "z", "mask", "range", "float", "super"))


class Statement(NamedTuple):
    """In `forward`: a step, the call of a class, or a loop over the copies of an item."""

    members: Sequence[Member]  # for a loop, those of its first copy
    modules: Sequence[str]  # of each
    reads: list[Value]
    gives: list[Value]
    over: str | None = None


@dataclass
class Body:
    graph: Graph
    speller: Speller
    nest: Nest
    calls: dict[Nest, Code]  # the constructor of each nest that is a class
    download: bool
    init: list[Code] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    paths: dict[str, str] = field(default_factory=dict)  # each module, as this class spells it

    def __post_init__(self) -> None:
        self._add(self.nest.members, "self")

    def _constructor(self, member: Member) -> Code | None:
        if isinstance(member, Nest):
            return self.calls.get(member)
        vertex = member.vertex
        op = vertex and module_of(vertex.layer, vertex.inputs, self.download)
        return self.speller.constructor(op) if op else None

    def _module(self, name: str) -> str:
        """One that lies deeper, inside another class, is reached by its path."""
        if name in self.paths:
            return self.paths[name]
        outer, _, last = name.rpartition(".")
        return _child(self._module(outer), last)

    def _original(self, member: Member) -> str | None:
        """What it reuses, if it is nothing but a second use."""
        vertices = [each.vertex for each in member.steps() if each.vertex]
        shared = [each for each in vertices if each.owner != each.name]
        if not shared or any(each.parameters for each in vertices):
            return None
        original = shared[0].owner.removesuffix(shared[0].name.removeprefix(member.path))
        if isinstance(member, Step):
            return original
        same = [code for nest, code in self.calls.items() if nest.path == original]
        is_mirror = all(each.owner == original + each.name.removeprefix(member.path) for each in shared)
        return original if is_mirror and same == [self.calls.get(member)] else None

    def _add(self, members: Sequence[Member], parent: str) -> None:
        for member in members:
            name = member.path.rpartition(".")[2]
            path = self.paths[member.path] = _child(parent, name)
            is_whole = isinstance(member, Step) or member.is_closed or _is_reused(self.nest)
            if not _is_reused(self.nest) and (original := self._original(member)):
                path = self._module(original)
            elif is_whole and (constructor := self._constructor(member)):
                self._attach(parent, name, constructor)
                self.init += self._starts(member, path)
            elif isinstance(member, Nest):
                if not self._add_copies(member, parent, name):
                    if any(self._constructor(each) for each in member.steps() if not self._original(each)):
                        self._attach(parent, name, ["nn.Module()"])
                    self._add(member.members, path)
                continue
            self.statements.append(Statement([member], [path], member.reads, member.gives))

    def _attach(self, parent: str, name: str, constructor: Code) -> None:
        is_plain = name.isidentifier()
        self.init.append(
            [f"{parent}.{name} = ", *constructor]
            if is_plain
            else [f'{parent}.add_module("{name}", ', *constructor, ")"]
        )

    def _add_copies(self, nest: Nest, parent: str, name: str) -> bool:
        """False unless they are numbered modules, each perhaps with the same plain activation after it."""
        size = 1 + (len(nest.members) > 1 and not nest.members[1].path.rpartition(".")[2].isdigit())
        turns = [nest.members[start : start + size] for start in range(0, len(nest.members), size)]
        constructors = [self._constructor(each[0]) for each in turns]
        after = [
            self._constructor(each[-1]) for each in turns if len(each) > 1 and not _has_weights(each[-1])
        ]
        if (
            [each[0].path for each in turns] != [f"{nest.path}.{number}" for number in range(len(turns))]
            or not (nest.is_closed or _is_reused(self.nest))
            or not all(constructors)
            or (size > 1 and (not after or not after[0] or after != after[:1] * len(turns)))
            or any(self._original(each[0]) for each in turns if not _is_reused(self.nest))
        ):
            return False
        path, extra = _child(parent, name), []
        is_loop = self._is_loop(nest, turns)
        is_chain = (
            is_loop
            and size == 1
            and self._spelled(turns[0][0], "layer", dict.fromkeys(nest.reads, "x")) == "layer(x)"
        )
        if constructors == constructors[:1] * len(turns):
            listed: Code = [
                "[",
                *(constructors[0] or ()),
                " for _ in range(",
                Hole("count", len(turns), is_named=False),
                ")]",
            ]
            listed = ["*", *listed] if is_chain else listed
        else:
            listed = [part for each in constructors for part in (*(each or ()), ", ")]
            listed = listed if is_chain else ["[", *listed, "]"]
        self._attach(parent, name, [f"nn.{'Sequential' if is_chain else 'ModuleList'}(", *listed, ")"])
        self.paths |= {each[0].path: f"{path}[{number}]" for number, each in enumerate(turns)}
        starts = [self._starts(each[0], "layer") for each in turns]
        if starts != starts[:1] * len(turns):
            self.init += [line for each in turns for line in self._starts(each[0], self.paths[each[0].path])]
        elif starts[0]:
            self.init += [[f"for layer in {path}:"], *(["    ", *line] for line in starts[0])]
        if size > 1:
            title = f"{name}{turns[0][1].path.removeprefix(turns[0][0].path)}"
            title = unused(title, {each.rpartition(".")[2] for each in self.graph.vertices})
            self._attach(parent, title, after[0] or [])
            extra = [_child(parent, title)]
        if is_chain:
            self.statements.append(Statement([nest], [path], nest.reads, nest.gives))
        elif is_loop:
            self.statements.append(Statement(turns[0], ["layer", *extra], nest.reads, nest.gives, path))
        else:
            for turn in turns:
                for each, module in zip(turn, [self.paths[turn[0].path], *extra], strict=True):
                    self.statements.append(Statement([each], [module], each.reads, each.gives))
        return True

    def _is_loop(self, nest: Nest, turns: list[list[Member]]) -> bool:
        """Whether each copy does the same to the one before, and only the last is read."""
        first, *others = nest.reads
        names, texts = {value: f"other{number}" for number, value in enumerate(others)}, set()
        for turn in turns:
            lines = []
            for each in turn:
                lines.append(self._spelled(each, "layer", names | {first: "x"}))
                if len(each.gives) > 1 or not {*each.reads} <= {first, *others}:
                    return False
                first = each.gives[0]
            texts.add(tuple(lines))
        return len(texts) == 1 and nest.gives == [first]

    def _spelled(self, member: Member, module: str, names: dict[Value, str]) -> str:
        if isinstance(member, Nest):
            return f"{module}({', '.join(names.get(each, '?') for each in member.reads)})"
        return self.speller.call(
            member.op,
            module,
            lambda each: names.get(value_of(each), "?" if value_of(each) in member.reads else None),
        )

    def _starts(self, member: Member, module: str) -> list[Code]:
        vertex = member.vertex if isinstance(member, Step) else None
        if vertex and vertex.owner != vertex.name:
            vertex = self.graph.vertices[vertex.owner]
        return list(self._start(vertex, module)) if vertex else []

    def _start(self, vertex: Vertex, module: str) -> Iterator[Code]:
        def parameter(name: str) -> str:
            return f'{module}.get_parameter("{name}")' if re.search(r"\.\d", name) else f"{module}.{name}"

        for name, initializer in vertex.init.items():
            if isinstance(initializer, Values):
                yield [
                    f"{parameter(name)}.data.copy_(torch.tensor({initializer.values}).view{vertex.parameters[name]})"
                ]
            else:
                function = f"{initializer.kind}_"
                given = arguments(getattr(nn.init, function), initializer.arguments())
                yield [f"nn.init.{function}({parameter(name)}, ", *given, ")"]
        if isinstance(vertex.layer, Lookup) and vertex.init:
            op = vertex.layer.module(vertex.inputs)
            if op and op.kwargs["padding_idx"] is not None:
                yield [f"nn.init.zeros_({module}.weight[{op.kwargs['padding_idx']}])"]
        if vertex.frozen is True:
            if vertex.parameters:
                yield [f"{module}.requires_grad_(False)"]
            if isinstance(vertex.layer, BatchNorm | InstanceNorm | Opaque):
                yield [f"{self.speller.borrow(hold_statistics)}({module})"]
        else:
            for name in sorted(vertex.frozen):
                yield [f"{parameter(name)}.requires_grad_(False)"]
        if vertex.tie and not _is_reused(self.nest):
            yield [f"{module}.weight = {self._module(vertex.tie)}.weight"]

    def forward(self, inputs: dict[Value, str], outputs: Sequence[Value]) -> list[tuple[str, str]]:
        """Each line with its comment. A variable is used again once its value is needed no more."""
        last = {value: number for number, each in enumerate(self.statements) for value in each.reads}
        last |= dict.fromkeys(outputs, len(self.statements))
        names, lines = dict(inputs), []
        for number, (members, modules, reads, gives, over) in enumerate(self.statements):
            known = dict(names)
            names = {
                value: name
                for value, name in names.items()
                if last.get(value, 0) > number or (over and value != reads[0])
            }
            for value in gives:
                names[value] = self._variable(
                    value, last.get(value, 0) > number + 1, known[reads[0]], set(names.values())
                )
            target = ", ".join(names[each] for each in gives)
            shapes = ", ".join(str(self.graph.tensor(each)) for each in gives if isinstance(each, str))
            if over is None:
                lines.append((f"{target} = {self._spelled(members[0], modules[0], known)}", shapes))
                continue
            lines += [(f"{target} = {known[reads[0]]}", "")] if target != known[reads[0]] else []
            lines.append((f"for layer in {over}:", ""))
            for each, module in zip(members, modules, strict=True):
                lines.append(
                    (f"    {target} = {self._spelled(each, module, known | {each.reads[0]: target})}", "")
                )
            lines[-1] = (lines[-1][0], shapes)
        result = ", ".join(names[each] for each in outputs)
        if lines and lines[-1][0].startswith(f"{result} = "):
            return [*lines[:-1], (f"return {lines[-1][0].removeprefix(f'{result} = ')}", lines[-1][1])]
        return [*lines, (f"return {result}", "")]

    def _variable(self, value: Value, lasts: bool, before: str, taken: set[str]) -> str:
        if isinstance(value, Op):
            return unused("mask", taken)
        name = value.removeprefix(f"{self.nest.path}.").partition(".")[0]
        if (
            lasts
            and not re.search(r"_\d", name)
            and name not in RESERVED
            and name.isidentifier()
            and name.islower()
        ):
            return unused(name, taken | {each.lower() for each in self.speller.borrowed})
        return next(
            (each for each in (before, "x", "y", "z") if each in "xyz" and each not in taken),
            unused("z", taken),
        )


def _child(parent: str, name: str) -> str:
    return f"{parent}.{name}" if name.isidentifier() else f'{parent}.get_submodule("{name}")'


def _has_weights(member: Member) -> bool:
    return any(
        each.vertex and (each.vertex.parameters or each.vertex.owner != each.path) for each in member.steps()
    )


def _is_reused(nest: Nest) -> bool:
    """Such a nest is written as its original is, so that the two can be compared."""
    return bool(nest.path) and not nest.is_closed
