"""The same spec several times, as ordinary runs: on each fold, or from each seed."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nnspec.diagnostics import Problems, SpecError
from nnspec.experiments.folders import STOPPED, finished_run, marked_folder
from nnspec.experiments.intervals import spreads
from nnspec.reports.experiments import Spread
from nnspec.runs import exporting
from nnspec.runs.planning import Loader
from nnspec.runs.run import Run
from nnspec.spec.loading import Spec, read_spec
from nnspec.spec.long_form import to_yaml
from nnspec.training.events import Decoding, Event, Noted, RunEnded, Stalled, Stepped, Watcher

_MARK = "unfinished.json"


@dataclass(frozen=True)
class Repeated:
    path: Path
    runs: list[Run]
    figures: dict[str, dict[str, Spread]]  # by part


def seeded_runs(spec: Spec, given: Any, count: int, out: Path | None, watch: Watcher) -> Repeated:
    """The split stays the same, so the spread is that of training alone."""
    seeds = range(spec.train.seed, spec.train.seed + count)
    return _repeated(
        spec,
        Loader(given, count),
        {f"seed-{each}": {"train.seed": each} for each in seeds},
        out,
        "seeds",
        watch,
    )


def cross_validated(spec: Spec, given: Any, folds: int, out: Path | None, watch: Watcher) -> Repeated:
    """A fold's held-out rows are its test rows. Its validation rows come out of the others."""
    loader, tables = Loader(given, folds), []
    changes = {f"fold-{each}": {"data.split.fold": [each, folds]} for each in range(1, folds + 1)}
    found = _repeated(spec, loader, changes, out, "cv", watch)
    for number, run in enumerate(found.runs, 1):
        if run.graph.heads[0].task in (
            "next_token",
            "reconstruction",
        ):  # their answers are as large as the data
            return found
        tables += [
            {"id": each["id"], "fold": np.full(len(each["id"]), number), **each}
            for each in run.prediction_tables()
        ]
    order = np.concatenate([each["id"] for each in tables]).argsort(kind="stable")
    exporting.write_file(
        [{key: np.concatenate([each[key] for each in tables])[order] for key in tables[0]}],
        found.path / "predictions.csv",
    )
    return found


def _repeated(
    spec: Spec,
    loader: Loader,
    changes: dict[str, dict[str, Any]],
    out: Path | None,
    kind: str,
    watch: Watcher,
) -> Repeated:
    def brief(event: Event) -> None:
        if isinstance(event, Decoding | Noted | Stalled | Stepped):
            watch(event)

    problems = Problems()
    specs = {name: read_spec(spec, each, problems) for name, each in changes.items()}
    problems.raise_errors()
    for name, each in reversed(specs.items()):  # nothing is written until the data of all has passed
        try:
            data, _ = loader.plan(each, brief)
        except SpecError as error:
            if kind == "seeds":
                raise
            raise SpecError(
                [replace(one, notes=(*one.notes, f"in {name}")) for one in error.problems]
            ) from None
    text = "".join(map(to_yaml, specs.values()))
    identity = {"specs": hashlib.sha256(text.encode()).hexdigest(), "data": data.fingerprint()}
    folder, runs = marked_folder(out, f"{spec.name}-{kind}", _MARK, identity), []
    try:
        for name, each in specs.items():
            runs.append(Run(finished_run(each, loader, folder / name, brief), loader=loader))
            watch(RunEnded(runs[-1].path, runs[-1].metrics))
    except KeyboardInterrupt:
        watch(Noted(STOPPED))
        raise
    (folder / _MARK).unlink(missing_ok=True)
    return Repeated(folder, runs, spreads([each.metrics for each in runs]))
