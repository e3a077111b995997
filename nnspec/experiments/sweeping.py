"""A sweep from its start to its winner."""

import hashlib
import json
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from optuna.trial import FrozenTrial

from nnspec.catalog import plugins
from nnspec.diagnostics import Refusal, RunError
from nnspec.experiments.folders import STOPPED, finished_run, marked_folder
from nnspec.experiments.space import Space
from nnspec.experiments.trials import Job, Worker, quiet_optuna
from nnspec.graph.controls import figures
from nnspec.outputs import write_output
from nnspec.reports.experiments import Trial, sweep_page
from nnspec.runs.folder import REPORT
from nnspec.runs.planning import Loader, located
from nnspec.runs.run import Run
from nnspec.spec.loading import Spec
from nnspec.spec.long_form import document, to_yaml
from nnspec.spec.sweeping import space_of
from nnspec.training.events import Decoding, Event, Noted, TrialEnded, Watcher


@dataclass(frozen=True)
class Swept:
    path: Path
    monitor: str
    trials: list[Trial]
    best: Trial
    run: Run  # of the winner


def sweep(spec: Spec, given: Any, out: Path | None, jobs: int, storage: str | None, watch: Watcher) -> Swept:
    def remarks(event: Event) -> None:
        if isinstance(event, Decoding | Noted):
            watch(event)

    loader, monitor = Loader(given), spec.train.monitor
    data, graph = loader.plan(spec, remarks)
    with located(spec):
        if not monitor.startswith("val_") or "validation" not in data.parts:
            help = "hold some rows out with `split: {validation: 0.1}`, and monitor a `val_` figure"
            raise Refusal(
                "conflict", "trials are chosen on validation figures", at="train.monitor", help=help
            )
        if spec.train.devices > 1:
            raise Refusal("conflict", "a trial runs in one process", at="train.devices", help="use `--jobs`")
    identity = {"study": f"{spec.name}-{_digest(spec)}", "data": data.fingerprint()}
    folder = marked_folder(out, f"{spec.name}-sweep", "sweep.json", identity)
    direction: Any = "maximize" if figures(graph.heads)[monitor.removeprefix("val_")] else "minimize"
    job = Job(
        spec,
        given,
        folder.absolute(),
        storage,
        identity["study"],
        direction,
        data.held_out,
        max(1, torch.get_num_threads() // jobs),
    )
    with quiet_optuna():
        worker = Worker(job, loader, remarks)
        if worker.study.user_attrs.get("data", identity["data"]) != identity["data"]:
            raise Refusal(
                "invalid-data", "the stored study was made on other data", help="give the spec another `name`"
            )
        worker.study.set_user_attr("data", identity["data"])
        count, told = worker.ledger.count, set(worker.ledger.finished())
        watch(Noted(f"sweeping {count} trials into {folder}" + (f"; {len(told)} are done" if told else "")))
        try:
            with _helpers(job, min(jobs, count - len(told)) - 1):
                for _ in worker.steps():
                    for slot, each in worker.ledger.finished().items():
                        if slot not in told:
                            told.add(slot)
                            watch(TrialEnded(_trial(worker.space, each), monitor, len(told), count))
        except KeyboardInterrupt:
            watch(Noted(STOPPED))
            raise
        finished = worker.ledger.finished()
    trials = [_trial(worker.space, each) for each in finished.values()]
    ranked = sorted(
        (each for each in trials if each.value is not None),
        key=lambda each: (each.value or 0) * (1 - 2 * (direction == "maximize")),
    )
    if not ranked:
        if all(each.status == "invalid" for each in trials):
            loader.plan(worker.space.spec_at(worker.space.tidied(finished[0].params)), remarks)
        raise RunError(f"no trial finished; the first: {trials[0].cause}")
    best = worker.space.spec_at(worker.space.tidied(finished[ranked[0].number].params))
    with FileLock(folder / ".winner.lock"):
        # Trials keep no weights. The winner is trained again, to the same ones, and only it is tested.
        run = Run(finished_run(best, loader, folder / f"trial-{ranked[0].number}", remarks))
        write_output(folder / "best.yaml", to_yaml(best))
        write_output(folder / REPORT, sweep_page(spec.name, monitor, trials, ranked, run.metrics))
    return Swept(folder, monitor, trials, ranked[0], run)


def _digest(spec: Spec) -> str:
    """Of all that decides a trial. The number of trials and the data's place on this machine do not."""
    assert spec.sweep
    text = json.dumps(document(spec))
    for file in spec.data.files():
        text = text.replace(json.dumps(file), "")
    text += json.dumps([[path, each.plain()] for path, each in space_of(spec.tree).items()])
    return hashlib.sha256(f"{text}{spec.sweep.method}{spec.sweep.prune}".encode()).hexdigest()[:12]


def _trial(space: Space, trial: FrozenTrial) -> Trial:
    return Trial(
        trial.user_attrs["slot"], space.values(space.tidied(trial.params)), **trial.user_attrs["outcome"]
    )


@contextmanager
def _helpers(job: Job, count: int) -> Iterator[None]:
    """If one dies, the others take over its trial."""

    def brief(child: subprocess.Popen[bytes]) -> None:
        assert child.stdin
        with suppress(OSError), child.stdin:
            child.stdin.write(briefing)

    command = [
        sys.executable,
        "-P",
        "-m",
        "nnspec.experiments.trials",
        str(os.getpid()),
        *plugins.loaded_files,
    ]
    briefing = pickle.dumps(job) if count > 0 else b""
    children = [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=2) for _ in range(count)]
    try:
        for child in children:
            threading.Thread(target=brief, args=(child,), daemon=True).start()
        yield
    finally:
        for child in children:
            child.kill()
            child.wait()
