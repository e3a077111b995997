"""Pairing each output with its task and its loss."""

import math
from dataclasses import replace
from typing import Literal

from nnspec.catalog.layers.activations import Activation, LogSoftmax, Normalizing, Sigmoid, Softmax
from nnspec.catalog.layers.axes import Flatten, Permute, Reshape, Transpose
from nnspec.catalog.layers.dropout import Dropping
from nnspec.catalog.layers.linear import Identity
from nnspec.catalog.losses import (
    BinaryCrossEntropy,
    CrossEntropy,
    Distance,
    KlDiv,
    Loss,
    Mse,
    Nll,
    OverClasses,
)
from nnspec.catalog.metrics import DEFAULT_METRICS
from nnspec.catalog.signature import Target
from nnspec.catalog.sizes import differ, known, shapes_differ, show
from nnspec.catalog.tensor import Tensor
from nnspec.diagnostics import Problem, Problems, Refusal
from nnspec.graph.graph import Graph, Head, Vertex
from nnspec.graph.repairs import width_setter
from nnspec.spec.loading import Spec

_MOVES = (Identity, Flatten, Reshape, Permute, Transpose)


def pair(spec: Spec, graph: Graph, name: str, output: str, target: Target, problems: Problems) -> Head | None:
    """The head; or None, if there is a mistake or the task is not known yet."""
    vertex = graph.vertices.get(output)
    if vertex is None or vertex.output is None or "train.loss" in spec.failed:
        return None
    ending = _ending(graph, vertex, _MOVES)
    last, loss = ending[0], spec.train.loss_of(name)
    try:
        if target.task == "next_token":
            _require_causal(graph, vertex)
        head = _head(name, vertex, ending, target, loss)
        _require_shape(graph, vertex, target)
    except Refusal as refusal:
        related = (
            (("the loss", spec.where("train.loss")),)
            if loss and refusal.problem.code == "loss-mismatch"
            else ()
        )
        problem = refusal.located(last.at)
        problems.add(replace(problem, related=problem.related + related + last.calls))
        return None
    if head is None:
        return None
    if warning := _doubt(
        head,
        _ending(
            graph, graph.vertices.get(last.sources[0], last) if head.bypass else vertex, (*_MOVES, Dropping)
        )[0],
        target,
    ):
        problems.add(warning)
    metrics = [cls.model_construct() for cls in DEFAULT_METRICS[head.task]]
    metrics += [metric for metric in spec.train.metrics if head.task in metric.tasks]
    return replace(head, metrics=tuple({metric.figure: metric for metric in metrics}.values()))


def _ending(graph: Graph, vertex: Vertex, passing: tuple[type, ...]) -> list[Vertex]:
    """The last vertex that computes, and those after it that only pass its values on."""
    chain = [vertex]
    while isinstance(chain[-1].layer, passing) and chain[-1].sources[0] in graph.vertices:
        chain.append(graph.vertices[chain[-1].sources[0]])
    return chain[::-1]


def _head(name: str, vertex: Vertex, ending: list[Vertex], target: Target, loss: Loss | None) -> Head | None:
    output, last, task = vertex.output, ending[0], target.task
    assert output
    units = output.channels if output.rank else 1
    is_softmax, is_sigmoid = isinstance(last.layer, Softmax | LogSoftmax), isinstance(last.layer, Sigmoid)

    def mismatch(message: str, help: str) -> Refusal:
        return Refusal("loss-mismatch", message, help=help)

    if isinstance(last.layer, Normalizing) and last.inputs:
        size = last.inputs[0].shape[axis := last.layer.axis(last.inputs[0])]
        if size == 1:
            raise mismatch(
                f"`{last.layer.kind}` over one unit is constant", "use `sigmoid`, or one unit for each class"
            )
        if task in ("classification", "next_token") and (
            differ(size, units) or (last is vertex and axis != output.axis)
        ):
            raise mismatch(f"`{last.name}` normalises dim {axis + 1}, not the classes", "leave `dim` out")
    if isinstance(loss, Nll) and not isinstance(last.layer, LogSoftmax):
        message = f"`nll` needs log-probabilities, but the model ends in `{last.layer.kind}`"
        raise mismatch(message, "end with `log_softmax`, or use `cross_entropy`")
    if isinstance(loss, OverClasses | KlDiv) and (units == 1 or is_sigmoid):
        cause = "a final `sigmoid`" if is_sigmoid else "one output unit"
        raise mismatch(
            f"`{loss.kind}` compares classes, and cannot be right with {cause}", "use `binary_cross_entropy`"
        )
    if is_softmax and (isinstance(loss, BinaryCrossEntropy) or task == "multilabel"):
        raise mismatch(
            f"`{last.layer.kind}` allows one class only, where each output is a yes or no",
            "use `sigmoid`, or remove it",
        )
    if task is None:
        return None

    classes = task in ("classification", "next_token")
    if loss is None:
        binary = task == "multilabel" or (classes and (units == 1 or is_sigmoid))
        loss = (BinaryCrossEntropy if binary else CrossEntropy if classes else Mse).model_construct()
    if (isinstance(loss, OverClasses) and not classes) or (isinstance(loss, KlDiv) and task == "multilabel"):
        better = "binary_cross_entropy" if task == "multilabel" else "mse"
        raise mismatch(
            f"`{loss.kind}` is for one class out of several, and the task is {task}", f"use `{better}`"
        )
    link: Literal["softmax", "sigmoid"] | None = "softmax"
    if isinstance(loss, Distance) and task in ("regression", "reconstruction"):
        link = None
    elif isinstance(loss, Distance) and isinstance(last.layer, LogSoftmax):
        raise mismatch(f"`{loss.kind}` would compare log-probabilities with 0 and 1", "use `nll`")
    elif isinstance(loss, BinaryCrossEntropy) or is_sigmoid or units == 1 or task == "multilabel":
        link = "sigmoid"
    weights = getattr(loss, "weight", None) or getattr(loss, "pos_weight", None)
    if isinstance(weights, list) and differ(len(weights), units):
        raise mismatch(f"`{loss.kind}` has {len(weights)} weights for {units} outputs", "give one for each")
    bypass = tuple(each.name for each in ending) if link and (is_softmax or is_sigmoid) else ()
    return Head(name, vertex.name, task, loss, (), link, output.axis, bypass)


def _require_shape(graph: Graph, vertex: Vertex, target: Target) -> None:
    output, shape = vertex.output, target.shape
    assert output
    if output.tokens is not None:
        raise Refusal("token-ids", "the model returns token ids", help="add an `embedding` and a `linear`")
    if shape is None or _fits(output, shape, target):
        return
    help = f"end with `linear: $outputs`, which is {target.width} here"
    if target.task == "reconstruction":
        help = f"end with {show(shape)}, or with `linear: $outputs`"
    elif output.rank > len(shape):
        reduce = (
            "`flatten` or `global_avg_pool`"
            if output.rank > 2
            else "`global_avg_pool`, `select` or `output: last`"
        )
        help = f"reduce it to one axis with {reduce}, then {help}"
    elif setter := width_setter(vertex.name, graph.vertices):
        help = f"set `{setter[1]}: $outputs` on `{setter[0].name}`; it is {target.width} here"
        vertex = setter[0]
    message = f"the model gives {output}, but {target.task} on this data needs {show(shape)}"
    raise Refusal("shape-mismatch", message, at=vertex.at, label=str(output), help=help)


def _fits(output: Tensor, shape: tuple[int, ...], target: Target) -> bool:
    if not shapes_differ(output.shape, shape):
        return True
    if target.task in ("classification", "next_token"):
        one_unit = (1, *shape[1:])
        return target.task == "classification" and not differ(shape[0], 2) and output.shape == one_unit
    # The same values in the same order: one side is flat, or they differ by axes of size 1.
    ours, theirs = (tuple(size for size in sizes if size != 1) for sizes in (output.shape, shape))
    is_flat = len(ours) <= 1 or (len(theirs) <= 1 and target.task == "reconstruction")
    return not differ(math.prod(ours), math.prod(theirs)) and (is_flat or (known(shape) and ours == theirs))


def _require_causal(graph: Graph, vertex: Vertex) -> None:
    def leaks(x: Tensor | None) -> bool:
        return x is not None and (x.time is None or x.time.ahead > 0)

    if not leaks(vertex.output):
        return
    while source := next(
        (
            graph.vertices[name]
            for name in vertex.sources
            if name in graph.vertices and leaks(graph.tensor(name))
        ),
        None,
    ):
        vertex = source
    help = "use layers that look only backwards; before a convolution, `pad` on the left alone"
    if "causal" in type(vertex.layer).model_fields:
        help = "set `causal: true`"
    elif getattr(vertex.layer, "bidirectional", False):
        help = "remove `bidirectional`"
    message = f"`{vertex.name}` can see the token that the model must predict"
    raise Refusal("sees-future", message, at=vertex.at, help=help, related=vertex.calls)


def _doubt(head: Head, last: Vertex, target: Target) -> Problem | None:
    """A warning about `last`, the layer that makes the scores."""
    layer = last.layer
    if not (isinstance(layer, Activation) and layer.bounded):
        return None
    if head.link and not isinstance(head.loss, Distance):
        message = f"`{layer.kind}` limits the scores that `{head.loss.kind}` reads"
        notes = ("a class whose score is clipped gets no gradient, and may never be predicted",)
        return Problem(
            "activation-on-logits", message, last.at, notes=notes, help="remove it", related=last.calls
        )
    if target.standardized:
        message = f"`{layer.kind}` cannot reach all values of the standardised target"
        return Problem(
            "bounded-output", message, last.at, help="remove it, or set `normalize: none`", related=last.calls
        )
    return None
