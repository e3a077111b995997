"""Starting a run and going on with one."""

import platform
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from nnspec.data.preparing import Prepared
from nnspec.diagnostics import Refusal, RunError
from nnspec.graph.graph import Graph
from nnspec.model.building import build, initial_model
from nnspec.runs import folder as files
from nnspec.runs.conclusion import concluded
from nnspec.runs.folder import RunFolder, require_unused
from nnspec.runs.loggers import logged
from nnspec.runs.planning import Loader, located
from nnspec.runs.processes import Briefing, leading, world_size
from nnspec.spec.loading import Spec
from nnspec.spec.long_form import to_yaml
from nnspec.training.decisions import Decisions, borrowed, decide, find_device, seed_generators
from nnspec.training.divergence import Diverged, memory_guard
from nnspec.training.events import Noted, Planned, Stalled, Watcher
from nnspec.training.loop import Trainer
from nnspec.training.world import World
from nnspec.version import __version__


@contextmanager
def fresh_trainer(spec: Spec, loader: Loader, watch: Watcher) -> Iterator[tuple[Trainer, Prepared]]:
    """Inside, torch's generators and threads are the run's."""
    with memory_guard(spec.train):
        with located(spec):
            find_device(spec.train.device, spec.train.devices)
            processes = world_size(spec.train.devices)
            if processes > 1 and loader.given is not None:
                message = "other processes cannot see data from Python"
                raise Refusal("conflict", message, at="train.devices", help="save it, and use `arrays`")
        data, graph = loader.plan(spec, watch)
        with located(spec):
            decisions = decide(spec.train, graph, len(data.parts["train"]), processes, loader.runs)
        with borrowed(World().device(decisions.device), decisions.threads):
            seed_generators(torch.device("cpu"), spec.train.seed)
            with located(spec):
                model = initial_model(graph, spec.model.weights)
                trainer = Trainer(spec, graph, model, data, decisions, World(size=processes))
            yield trainer, data


def start(spec: Spec, loader: Loader, out: Path | None, watch: Watcher) -> Path:
    """Nothing is written until every check has passed."""
    if out:
        require_unused(out)
    with fresh_trainer(spec, loader, watch) as (trainer, data), RunFolder.create(out, spec.name) as folder:
        record = _record(spec, trainer.graph, data, trainer.decisions)
        record["data_from_python"] = loader.given is not None
        folder.write(files.SPEC, to_yaml(spec))
        folder.write(files.PREPROCESSING, data.preprocessing.model_dump_json(indent=1))
        folder.write(files.HISTORY, "")
        folder.save(trainer.state(), trainer.progress)
        watch(Planned(folder.path, trainer.graph, data.notes, record["decisions"]))
        _train(spec, trainer, folder, record, watch)
        return folder.path


def _record(spec: Spec, graph: Graph, data: Prepared, decisions: Decisions) -> dict[str, Any]:
    return {
        "format": files.FORMAT,
        "name": spec.name,
        "status": "running",
        "parameters": graph.parameter_count,
        "epochs": 0,
        "kept_epoch": None,
        "results": dict.fromkeys(("train", "validation", "test")),
        "data": list(data.notes),
        "fingerprint": data.fingerprint(),
        "held_out": data.held_out,
        "decisions": asdict(decisions),
        "versions": {
            "nnspec": __version__,
            "torch": str(torch.__version__),
            "python": platform.python_version(),
        },
    }


def go_on(path: Path, epochs: int | None, loader: Loader, watch: Watcher) -> None:
    RunFolder(path).record()  # before the lock, which would leave a file in a folder that is no run
    with RunFolder(path).claimed() as folder:
        record = folder.record()
        spec = folder.spec({} if epochs is None else {"train.epochs": epochs})
        tensors, progress = folder.checkpoint()
        if spec.train.epochs < progress.epoch + bool(progress.chunk):
            raise Refusal(
                "conflict",
                f"`{path}` is already past epoch {spec.train.epochs}",
                help="`--epochs` is the total, with those that are done",
            )
        if record["status"] == "finished" and (progress.stopped_early or progress.epoch == spec.train.epochs):
            cause = (
                "it stopped early, as a longer run would"
                if progress.stopped_early
                else "raise `--epochs` to extend it"
            )
            watch(Noted(f"`{path}` is finished after {progress.epoch} epochs; {cause}"))
            return
        if record.get("data_from_python") and loader.given is None:
            raise Refusal(
                "invalid-run",
                f"the data of `{path}` came from Python",
                help="go on with `nnspec.resume(run, data=...)`",
            )
        with folder.reading(files.RECORD):
            decisions = Decisions(**record["decisions"])
        with memory_guard(spec.train):
            with located(spec):
                find_device(decisions.device, spec.train.devices)
                if world_size(spec.train.devices) != decisions.processes:
                    raise Refusal(
                        "conflict",
                        f"`{path}` was trained by {decisions.processes} processes",
                        help="resume it as it was started",
                    )
            data, graph = loader.plan(spec, watch, folder.preprocessing())
            if data.fingerprint() != record["fingerprint"]:
                help = f"put the data back, or start a new run from this one's weights: `--set model.weights={path}`"
                raise Refusal(
                    "invalid-data",
                    f"the data has changed since `{path}` started",
                    at=spec.where("data.source"),
                    help=help,
                )
            with borrowed(World().device(decisions.device), decisions.threads):
                trainer = Trainer(
                    spec,
                    graph,
                    build(graph, download=False),
                    data,
                    decisions,
                    World(size=decisions.processes),
                )
                with folder.reading(files.CHECKPOINT):
                    trainer.load(tensors, progress)
                del tensors
                folder.write_record(record | {"status": "running"})
                folder.rewind_history(progress.epoch)
                folder.write(files.SPEC, to_yaml(spec))
                watch(Planned(path, graph, data.notes, record["decisions"]))
                _train(spec, trainer, folder, record, watch)


def _train(spec: Spec, trainer: Trainer, folder: RunFolder, record: dict[str, Any], watch: Watcher) -> None:
    def note(status: str, **more: Any) -> None:
        progress = trainer.progress
        folder.write_record(
            record
            | {"status": status, "epochs": progress.epoch, "kept_epoch": progress.best_epoch or None, **more}
        )
        if status != "running":
            with _optional("the report", watch):
                folder.write(files.REPORT, folder.page(spec, trainer.graph))

    def briefing() -> Briefing:
        preprocessing = trainer.feeder.preprocessing.model_dump_json()
        return Briefing(
            to_yaml(spec), preprocessing, record["fingerprint"], trainer.decisions, *folder.checkpoint()
        )

    record = record | {"results": dict.fromkeys(record["results"])}
    try:
        with stop_requests() as must_stop:
            note("running")
            with leading(trainer.world, trainer.device, briefing):
                with logged(spec.train.log, trainer, folder, watch) as logging:
                    trainer.fit(folder, logging, must_stop)
                results, evidence = concluded(trainer)
            folder.write_weights(trainer.kept)
            stall = None
            with _optional("the report's examples", watch):
                found = evidence()
                folder.write(files.EVIDENCE, found.model_dump_json())
                stall = found.stall
            note("finished", results=results)
        if stall:
            watch(Stalled(stall))
    except KeyboardInterrupt:
        note("interrupted")
        watch(Noted(f"stopped; go on with `nnspec resume {folder.path}`"))
        raise
    except Diverged as error:
        if not trainer.kept:
            stored, _ = folder.checkpoint()
            folder.write_weights(
                {
                    name.removeprefix("model/"): value
                    for name, value in stored.items()
                    if name.startswith("model/")
                }
            )
        note("diverged")
        raise Diverged(f"{error}. The last good weights are in `{folder.path}`") from None
    except RunError as error:
        raise RunError(f"{error}. Go on with `nnspec resume {folder.path}`") from None


@contextmanager
def _optional(what: str, watch: Watcher) -> Iterator[None]:
    """Hours of training are not lost for a picture."""
    try:
        yield
    except Exception as error:
        watch(Noted(f"{what} could not be made: {error}"))


@contextmanager
def stop_requests() -> Iterator[Callable[[], bool]]:
    """Ctrl-C or SIGTERM asks for a stop at the next point that can be saved. A second Ctrl-C does not wait."""
    requests: list[int] = []

    def request(number: int, frame: object) -> None:
        if number == signal.SIGINT and number in requests:
            raise KeyboardInterrupt
        requests.append(number)

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, request) for number in numbers}
    try:
        yield lambda: bool(requests)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
