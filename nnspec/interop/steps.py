"""A graph as straight-line steps, nested as its names are. A padding mask is a value like any other."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from nnspec.catalog.tensor import Op, Tensor
from nnspec.graph.graph import Graph, Vertex

Value = str | Op  # a tensor's name, or a mask


@dataclass(eq=False)
class Step:
    path: str
    op: Op
    vertex: Vertex | None  # None for a mask
    reads: list[Value]

    @property
    def gives(self) -> list[Value]:
        return [self.path if self.vertex else self.op]

    def steps(self) -> Iterator[Step]:
        yield self


@dataclass(eq=False)
class Nest:
    """A block's call, a group, or the copies of an item."""

    path: str
    readers: dict[Value, list[Step | None]]  # of the whole graph; None is the model's caller
    members: list[Step | Nest] = field(default_factory=list)

    def steps(self) -> Iterator[Step]:
        for each in self.members:
            yield from each.steps()

    @cached_property
    def reads(self) -> list[Value]:
        own = {each.gives[0] for each in self.steps()}
        found = dict.fromkeys(value for each in self.steps() for value in each.reads if value not in own)
        return sorted(found, key=lambda value: isinstance(value, Op))

    @cached_property
    def gives(self) -> list[Value]:
        own = set(self.steps())
        found = [
            each.gives[0] for each in self.steps() if not own.issuperset(self.readers.get(each.gives[0], ()))
        ]
        return found or [each.gives[0] for each in self.steps() if each.vertex][-1:]

    @property
    def is_closed(self) -> bool:
        """Whether it has all the weights that it uses."""
        vertices = [each.vertex for each in self.steps() if each.vertex]
        return all(
            name.startswith(f"{self.path}.") for each in vertices for name in (each.owner, each.tie) if name
        )


def value_of(operand: Tensor | Op) -> Value:
    return operand.name if isinstance(operand, Tensor) else operand


def nested(graph: Graph) -> Nest:
    masks: set[Op] = set()

    def reads(operand: Any, is_top: bool = False) -> list[Value]:
        if isinstance(operand, Tensor) or (isinstance(operand, Op) and operand in masks and not is_top):
            return [value_of(operand)]
        inner = [*operand.args, *operand.kwargs.values()] if isinstance(operand, Op) else operand
        return [value for each in inner for value in reads(each)] if isinstance(inner, list) else []

    steps = []
    for name in (*graph.inputs, *graph.vertices):
        if vertex := graph.vertices.get(name):
            steps.append(Step(name, op := vertex.layer.call(vertex.inputs), vertex, reads(op)))
        if (x := graph.tensor(name)) and x.mask and x.mask not in masks:
            masks.add(x.mask)
            steps.append(Step(f"{name}_mask", x.mask, None, reads(x.mask, is_top=True)))
    readers: dict[Value, list[Step | None]] = {name: [None] for name in graph.outputs}
    needed = []
    for step in reversed(steps):
        if step.vertex or step.op in readers:
            needed.append(step)
            for value in step.reads:
                readers.setdefault(value, []).append(step)
    top = Nest("", readers)
    for step in reversed(needed):
        nest, parts = top, step.path.split(".")
        for end in range(1, len(parts)):
            path = ".".join(parts[:end])
            if not (nest.members and isinstance(last := nest.members[-1], Nest) and last.path == path):
                nest.members.append(last := Nest(path, readers))
            nest = last
        nest.members.append(step)
    return top
