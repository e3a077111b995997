"""The range test: one short run whose learning rate climbs until the loss blows up."""

import math
from itertools import count
from typing import Any

import numpy as np
import torch

from nnspec.diagnostics import Problems, RunError
from nnspec.reports.experiments import RangeTest
from nnspec.runs.execution import fresh_trainer
from nnspec.runs.planning import Loader
from nnspec.spec.loading import Spec, read_spec
from nnspec.training.events import Stepped, Watcher

_STEPS, _LOWEST, _HIGHEST = 160, 1e-7, 10.0
_SMOOTHING, _BLOWN = 0.9, 4


def range_test(spec: Spec, given: Any, watch: Watcher) -> RangeTest:
    """It suggests a tenth of the rate with the least loss, which a longer run would not survive."""
    spec = read_spec(spec, {"train.compile": False, "train.devices": 1}, Problems())
    train, losses, smooth = spec.train, list[float](), 0.0
    rates = np.geomspace(_LOWEST, _HIGHEST, _STEPS).tolist()
    with fresh_trainer(spec, Loader(given), watch) as (trainer, _):
        part, random = trainer.parts["train"], np.random.default_rng(train.seed)
        size = min(len(part), train.batch_size)
        edges = range(0, size * train.accumulate + 1, size)
        trainer.view.train()
        for step, rate in zip(count(1), rates):
            rows = np.concatenate([random.choice(len(part), size, replace=False) for _ in edges[1:]])
            batch = trainer.feeder.batch(part, part.index[torch.from_numpy(rows)], random)
            shares = [
                group.settings.lr / (train.optimizer.lr or 1) or float(not train.optimizer.lr)
                for group in trainer.groups
            ]
            totals = trainer.updates(batch, edges, [[*(rate * each for each in shares), 1.0]]).totals
            loss = sum(
                share * float(total.sum() / each.weight(each.answers(y)))
                for share, total, each, y in zip(
                    trainer.meter.mix, totals, trainer.scorer.objectives, batch.targets, strict=True
                )
            )
            smooth = _SMOOTHING * smooth + (1 - _SMOOTHING) * loss
            if not math.isfinite(smooth):
                break
            losses.append(smooth / (1 - _SMOOTHING**step))
            watch(Stepped(1, 1, step, _STEPS, losses[-1]))
            if step > 20 and losses[-1] > _BLOWN * max(min(losses[10:]), losses[10] / 4):
                break
    if len(losses) <= 20:
        raise RunError("the loss is not finite even at the lowest rates; `nnspec probe` may show why")
    lowest = min(range(10, len(losses)), key=losses.__getitem__)
    has_fallen = losses[lowest] < 0.95 * float(np.median(losses[10:30]))
    return RangeTest(rates[: len(losses)], losses, float(f"{rates[lowest] / 10:.2g}") if has_fallen else None)
