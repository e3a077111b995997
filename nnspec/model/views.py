"""The view that training and prediction run: the same submodules, returning each head's scores."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

from torch import fx, nn
from torch.nn.utils import fuse_conv_bn_eval

from nnspec.catalog.layers.activations import Relu
from nnspec.catalog.layers.pooling import MaxPool2d
from nnspec.graph.graph import Graph, Vertex
from nnspec.model.building import Lowering

_CONVOLUTIONS = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


def scoring_view(graph: Graph, model: fx.GraphModule) -> fx.GraphModule:
    """It returns a tuple with each head's logits, or its output where the loss reads that."""
    lowering = Lowering(graph)
    lowering.add(_pooling_first(graph, _needed(graph)))
    return lowering.finish(model, _lowered_scores(graph, lowering))


def open_view(graph: Graph, model: fx.GraphModule) -> fx.GraphModule:
    """It returns those scores, and every layer's output by name. Nothing is rewritten."""
    lowering = Lowering(graph)
    lowering.add(graph.vertices.values())
    values = {name: lowering.values[name] for name in graph.vertices}
    return lowering.finish(model, (_lowered_scores(graph, lowering), values))


def _lowered_scores(graph: Graph, lowering: Lowering) -> tuple[fx.Node | None, ...]:
    scores = []
    for head in graph.heads:
        value = None if head.bypass else lowering.values[head.output]
        for name in head.bypass:
            vertex = graph.vertices[name]
            source = vertex.sources[0]
            value = (
                lowering.values[source]
                if value is None
                else lowering.call(vertex, lowering.values | {source: value})
            )
        scores.append(value)
    return tuple(scores)


def _needed(graph: Graph) -> list[Vertex]:
    needed = _scores(graph)
    for vertex in reversed(graph.vertices.values()):
        if vertex.name in needed:
            needed.update(vertex.sources)
    return [vertex for vertex in graph.vertices.values() if vertex.name in needed]


def _scores(graph: Graph) -> set[str]:
    return {graph.vertices[head.bypass[0]].sources[0] if head.bypass else head.output for head in graph.heads}


def _pooling_first(graph: Graph, vertices: list[Vertex]) -> list[Vertex]:
    """ReLU and max pooling commute, and after pooling there is less to rectify."""
    consumers, kept = graph.consumers(), _scores(graph)
    swapped = {vertex.name: vertex for vertex in vertices}
    for relu in vertices:
        readers = consumers[relu.name]
        if isinstance(relu.layer, Relu) and relu.name not in kept and len(readers) == 1:
            pool = readers[0]
            if isinstance(pool.layer, MaxPool2d) and pool.name in swapped:
                swapped[relu.name] = replace(relu, layer=pool.layer, owner=pool.owner)
                swapped[pool.name] = replace(pool, layer=relu.layer, owner=relu.owner)
    return list(swapped.values())


def folded(view: fx.GraphModule) -> fx.GraphModule:
    """For evaluation with the present weights: each batch norm is folded into the convolution before it."""
    modules: dict[str, Any] = dict(view.named_modules(remove_duplicate=False))
    if not any(isinstance(each, _NORMS) for each in modules.values()):
        return view
    graph = deepcopy(view.graph)
    for node in [each for each in graph.nodes if each.op == "call_module"]:
        norm, source = modules[node.target], node.args[0]
        if not isinstance(norm, _NORMS) or norm.running_mean is None or source.op != "call_module":
            continue
        if type(convolution := modules[source.target]) in _CONVOLUTIONS and len(source.users) == 1:
            source.target = f"_folded_{source.name}"  # a reused convolution can meet different norms
            modules[source.target] = fuse_conv_bn_eval(convolution.eval(), norm.eval())
            node.replace_all_uses_with(source)
            graph.erase_node(node)
    return fx.GraphModule(
        {each.target: modules[each.target] for each in graph.nodes if each.op == "call_module"}, graph
    )
