"""One batch forward and backward, with every layer's values looked at."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, fx

from nnspec.catalog.layers.convolutions import Conv2d
from nnspec.data.batches import Batch
from nnspec.graph.graph import Graph, Vertex
from nnspec.model.pictures import feature_maps
from nnspec.model.views import open_view
from nnspec.reports.health import MOST_DRAWN, Finding, Health, Reading, Sample
from nnspec.reports.markup import png_uri
from nnspec.training.objectives import Objective

_VALUES = 2**26  # of all layers, for the whole batch
_EXPLODING = 100  # times the input's scale
_GRADIENT_RATIO = 1e5  # between the last layer with weights and an earlier one
_DEAD, _SATURATED = 0.75, 0.5
_LIMITS = {"sigmoid": (0.01, 0.99), "hardsigmoid": (0.01, 0.99), "tanh": (-0.98, 0.98)}
_RESCALE = "start the weights with `init: {weight: auto}`, or add `batch_norm` or `layer_norm`"


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def batch_rows(graph: Graph) -> int:
    values = sum(math.prod(each.output.shape) for each in graph.vertices.values() if each.output)
    return max(2, min(32 if graph.has_opaque else 256, _VALUES // values))


def random_batch(graph: Graph) -> Batch:
    shapes = [((batch_rows(graph), *x.shape), x.tokens) for x in graph.inputs.values() if x]
    return Batch(
        tuple(torch.randint(tokens, shape) if tokens else torch.randn(shape) for shape, tokens in shapes), ()
    )


def probe(graph: Graph, model: fx.GraphModule, batch: Batch, objectives: Sequence[Objective]) -> Health:
    """It moves running statistics, as a training step would. With no objectives, the gradient starts as noise."""
    with torch.enable_grad():
        scores, values = open_view(graph, model).train()(*batch.inputs)
        if objectives:
            pairs = [
                (each, each.flat(score), each.answers(y))
                for each, score, y in zip(objectives, scores, batch.targets, strict=True)
            ]
            losses = [each.total(score, y) / each.weight(y) for each, score, y in pairs]
        else:
            losses = [
                (values[name] * torch.randn_like(values[name].float())).mean() for name in graph.outputs
            ]
        weights = {name: each for name, each in model.named_parameters() if each.requires_grad}
        wanted = weights | {f"/{name}": each for name, each in values.items() if each.requires_grad}
        loss = torch.stack(losses).sum()
        found = torch.autograd.grad(loss, [*wanted.values()], allow_unused=True) if loss.requires_grad else ()
    gradients = {name: each for name, each in zip(wanted, found, strict=False) if each is not None}
    values = {name: each.detach() for name, each in values.items()}
    finals = set(graph.outputs) | {name for head in graph.heads for name in head.bypass}
    layers = [
        _reading(each, values[name], gradients, name in finals) for name, each in graph.vertices.items()
    ]
    start = max([_scale(x) for x in batch.inputs if x.is_floating_point()], default=1.0)
    sizes = {name: math.sqrt(each.numel()) for name, each in values.items()}
    aim = max([_scale(y) for y in batch.targets if y.is_floating_point()], default=1.0)
    # A layer that starts at zero hides those before it, but only for one update.
    is_opening = any(
        name.endswith("weight") and not each.any() and name in gradients and gradients[name].any()
        for name, each in weights.items()
    )
    findings = [
        _exploding([each for each in layers if values[each.name].is_floating_point()], start, aim),
        _dead(layers, graph),
        _saturated(layers),
        _gradients([each for each in layers if each.gradient != 0 or not is_opening], sizes),
    ]
    drawn = list(graph.vertices.values())[:: math.ceil(len(layers) / MOST_DRAWN)]
    samples = [_sample(each, values[each.name]) for each in drawn]
    return Health(len(batch.inputs[0]), not objectives, layers, [each for each in findings if each], samples)


def _scale(*tensors: Tensor) -> float:
    norms = [float(torch.linalg.vector_norm(each.cpu().float(), dtype=torch.float64)) for each in tensors]
    return math.hypot(*norms) / math.sqrt(sum(each.numel() for each in tensors))


def _reading(vertex: Vertex, value: Tensor, gradients: dict[str, Tensor], is_final: bool) -> Reading:
    assert vertex.output
    kind, gradient = vertex.layer.kind, gradients.get(f"/{vertex.name}")
    own = [gradients[path] for name in vertex.parameters if (path := f"{vertex.name}.{name}") in gradients]
    dead = saturated = None
    if kind in ("relu", "relu6") and vertex.output.rank:
        dead = float((value.movedim(vertex.output.axis + 1, 0).flatten(1) == 0).all(1).float().mean())
    if kind in _LIMITS and not is_final:  # a sure answer is no fault
        saturated = float(((value < _LIMITS[kind][0]) | (value > _LIMITS[kind][1])).float().mean())
    scales = _scale(value), None if gradient is None else _scale(gradient), _scale(*own) if own else None
    return Reading(vertex.name, kind, *scales, dead, saturated)


def _sample(vertex: Vertex, value: Tensor) -> Sample:
    flat = value.flatten()
    places = torch.randint(len(flat), (4096,), generator=torch.Generator().manual_seed(0))
    maps = png_uri(feature_maps(value)) if isinstance(vertex.layer, Conv2d) else None
    return Sample(vertex.name, (flat if len(flat) <= len(places) else flat[places]).tolist(), maps)


def _exploding(layers: list[Reading], start: float, aim: float) -> Finding | None:
    """`start` is the scale of the inputs, and `aim` that of the targets."""
    if start > _EXPLODING:
        message = f"the inputs of `{layers[0].name}` have a scale of {start:,.0f}"
        return Finding("exploding activations", layers[0].name, message, "set `normalize: auto` under `data`")
    first = next((each for each in layers if not each.activation <= _EXPLODING * max(1, start, aim)), None)
    if first is None:
        return None
    size = f"{first.activation:,.0f}" if first.activation < 1e9 else "infinity"
    message = f"the scale grows from {start:.2g} at the input to {size} at `{first.name}`"
    return Finding("exploding activations", first.name, message, f"{_RESCALE}; after training, lower `lr`")


def _dead(layers: list[Reading], graph: Graph) -> Finding | None:
    classifying = {head.output for head in graph.heads if head.task not in ("regression", "reconstruction")}
    for each in layers:
        if each.dead and each.name in classifying:
            message = (
                f"`{each.name}` clips the scores, and holds {each.dead:.0%} of them at zero for every row"
            )
            return Finding("dead units", each.name, message, "remove it: the loss needs the raw scores")
        if each.dead and each.dead >= _DEAD:
            message = f"{each.dead:.0%} of the units of `{each.name}` are zero for every row"
            return Finding(
                "dead units", each.name, message, "lower `lr`, start biases at zero, or use `leaky_relu`"
            )
    return None


def _saturated(layers: list[Reading]) -> Finding | None:
    for each in layers:
        if each.saturated and each.saturated >= _SATURATED:
            message = (
                f"{each.saturated:.0%} of the values of `{each.name}` are at a limit, where it has no slope"
            )
            return Finding("saturated units", each.name, message, _RESCALE)
    return None


def _gradients(layers: list[Reading], sizes: dict[str, float]) -> Finding | None:
    """Norms are compared, because a healthy gradient spreads thinly over a wide layer."""
    learners = [each for each in layers if each.weight_gradient is not None]
    norms = [(each.name, each.gradient * sizes[each.name]) for each in learners if each.gradient is not None]
    last, reference = norms[-1] if norms else ("", 0)
    for name, norm in reversed(norms if reference > 0 else []):
        if norm * _GRADIENT_RATIO < reference:
            squashing = [each.type for each in layers if each.type in _LIMITS]
            remedy = (
                f"use `relu` in place of `{squashing[0]}`, with `init: {{weight: auto}}`"
                if len(squashing) > 2
                else _RESCALE
            )
            message = f"the gradient at `{name}` is {norm / reference:.0e} of that at `{last}`"
            return Finding(
                "vanishing gradients", name, message, f"{remedy}; `residual` groups help a deep network"
            )
        if norm > _GRADIENT_RATIO * reference:
            message = f"the gradient at `{name}` is {norm / reference:.0e} times that at `{last}`"
            return Finding("exploding gradients", name, message, f"set `clip_grad_norm: 1`, and {_RESCALE}")
    return None
