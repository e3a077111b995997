"""The flat, named graph that everything after the front end reads."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from nnspec.catalog.initializers import Initializer
from nnspec.catalog.layers.base import Inputs, Layer, Parameters
from nnspec.catalog.layers.pretrained import Opaque, Pretrained
from nnspec.catalog.losses import Loss
from nnspec.catalog.metrics import Metric
from nnspec.catalog.signature import Task
from nnspec.catalog.sizes import UNKNOWN, Shape, known
from nnspec.catalog.tensor import Tensor
from nnspec.diagnostics import Problem, Span
from nnspec.diagnostics.problem import Related


class Wire(NamedTuple):
    """A tensor on its way from an input or a layer."""

    name: str
    tensor: Tensor | None  # None if it is not known, or a mistake hides it
    at: Span | None = None  # of the `from` that names it


@dataclass(frozen=True, slots=True)
class Vertex:
    """One use of a layer."""

    name: str  # dotted; also the path of its module
    layer: Layer  # with the inferred sizes filled in
    at: Span
    calls: Related  # the block calls that it stands in
    sources: tuple[str, ...]
    inputs: tuple[Tensor, ...]
    output: Tensor | None
    owner: str  # whose module it uses: its own, unless it is reused
    parameters: Parameters = field(default_factory=dict)  # those that it adds to the model
    init: dict[str, Initializer] = field(default_factory=dict)
    frozen: frozenset[str] | Literal[True] = frozenset()  # True includes running statistics
    tie: str | None = None  # the embedding whose weight it has

    @property
    def parameter_count(self) -> int:
        return sum(map(math.prod, self.parameters.values())) if self.output else UNKNOWN

    @property
    def mult_adds(self) -> int:
        return self.layer.mult_adds(self.inputs, self.output) if self.output else UNKNOWN

    @property
    def is_known(self) -> bool:
        return self.output is not None and known([*self.output.shape, self.parameter_count])

    def trains(self, parameter: str) -> bool:
        return self.frozen is not True and parameter not in self.frozen


class Use(NamedTuple):
    """An item of a list of layers, once expanded: a layer, a group or a block's call, with all its copies."""

    name: str
    at: Span  # of its type
    output: Tensor | None
    parameters: int


class Call(NamedTuple):
    """A group, or one call of a block."""

    kind: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Head:
    """An output with the loss that trains it."""

    name: str  # of the target
    output: str  # of the vertex
    task: Task
    loss: Loss
    metrics: tuple[Metric, ...]
    link: Literal["softmax", "sigmoid"] | None  # what turns its scores into probabilities
    axis: int  # of the classes
    bypass: tuple[str, ...] = ()  # a final activation that the loss does without, and the reshaping after it


@dataclass(frozen=True)
class Graph:
    inputs: dict[str, Tensor | None]
    vertices: dict[str, Vertex]
    outputs: tuple[str, ...]
    heads: tuple[Head, ...] = ()
    warnings: tuple[Problem, ...] = ()
    waiting: tuple[str, ...] = ()  # the layers whose checks need the data or torch
    uses: tuple[Use, ...] = ()
    calls: dict[str, Call] = field(default_factory=dict)  # by the name that their layers are dotted under

    @property
    def parameter_count(self) -> int:
        return sum(vertex.parameter_count for vertex in self.vertices.values())

    @property
    def trainable_count(self) -> int:
        vertices = self.vertices.values()
        return sum(
            math.prod(shape)
            for each in vertices
            for name, shape in each.parameters.items()
            if each.trains(name)
        )

    @property
    def has_opaque(self) -> bool:
        return any(isinstance(vertex.layer, Opaque) for vertex in self.vertices.values())

    @property
    def has_backbone(self) -> bool:
        return any(isinstance(vertex.layer, Pretrained) for vertex in self.vertices.values())

    def parameter_names(self) -> list[str]:
        """Of the parameters that train."""
        vertices = self.vertices.values()
        return [f"{each.name}.{name}" for each in vertices for name in each.parameters if each.trains(name)]

    def tensor(self, name: str) -> Tensor | None:
        return self.vertices[name].output if name in self.vertices else self.inputs.get(name)

    def consumers(self) -> dict[str, list[Vertex]]:
        found: dict[str, list[Vertex]] = {name: [] for name in (*self.inputs, *self.vertices)}
        for vertex in self.vertices.values():
            for source in vertex.sources:
                found.setdefault(source, []).append(vertex)
        return found


# Runs a layer that only torch understands, and gives its output's shape and its parameters.
Measure = Callable[[Layer, Inputs], tuple[Shape, Parameters]]
