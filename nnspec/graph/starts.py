"""Which initialiser each parameter gets, and which parameters are frozen."""

import re
from dataclasses import replace
from typing import NamedTuple

from nnspec.catalog.common import Common
from nnspec.catalog.initializers import (
    Auto,
    Default,
    Init,
    Initializer,
    KaimingNormal,
    Level,
    XavierUniform,
    Zeros,
)
from nnspec.catalog.layers.activations import Activation
from nnspec.catalog.layers.axes import Rearranging
from nnspec.catalog.layers.merging import Add
from nnspec.catalog.layers.pretrained import Opaque
from nnspec.catalog.layers.spatial import Spatial
from nnspec.catalog.patterns import matches
from nnspec.diagnostics import Problems, Refusal, Span
from nnspec.graph.graph import Graph, Vertex


class Rule(NamedTuple):
    initializer: Initializer
    at: Span


class Inherited(NamedTuple):
    """What the groups around a layer have said about its parameters."""

    rules: dict[str, Rule]  # for `weight` and `bias`
    freeze: bool | list[str] = False

    def under(self, init: Init | None, at: Span, freeze: bool | list[str] | None = None) -> Inherited:
        rules = {role: Rule(initializer, at) for role, initializer in init or () if initializer}
        return Inherited(self.rules | rules, self.freeze if freeze is None else freeze)


def role_of(parameter: str) -> str:
    return "bias" if "bias" in parameter.rpartition(".")[2] else "weight"


def freezes(parameter: str, pattern: str) -> bool:
    return matches(parameter, pattern) or pattern == role_of(parameter)


def start(vertex: Vertex, inherited: Inherited, own: Common | None, problems: Problems) -> Vertex:
    """`vertex` with its initialisers and frozen parameters. `inherited` includes the layer's `own` settings."""
    own_roles = [role for role, initializer in (own and own.init) or () if initializer]
    init = {}
    for name, shape in vertex.parameters.items():
        role = role_of(name)
        rule = inherited.rules.get(role)
        if not rule or not (role in own_roles or vertex.layer.inherits_init) or re.match(r"norm\d\.", name):
            continue
        if isinstance(vertex.layer, Opaque) and role == "weight" and len(shape) < 2 and "." in name:
            continue  # a norm inside it
        try:
            rule.initializer.fit(shape)
        except Refusal as refusal:
            problems.add(
                replace(refusal.located(rule.at), related=((f"for `{vertex.name}.{name}`", vertex.at),))
            )
        if not isinstance(rule.initializer, Default):
            init[name] = rule.initializer
    for role in own_roles if vertex.output and vertex.owner == vertex.name else ():
        if role not in map(role_of, vertex.parameters):
            message = f"`{vertex.name}` has no {role} of its own to initialise"
            problems.report(
                "no-effect", message, inherited.rules[role].at, f"remove `{role}` from its `init`"
            )
    if vertex.tie and own and (own.freeze is True or "weight" in (own.freeze or ())):
        problems.report(
            "no-effect",
            f"the weight of `{vertex.name}` is that of `{vertex.tie}`",
            vertex.at,
            "freeze the embedding",
        )
    if inherited.freeze is True:
        return replace(vertex, init=init, frozen=True)
    patterns = inherited.freeze or []
    frozen = frozenset(name for name in vertex.parameters if any(freezes(name, each) for each in patterns))
    return replace(vertex, init=init, frozen=frozen) if init or frozen else vertex


def resolve_auto(graph: Graph) -> Graph:
    if not any(isinstance(each, Auto) for vertex in graph.vertices.values() for each in vertex.init.values()):
        return graph
    consumers = graph.consumers()
    slopes: dict[str, float | None] = {}  # of the activation that a vertex's output meets first
    vertices = {}
    for name, vertex in reversed(graph.vertices.items()):
        slopes[name] = slope = _slope(consumers[name], slopes)
        init = {
            key: _concrete(each, key, len(vertex.parameters[key]), slope) for key, each in vertex.init.items()
        }
        vertices[name] = replace(vertex, init={key: each for key, each in init.items() if each})
    return replace(graph, vertices=dict(reversed(vertices.items())))


def _slope(consumers: list[Vertex], slopes: dict[str, float | None]) -> float | None:
    if not consumers:
        return None
    layer = consumers[0].layer
    if isinstance(layer, Activation):
        return layer.slope()
    passes = not layer.inherits_init and (layer.keeps_shape or isinstance(layer, Rearranging | Spatial | Add))
    return slopes.get(consumers[0].name) if passes else None


def _concrete(initializer: Initializer, parameter: str, rank: int, slope: float | None) -> Initializer | None:
    if not isinstance(initializer, Auto):
        return initializer
    if role_of(parameter) == "bias":
        return Zeros()
    if rank < 2:
        return None
    return XavierUniform() if slope is None else KaimingNormal(a=slope)


def is_level(vertex: Vertex) -> bool:
    """Whether a matrix that trains starts with one value throughout."""
    return any(
        isinstance(initializer, Level) and vertex.trains(name) and shape[1:] and shape[0] > 1
        for name, initializer in vertex.init.items()
        if (shape := vertex.parameters[name])
    )
