"""What to add to a layer's bare refusal: where each shape came from, and what would fix it."""

from collections.abc import Sequence
from dataclasses import replace

from nnspec.catalog.layers.merging import Mismatch
from nnspec.catalog.layers.spatial import Spatial
from nnspec.diagnostics import Problem, Span
from nnspec.graph.graph import Vertex, Wire

_WIDTHS = ("out_channels", "out_features", "hidden_size", "embedding_dim")


def explain(
    problem: Problem,
    mismatch: Mismatch | None,
    wires: Sequence[Wire],
    vertices: dict[str, Vertex],
    origins: dict[str, Span],
) -> Problem:
    if mismatch:
        culprit = wires[mismatch.culprit]
        help = _repair(mismatch.axis, culprit, wires[0], vertices)
        problem = replace(problem, span=culprit.at or problem.span, help=help)
        problem = replace(problem, label=str(culprit.tensor)) if culprit.at else problem
    notes = []
    for wire in wires[:8]:
        origin = vertices[wire.name].at if wire.name in vertices else origins.get(wire.name)
        if wire.tensor and origin:
            notes.append(f"`{wire.name}` ({origin.seen_from(problem.span)}) is {wire.tensor}")
    return replace(problem, notes=(*problem.notes, *notes))


def width_setter(name: str, vertices: dict[str, Vertex]) -> tuple[Vertex, str] | None:
    """The layer and the argument that gave a tensor its number of channels or features."""
    while vertex := vertices.get(name):
        layer = vertex.layer
        for argument in _WIDTHS:
            if (
                argument in type(layer).model_fields
                and not type(layer).model_fields[argument].json_schema_extra
            ):
                return vertex, argument
        if not (layer.keeps_shape or isinstance(layer, Spatial)):
            break
        name = vertex.sources[0]
    return None


def _repair(axis: int | None, culprit: Wire, first: Wire, vertices: dict[str, Vertex]) -> str:
    assert first.tensor and culprit.tensor
    if axis is None:
        return "give them the same axes, with `flatten`, `reshape` or `global_avg_pool`"
    if axis != first.tensor.axis:
        return f"give them the same size on dim {axis + 1}: check `stride` and `padding`, or use `upsample` or `pad`"
    for wire, size in ((culprit, first.tensor.channels), (first, culprit.tensor.shape[axis])):
        if setter := width_setter(wire.name, vertices):
            return f"set `{setter[1]}: {size}` on `{setter[0].name}`"
    return f"bring `{culprit.name}` to {first.tensor.channels} channels, with `linear` or a convolution of size 1"
