"""What every process but the first does. `python -m` on this module is how the first starts them."""

import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from nnspec.catalog import plugins
from nnspec.data.preprocessing import Preprocessing
from nnspec.diagnostics import Problems, RunError, Source, SpecError
from nnspec.model.building import build
from nnspec.runs.execution import stop_requests
from nnspec.runs.planning import plan
from nnspec.runs.processes import Briefing, joined, outlive_no_one
from nnspec.spec.loading import read_spec
from nnspec.training.decisions import borrowed
from nnspec.training.divergence import Diverged, memory_guard
from nnspec.training.loop import Trainer
from nnspec.training.world import World


def follow(world: World, meeting: Path | None = None) -> None:
    with stop_requests() as must_stop, joined(world, meeting):
        nothing: Any = None
        briefing: Briefing = world.from_first(nothing)
        device = world.device(briefing.decisions.device)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        with borrowed(device, briefing.decisions.threads):
            _train(briefing, world, must_stop)


def _train(briefing: Briefing, world: World, must_stop: Callable[[], bool]) -> None:
    failure = ""
    try:
        spec = read_spec(Source("spec.yaml", briefing.spec, Path.cwd()), {}, Problems())
        data, graph = plan(
            spec, lambda event: None, Preprocessing.model_validate_json(briefing.preprocessing)
        )
        if data.fingerprint() != briefing.fingerprint:
            failure = f"process {world.rank} reads other data than the first"
    except SpecError as error:
        failure = f"process {world.rank}: {error.problems[0].message}"
    if failure := next(filter(None, world.gathered(failure)), ""):
        raise RunError(failure)
    with memory_guard(spec.train):
        trainer = Trainer(spec, graph, build(graph, download=False), data, briefing.decisions, world)
        trainer.load(briefing.tensors, briefing.progress)
        trainer.fit(None, lambda event: None, must_stop)
        trainer.results({})


def main(meeting: str, size: str, parent: str, rank: str, *plugin_files: str) -> int:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    outlive_no_one(int(parent))
    for file in plugin_files:
        plugins.load_file(Path(file))
    Path(meeting, f"ready-{rank}").touch()
    try:
        follow(World(int(rank), int(size), int(rank)), Path(meeting))
    except Diverged, KeyboardInterrupt:  # the first process reports these
        return 1
    except RunError as error:
        sys.stderr.write("" if "another process" in str(error) else f"process {rank}: {error}\n")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
