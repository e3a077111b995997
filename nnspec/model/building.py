"""Making a graph's modules, and lowering the graph over them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import torch
from torch import fx, nn
from torch.nn.modules.batchnorm import _NormBase

from nnspec.catalog.initializers import Initializer, Values
from nnspec.catalog.sections import Weights
from nnspec.catalog.tensor import OWN
from nnspec.diagnostics import Refusal, SpecError
from nnspec.graph.graph import Graph, Vertex
from nnspec.model.ops import carry_out, construct
from nnspec.model.weights import start_from
from nnspec.spec.validation import placed


def build(graph: Graph, download: bool = True) -> fx.GraphModule:
    """The public module. It draws from torch's global generator, as hand-written modules do."""
    root = nn.Module()
    owners = [vertex for vertex in graph.vertices.values() if vertex.owner == vertex.name]
    modules = {
        vertex.name: module for vertex in owners if (module := _construct(vertex, download)) is not None
    }
    for vertex in owners:
        if (module := modules.get(vertex.name)) is None:
            continue
        _attach(root, vertex.name, module)
        for name, initializer in vertex.init.items():
            _initialize(module.get_parameter(name), initializer)
        if isinstance(module, nn.Embedding | nn.EmbeddingBag):
            module._fill_padding_idx_with_zero()
        _freeze(module, vertex)
        if vertex.tie:
            module.weight = modules[vertex.tie].weight
    lowering = Lowering(graph)
    lowering.add(graph.vertices.values())
    outputs = [lowering.values[name] for name in graph.outputs]
    return lowering.finish(root, outputs[0] if len(outputs) == 1 else tuple(outputs))


def initial_model(graph: Graph, weights: str | Weights | None) -> fx.GraphModule:
    """The model as training finds it."""
    is_whole = isinstance(weights, str) or (weights is not None and not weights.skip)
    model = build(graph, download=not is_whole)
    if weights is not None:
        start_from(model, weights)
    return model


def to_device(model: fx.GraphModule, device: torch.device, channels_last: bool) -> fx.GraphModule:
    for parameter in model.to(device).parameters():
        if channels_last and parameter.dim() == 4:
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    return model


def _construct(vertex: Vertex, download: bool) -> nn.Module | None:
    try:
        return construct(vertex.layer, vertex.inputs, download)
    except Refusal as refusal:
        raise SpecError(
            [replace(placed(refusal, f"`{vertex.name}`", {}, vertex.at), related=vertex.calls)]
        ) from refusal


def _attach(root: nn.Module, path: str, module: nn.Module) -> None:
    *groups, name = path.split(".")
    for group in groups:
        if not hasattr(root, group):
            root.add_module(group, nn.Module())
        root = getattr(root, group)
    root.add_module(name, module)


def _initialize(parameter: nn.Parameter, initializer: Initializer) -> None:
    if isinstance(initializer, Values):
        parameter.detach().copy_(torch.tensor(initializer.values).reshape(parameter.shape))
    else:
        getattr(nn.init, f"{initializer.kind}_")(parameter, **initializer.arguments())


def _freeze(module: nn.Module, vertex: Vertex) -> None:
    for name, parameter in module.named_parameters():
        if not vertex.trains(name):
            parameter.requires_grad_(False)
    if vertex.frozen is True:
        hold_statistics(module)


def hold_statistics(module: nn.Module) -> None:
    for norm in module.modules():
        if isinstance(norm, _NormBase):
            norm.register_forward_pre_hook(_keep_statistics)


def _keep_statistics(norm: nn.Module, inputs: object) -> None:
    """A hook outlasts `.train()` and `deepcopy`, which `.eval()` alone would not."""
    norm.training = False


class Lowering:
    """Writes vertices into an fx graph."""

    def __init__(self, graph: Graph) -> None:
        self.fx = fx.Graph()
        self.values: dict[Any, Any] = {name: self.fx.placeholder(name) for name in graph.inputs}

    def add(self, vertices: Iterable[Vertex]) -> None:
        for vertex in vertices:
            self.values[vertex.name] = self.call(vertex, self.values)

    def call(self, vertex: Vertex, values: dict[Any, Any]) -> fx.Node:
        def apply(target: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> fx.Node:
            if target == OWN:
                return self.fx.call_module(vertex.owner, args, kwargs)
            return self.fx.call_function(target, args, kwargs)

        return carry_out(vertex.layer.call(vertex.inputs), values, apply)

    def finish(self, root: nn.Module, output: Any) -> fx.GraphModule:
        self.fx.output(output)
        return fx.GraphModule(root, self.fx, "Model")
