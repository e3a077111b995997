"""The training loop.

All randomness is seeded from the run's seed, the epoch and the chunk. So a checkpoint holds no
generator, and a run that goes on from one draws what an unbroken run would have drawn.
"""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, fx

from nnspec.catalog.schedules import Position
from nnspec.data.batches import Feeder
from nnspec.data.preparing import Prepared
from nnspec.diagnostics import Refusal
from nnspec.graph.controls import LAST, figures
from nnspec.graph.graph import Graph
from nnspec.model.building import to_device
from nnspec.model.kernels import TRACED, with_kernels
from nnspec.model.views import scoring_view
from nnspec.model.weights import storable
from nnspec.spec.loading import Spec
from nnspec.training.compiling import compiled
from nnspec.training.decisions import Decisions, seed_generators
from nnspec.training.divergence import Diverged, likely_cause
from nnspec.training.events import EpochEnded, Stepped, Watcher
from nnspec.training.meters import Figures
from nnspec.training.optimizers import make_groups
from nnspec.training.progress import Progress
from nnspec.training.scoring import Scorer, Witness, merged
from nnspec.training.step import Average, Step
from nnspec.training.updates import Outcome, Updates
from nnspec.training.world import World

_NEVER = 2**62


class Keeper(Protocol):
    """Where the first process puts what must last."""

    def add_epoch(self, row: Figures) -> None: ...
    def save(self, tensors: Mapping[str, Tensor], progress: Progress) -> None: ...


class Trainer:
    def __init__(
        self,
        spec: Spec,
        graph: Graph,
        model: fx.GraphModule,
        data: Prepared,
        decisions: Decisions,
        world: World,
    ) -> None:
        self.train, self.decisions, self.world = spec.train, decisions, world
        self.device = world.device(decisions.device)
        self.model = to_device(model, self.device, decisions.channels_last)
        self.view = scoring_view(graph, model)
        self.feeder = Feeder(data.preprocessing, spec.data, self.device, decisions.channels_last)
        self.parts = self.feeder.placed(data.parts)
        self.scorer = Scorer(self.view, graph, self.feeder, spec.train, decisions.evaluation_rows)
        self.meter = self.scorer.meter.fresh()

        used = set(map(id, self.view.parameters()))
        parameters = {
            name: each for name, each in model.named_parameters() if each.requires_grad and id(each) in used
        }
        if not parameters:
            raise Refusal(
                "conflict",
                "the model has no parameter to train",
                at="model.layers",
                help="add a `linear`, or unfreeze a layer",
            )
        self.groups = make_groups(model, parameters, spec.train.optimizer, spec.groups)
        self.step = Step(
            with_kernels(self.view, [name for name in decisions.kernels if name not in TRACED]),
            list(parameters.values()),
            self.scorer.objectives,
            self.meter.mix,
            self.groups,
            spec.train,
            world,
        )
        self.average = Average(model, spec.train.ema) if spec.train.ema else None
        self.graph = graph
        self.updates: Callable[..., Outcome] = Updates(self.step, self.average)

        self.progress = Progress()
        self.kept: dict[str, Tensor] = {}  # the best weights so far
        self.edges = _edges(len(self.parts["train"]), spec.train.batch_size, decisions.least_rows)
        self.per_epoch = math.ceil((len(self.edges) - 1) / spec.train.accumulate)
        monitor = spec.train.monitor
        self.monitor = (
            None
            if monitor == LAST or (monitor.startswith("val_") and "validation" not in self.parts)
            else monitor
        )
        self.sign = -1 if self.monitor and figures(graph.heads)[self.monitor.partition("_")[2]] else 1

    def fit(self, keeper: Keeper | None, watch: Watcher, must_stop: Callable[[], bool]) -> None:
        """Raises `KeyboardInterrupt`, with a checkpoint saved, once `must_stop` says so in any process."""
        progress, train = self.progress, self.train
        chunks = math.ceil(self.per_epoch / self.decisions.chunk_steps)
        if self.decisions.compile or self.decisions.replay:
            self.updates = compiled(
                Updates(self.step, self.average), self.view, self.graph, self.decisions, watch
            )
        saved_at = time.monotonic()
        while progress.epoch < train.epochs and not progress.stopped_early:
            index = self.parts["train"].index
            order = (
                index[
                    torch.from_numpy(
                        np.random.default_rng([train.seed, progress.epoch]).permutation(len(index))
                    )
                ]
                if train.shuffle
                else index
            )
            self.view.train()
            stop = 0
            while progress.chunk < chunks and not stop:
                started = time.monotonic()
                failed_at = self._chunk(order)
                progress.chunk, progress.seconds = (
                    progress.chunk + 1,
                    progress.seconds + time.monotonic() - started,
                )
                is_due = time.monotonic() - saved_at >= train.checkpoint_seconds
                earliest, stop, due = self.world.largest([-failed_at, must_stop(), is_due])
                if -earliest != _NEVER:
                    raise self._diverged(-earliest)
                done = progress.epoch * self.per_epoch + min(
                    self.per_epoch, progress.chunk * self.decisions.chunk_steps
                )
                watch(
                    Stepped(
                        progress.epoch + 1,
                        train.epochs,
                        done,
                        train.epochs * self.per_epoch,
                        self.meter.loss(),
                    )
                )
                if (stop or due) and progress.chunk < chunks:
                    self._save(keeper, done)
                    saved_at = time.monotonic()
            if progress.chunk == chunks:
                row, is_best = self._end_epoch()
                if keeper:
                    keeper.add_epoch(row)
                self._save(keeper, progress.epoch * self.per_epoch)
                saved_at = time.monotonic()
                watch(EpochEnded(row, train.epochs, is_best))
            if stop:
                raise KeyboardInterrupt

    def _chunk(self, order: Tensor) -> int:
        """Makes the chunk's updates. Returns the first of them, from 1, whose loss is not finite."""
        progress, train, objectives = self.progress, self.train, self.scorer.objectives
        first = progress.chunk * self.decisions.chunk_steps
        edges = self.edges[
            first * train.accumulate : (first + self.decisions.chunk_steps) * train.accumulate + 1
        ]
        random = np.random.default_rng([train.seed, progress.epoch, progress.chunk, 1])
        seed_generators(self.device, int(random.integers(2**31)) + self.world.rank)
        chunk = self.feeder.batch(self.parts["train"], order[edges[0] : edges[-1]], random)
        edges = [edge - edges[0] for edge in edges]
        first += progress.epoch * self.per_epoch
        steps = range(first, first + math.ceil((len(edges) - 1) / train.accumulate))
        rates = [[*self._rates(step), self.average.rate(step) if self.average else 0.0] for step in steps]
        scores, totals = self.updates(chunk, edges, rates)

        shares = {place: self.world.share(*pair) for place, pair in enumerate(pairwise(edges))}
        shares = {place: share for place, share in shares.items() if share[0] < share[1]}
        if not shares:
            return _NEVER
        targets = [
            torch.cat([y[start:end] for start, end in shares.values()]) if self.world.size > 1 else y
            for y in chunk.targets
        ]
        answers = [each.answers(y) for each, y in zip(objectives, targets, strict=True)]
        self.meter.add(len(targets[0]), scores, answers, totals)
        if math.isfinite(self.meter.loss()):
            return _NEVER
        failed = int(torch.stack(totals).isfinite().all(0).byte().argmin())
        return first + list(shares)[failed] // train.accumulate + 1

    def _rates(self, step: int) -> list[float]:
        at = Position(step, self.per_epoch, self.per_epoch * self.train.epochs)
        return [self.progress.rate(self.train, group.settings.lr, at) for group in self.groups]

    def _diverged(self, step: int) -> Diverged:
        place = f"step {step:,} (epoch {(step - 1) // self.per_epoch + 1})"
        return Diverged(
            f"the loss stopped being finite at {place}: {likely_cause(self.train, self.feeder.data, step)}"
        )

    def _require_finite(self, step: int) -> None:
        if (
            not torch.stack(torch._foreach_norm([each.detach() for each in self.step.parameters], torch.inf))
            .isfinite()
            .all()
        ):
            raise self._diverged(step)

    def _end_epoch(self) -> tuple[Figures, bool]:
        progress = self.progress
        self._require_finite((progress.epoch + 1) * self.per_epoch)
        results = {"train": merged(self.meter, self.world).figures()}
        with self._as_kept():
            if "validation" in self.parts:
                results["val"] = self.scorer.figures(self.parts["validation"], self.world)
            if self.train.track_test and "test" in self.parts:
                results["test"] = self.scorer.figures(self.parts["test"], self.world)
            row: Figures = {
                "epoch": progress.epoch + 1,
                "lr": self._rates(progress.epoch * self.per_epoch)[0],
            }
            row |= {
                f"{part}_{name}": each[name]
                for name in results["train"]
                if name != "rows"
                for part, each in results.items()
            }
            row["train_seconds"] = round(progress.seconds, 6)
            is_best = bool(self.monitor and progress.observe(self.train, self.sign * row[self.monitor]))
            if is_best or progress.best is None:
                self.kept, progress.best_epoch = storable(self.model.state_dict()), progress.epoch + 1
        progress.epoch, progress.chunk, progress.seconds, progress.train = (
            progress.epoch + 1,
            0,
            0.0,
            results["train"],
        )
        self.meter = self.meter.fresh()
        return row, is_best

    @contextmanager
    def _as_kept(self) -> Iterator[None]:
        """The weights as a run would keep them: averaged, and with the first process's statistics."""
        if self.average:
            self.average.swap()
        buffers = list(self.model.buffers()) if self.world.size > 1 else []
        for buffer, first in zip(
            buffers, self.world.from_first([each.cpu() for each in buffers]), strict=True
        ):
            buffer.copy_(first)
        yield
        if self.average:
            self.average.swap()

    def results(self, witnesses: Mapping[str, Witness]) -> dict[str, Figures | None]:
        """Puts the kept weights into the model, and scores them."""
        self.model.load_state_dict(self.kept)
        held_out = {
            name: self.scorer.figures(self.parts[name], self.world, witnesses.get(name))
            if name in self.parts
            else None
            for name in ("validation", "test")
        }
        return {"train": self.progress.train, **held_out}

    def _save(self, keeper: Keeper | None, step: int) -> None:
        self._require_finite(step)
        meters = self.world.gathered(self.meter.state())
        if keeper:
            keeper.save(self.state(meters), self.progress)

    def state(self, meters: Sequence[Mapping[str, Tensor]] = ()) -> dict[str, Tensor]:
        sections = (
            self._sections()
            | {"kept": self.kept}
            | {f"meter{rank}": state for rank, state in enumerate(meters)}
        )
        return {
            f"{title}/{name}": value for title, section in sections.items() for name, value in section.items()
        }

    def _sections(self) -> dict[str, Mapping[str, Tensor]]:
        return {
            "model": self.model.state_dict(),
            "average": {
                str(index): value for index, value in enumerate(self.average.values if self.average else ())
            },
            "scale": {"state": self.step.scale.state} if self.step.scale else {},
            **{f"group{index}": group.state() for index, group in enumerate(self.groups)},
        }

    def load(self, tensors: Mapping[str, Tensor], progress: Progress) -> None:
        def section(title: str) -> dict[str, Tensor]:
            return {
                name.partition("/")[2]: value
                for name, value in tensors.items()
                if name.startswith(f"{title}/")
            }

        self.model.load_state_dict(section("model"))
        for title in ("average", "scale"):
            for name, value in self._sections()[title].items():
                value.copy_(tensors[f"{title}/{name}"])
        for index, group in enumerate(self.groups):
            group.load(section(f"group{index}"))
        self.meter.merge(section(f"meter{self.world.rank}"))
        self.kept, self.progress = section("kept"), progress


def _edges(rows: int, batch_size: int, least: int) -> list[int]:
    """Where each batch starts, and where the last one ends."""
    starts = list(range(0, rows, batch_size))
    return [*(starts[:-1] if len(starts) > 1 and rows - starts[-1] < least else starts), rows]
