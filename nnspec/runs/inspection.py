"""Looking into a model that has not been trained, and into one activation."""

from pathlib import Path

import torch

from nnspec.catalog.layers.activations import Activation, AlongAxis
from nnspec.catalog.tensor import Tensor
from nnspec.data.batches import Feeder
from nnspec.diagnostics import Refusal
from nnspec.graph.graph import Graph
from nnspec.model.building import initial_model
from nnspec.model.ops import construct
from nnspec.model.views import scoring_view
from nnspec.outputs import require_suffix
from nnspec.reports import svg
from nnspec.reports.charts import Series, chart
from nnspec.reports.health import Health
from nnspec.runs.conclusion import examined
from nnspec.runs.planning import located, plan
from nnspec.spec.loading import Spec
from nnspec.spec.usage import typical_arguments
from nnspec.training.divergence import memory_guard
from nnspec.training.events import Watcher
from nnspec.training.probing import probe, random_batch, seeded
from nnspec.training.scoring import Scorer


def probe_spec(spec: Spec, graph: Graph | None, watch: Watcher) -> Health:
    """The weights are those that a run would start from. With a `graph`, there is no data."""
    with seeded(spec.train.seed), memory_guard(spec.train), located(spec):
        if graph:
            return probe(graph, initial_model(graph, spec.model.weights), random_batch(graph), ())
        data, graph = plan(spec, watch)
        model = initial_model(graph, spec.model.weights)
        feeder = Feeder(data.preprocessing, spec.data, torch.device("cpu"))
        return examined(
            graph,
            model,
            Scorer(scoring_view(graph, model), graph, feeder, spec.train, 1),
            data.parts["train"],
        )


def plot_activation(name: str, path: Path) -> None:
    require_suffix(path, svg.SUFFIXES)
    cls = Activation.options.get(name)
    if cls is None or issubclass(cls, AlongAxis):
        message = f"`{name}` is no function of one number, so it has no plot"
        raise Refusal("invalid-value", message, help="try an activation such as `gelu`")
    module = construct(cls(**typical_arguments(cls)), [Tensor((1,))], download=False)
    assert module
    x = torch.linspace(-8 if name == "relu6" else -4, 8 if name == "relu6" else 4, 800, requires_grad=True)
    y = module.eval()(x)
    curves = {name: y, "derivative": torch.autograd.grad(y.sum(), x)[0]}
    lines = [Series(title, x.tolist(), each.tolist()) for title, each in curves.items()]
    svg.save(chart(name, lines, "x", size=(520, 340)), path)
