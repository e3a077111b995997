"""Running a model without training it: for figures, and for predictions."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor, fx

from nnspec.catalog.sections import Train
from nnspec.data.batches import Feeder
from nnspec.data.preprocessing import Part
from nnspec.graph.graph import Graph
from nnspec.model.kernels import prefers_onednn, with_kernels
from nnspec.model.views import folded
from nnspec.training.meters import Figures, Meter
from nnspec.training.objectives import Objective
from nnspec.training.step import autocast
from nnspec.training.world import World

Witness = Callable[[list[Tensor], list[Tensor]], None]  # sees each batch's flat scores and targets


class Scorer:
    def __init__(
        self, view: fx.GraphModule, graph: Graph, feeder: Feeder, train: Train, batch_rows: int
    ) -> None:
        self.view, self.feeder, self.precision, self.batch_rows = view, feeder, train.precision, batch_rows
        fitted = feeder.preprocessing
        self.objectives = [
            Objective(head, graph, fitted.targets[head.name], feeder.device) for head in graph.heads
        ]
        mix = [train.loss_weights.get(head.name, 1.0) for head in graph.heads]
        self.meter = Meter(self.objectives, mix, [fitted.units(head.name) for head in graph.heads])

        self.forward: Callable[..., tuple[Tensor, ...]] | None = None

    def _prepared(self) -> Callable[..., tuple[Tensor, ...]]:
        has_onednn = self.feeder.device.type == "cpu" and self.precision == "fp32" and prefers_onednn()
        return with_kernels(folded(self.view.eval()), ["onednn_products"] if has_onednn else [])

    def scores(self, inputs: tuple[Tensor, ...]) -> list[Tensor]:
        """Flat, for each head."""
        self.forward = self.forward or self._prepared()
        with torch.no_grad(), autocast(self.precision, self.feeder.device):
            outputs = self.forward(*inputs)
        return [objective.flat(output) for objective, output in zip(self.objectives, outputs, strict=True)]

    def batches(self, index: Tensor) -> Iterator[Tensor]:
        return iter(index.split(self.batch_rows) if len(index) else ())

    def figures(self, part: Part, world: World, witness: Witness | None = None) -> Figures:
        """Each row counts once, however many processes share the part."""
        meter = self.meter.fresh()
        for rows in self.batches(part.index[slice(*world.share(0, len(part)))]):
            batch = self.feeder.batch(part, rows)
            targets = [
                objective.answers(target)
                for objective, target in zip(self.objectives, batch.targets, strict=True)
            ]
            scores = self.scores(batch.inputs)
            totals = [each.total(*pair) for each, *pair in zip(self.objectives, scores, targets, strict=True)]
            meter.add(len(rows), scores, targets, totals)
            if witness:
                witness(scores, targets)
        self.forward = None  # it holds weights that training will change
        return merged(meter, world).figures()


def merged(meter: Meter, world: World) -> Meter:
    whole = meter.fresh()
    for state in world.gathered(meter.state()):
        whole.merge(state)
    return whole
