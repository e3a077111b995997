"""A sweep's worker. `python -m` on this module is how the first starts the others."""

import math
import pickle
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import optuna
import torch
from optuna.exceptions import UpdateFinishedTrialError
from optuna.samplers import BaseSampler, PartialFixedSampler, RandomSampler, TPESampler

from nnspec.catalog import plugins
from nnspec.diagnostics import Refusal, RunError, SpecError
from nnspec.experiments.ledger import Ledger, open_storage
from nnspec.experiments.space import Point, Space
from nnspec.runs.execution import fresh_trainer
from nnspec.runs.planning import Loader
from nnspec.runs.processes import outlive_no_one
from nnspec.spec.loading import Spec
from nnspec.training.divergence import Diverged
from nnspec.training.events import EpochEnded, Event, Watcher

_NOT_COMPILED_IN = (
    "train.optimizer.lr",
    "train.seed",
    "train.epochs",
    "train.schedule",
    "train.warmup",
    "data.augment",
)


@dataclass(frozen=True)
class Job:
    spec: Spec
    given: Any  # data from Python
    folder: Path
    storage: str | None
    study: str
    direction: Literal["minimize", "maximize"]
    held_out: str  # the digest of the rows that every trial is scored on
    threads: int


class Worker:
    def __init__(self, job: Job, loader: Loader, watch: Watcher) -> None:
        self.job, self.loader, self.watch, self.space = job, loader, watch, Space(job.spec)
        sweep, storage = self.space.sweep, open_storage(job.folder, job.storage)
        loader.runs = max(1, int(sweep.count // sweep.combinations(*_NOT_COMPILED_IN)))
        pruner = optuna.pruners.MedianPruner()
        self.study = optuna.create_study(
            storage=storage, study_name=job.study, direction=job.direction, pruner=pruner, load_if_exists=True
        )
        self.ledger = Ledger(storage, self.study, job.folder, sweep.count)

    def steps(self) -> Iterator[None]:
        """Runs trials until every slot is finished. It yields after each, and while it waits for other workers."""
        before = torch.get_num_threads()
        torch.set_num_threads(self.job.threads)
        try:
            with self.ledger.alive():
                while not self.ledger.finished().keys() >= set(range(self.ledger.count)):
                    if claimed := self.ledger.claim():
                        self._run(*claimed)
                    else:
                        time.sleep(0.05 if self.job.storage is None else 1)
                    yield
        finally:
            torch.set_num_threads(before)

    def _point(self, trial: optuna.Trial, earlier: Point) -> Point:
        """Each slot has a seed of its own, so a random sweep is the same however many workers share it."""
        method, slot = self.space.sweep.method, trial.user_attrs["slot"]
        tried = [
            self.space.tidied(each[-1].params) for other, each in self.ledger.slots().items() if other != slot
        ]
        point = self.space.grid_point(slot) if method == "grid" else earlier
        for draw in range(0 if len(point) == len(self.space.distributions) else 100):
            seed = (self.job.spec.train.seed * 1_000_003 + slot + draw * 100_003) % 2**32
            is_learning = method == "tpe" and not draw
            point = (
                self._sampled(trial, TPESampler(seed=seed) if is_learning else RandomSampler(seed)) | earlier
            )
            if (
                self.space.tidied(point) not in tried
            ):  # where values are few, samplers offer the same ones again
                break
        trial.study.sampler = PartialFixedSampler(point, RandomSampler())
        return self.space.suggested(trial)

    def _sampled(self, trial: optuna.Trial, sampler: BaseSampler) -> Point:
        study = trial.study
        frozen = study.get_trials(deepcopy=False)[trial.number]
        joint = sampler.sample_relative(study, frozen, sampler.infer_relative_search_space(study, frozen))
        return {
            path: joint[path] if path in joint else sampler.sample_independent(study, frozen, path, each)
            for path, each in self.space.distributions.items()
        }

    def _run(self, trial: optuna.Trial, earlier: Point) -> None:
        started, curve = time.monotonic(), list[float]()
        outcome: dict[str, Any] = {}
        try:
            with self.ledger.beating(trial):
                outcome = self._trained(trial, self.space.spec_at(self._point(trial, earlier)), curve)
        except optuna.TrialPruned:
            outcome = {"status": "pruned"}
        except SpecError as error:
            outcome = {
                "status": "invalid",
                "cause": next(each.message for each in error.problems if each.severity == "error"),
            }
        except RunError as error:
            outcome = {"status": "diverged" if isinstance(error, Diverged) else "failed", "cause": str(error)}
        except UpdateFinishedTrialError:  # this worker was silent for so long that another took the slot
            return
        except KeyboardInterrupt:
            self.ledger.close(trial.number, stopped=True)
            raise
        curve = [each for each in curve if math.isfinite(each)]
        seconds = round(time.monotonic() - started, 3)
        self.ledger.close(trial.number, outcome=outcome | {"curve": curve, "seconds": seconds})

    def _trained(self, trial: optuna.Trial, spec: Spec, curve: list[float]) -> dict[str, Any]:
        def watch(event: Event) -> None:
            if isinstance(event, EpochEnded):
                curve.append(event.row[spec.train.monitor])
                if self.space.sweep.prune:
                    trial.report(curve[-1], len(curve))
                    if event.epochs / 3 <= len(curve) < event.epochs and trial.should_prune():
                        raise optuna.TrialPruned
            self.watch(event)

        with fresh_trainer(spec, self.loader, self.watch) as (trainer, data):
            if data.held_out != self.job.held_out:
                raise Refusal("conflict", "it would be scored on other rows or targets than the spec is")
            if _yardstick(spec) != _yardstick(self.job.spec):
                raise Refusal("conflict", f"it changes what `{self.job.spec.train.monitor}` measures")
            trainer.parts = {name: part for name, part in trainer.parts.items() if name != "test"}
            if not trainer.monitor:
                raise Refusal("conflict", "there are no validation rows")
            trainer.fit(None, watch, lambda: False)
        if trainer.progress.best is None:
            raise Diverged(f"`{trainer.monitor}` was never finite")
        value = trainer.sign * trainer.progress.best
        return {"status": "finished", "value": value, "parameters": trainer.graph.parameter_count}


def _yardstick(spec: Spec) -> object:
    """A variable can reach the settings that a path of the space may not name."""
    train = spec.train
    return train.monitor, train.monitor.endswith("loss") and (
        train.loss,
        train.loss_weights,
        spec.data.normalize,
    )


@contextmanager
def quiet_optuna() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            yield
    finally:
        optuna.logging.set_verbosity(before)


def main(parent: str, *plugin_files: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    outlive_no_one(int(parent))
    for file in plugin_files:
        plugins.load_file(Path(file))
    job = pickle.load(sys.stdin.buffer)  # from the process that started this one, never from a file
    with quiet_optuna():
        for _ in Worker(job, Loader(job.given), lambda event: None).steps():
            pass


if __name__ == "__main__":
    main(*sys.argv[1:])
