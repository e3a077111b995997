"""The stages, joined. torch is imported only by the functions that need it."""

import atexit
import os
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nnspec.diagnostics import Problem, Problems, Refusal, SpecError, require_extra
from nnspec.graph.compiling import compile_graph, require_known
from nnspec.graph.graph import Graph
from nnspec.outputs import require_absent, require_suffix
from nnspec.spec.loading import Origin, Overrides, Spec, read_spec

if TYPE_CHECKING:
    from torch import nn

    from nnspec.experiments.repeating import Repeated
    from nnspec.experiments.sweeping import Swept
    from nnspec.reports.experiments import RangeTest
    from nnspec.reports.health import Health
    from nnspec.runs.run import Run
    from nnspec.training.events import Watcher

AnyPath = str | os.PathLike[str]


def front_end(
    origin: Origin | Spec, overrides: Overrides | None, with_torch: bool = False
) -> tuple[Spec, Graph]:
    """Every check that needs no data. Only `with_torch` are plugins and backbones run."""
    problems = Problems()
    spec = read_spec(origin, overrides or {}, problems)
    if not with_torch:
        return spec, compile_graph(spec, problems)
    from nnspec.model.ops import measure

    return spec, compile_graph(spec, problems, measure=measure)


def load(spec: Origin | Spec, overrides: Overrides | None = None) -> Spec:
    """Read and check a spec: a path, or a dict. `overrides` has values by dotted path, like `--set`."""
    return front_end(spec, overrides)[0]


def check(spec: Origin | Spec, overrides: Overrides | None = None, *, data: bool = False) -> list[Problem]:
    """Every error and warning. With `data`, the data is read, and no check has to wait."""
    try:
        loaded, graph = front_end(spec, overrides, with_torch="torch" in sys.modules)
        if data:
            from nnspec.runs.planning import plan

            graph = plan(loaded, _ignore)[1]
    except SpecError as error:
        return list(error.problems)
    return list(graph.warnings)


def known_graph(origin: Origin | Spec, overrides: Overrides | None = None) -> tuple[Spec, Graph]:
    """A graph with every size. The data is read only if a size depends on it."""
    spec, graph = front_end(origin, overrides)
    if graph.has_opaque:
        graph = front_end(spec, None, with_torch=True)[1]
    if graph.waiting and spec.data.source:
        from nnspec.runs.planning import plan

        graph = plan(spec, _ignore)[1]
    require_known(spec, graph)
    return spec, graph


def build(spec: Origin | Spec, overrides: Overrides | None = None) -> nn.Module:
    """The spec's model, initialised from torch's global generator, with `model.weights` loaded."""
    from nnspec.model.building import initial_model
    from nnspec.runs.planning import located

    loaded, graph = known_graph(spec, overrides)
    with located(loaded):
        return initial_model(graph, loaded.model.weights)


def run(
    spec: Origin | Spec,
    overrides: Overrides | None = None,
    *,
    data: Any = None,
    out: AnyPath | None = None,
    watch: Watcher | None = None,
) -> Run:
    """Train, test and store a spec, in `out` or the next free `runs/NAME-NNN`.

    `data` replaces the source's rows: `(x, y)`, a dict of arrays, a data frame or a `Dataset`.
    `watch` is called with each of `nnspec.training.events`.
    """
    loaded = _checked(spec, overrides, data)
    from nnspec.runs.execution import start
    from nnspec.runs.planning import Loader

    return open_run(start(loaded, Loader(data), _path(out), watch or _ignore))


def _checked(spec: Origin | Spec, overrides: Overrides | None, data: Any) -> Spec:
    """Mistakes are shown before torch is imported."""
    problems = Problems()
    loaded = read_spec(spec, overrides or {}, problems)
    if data is None or problems.failed:
        compile_graph(loaded, problems)
    return loaded


def _path(out: AnyPath | None) -> Path | None:
    return None if out is None else Path(out)


def _ignore(event: object) -> None:
    pass


def resume(
    run: AnyPath | Run, *, epochs: int | None = None, data: Any = None, watch: Watcher | None = None
) -> Run:
    """Go on with a stopped run, or extend a finished one to a total of `epochs`."""
    from nnspec.runs.execution import go_on
    from nnspec.runs.planning import Loader

    path = Path(run) if isinstance(run, str | os.PathLike) else run.path
    go_on(path, epochs, Loader(data), watch or _ignore)
    return open_run(path)


def open_run(path: AnyPath, *, device: str = "auto") -> Run:
    """A stored run. `device` is where it predicts and evaluates."""
    from nnspec.runs.run import Run

    return Run(Path(path), device)


def run_at(origin: Origin | Spec, overrides: Overrides | None) -> Run | None:
    """For the commands that take a spec or a run."""
    if not isinstance(origin, str | os.PathLike) or not Path(origin).is_dir():
        return None
    if overrides:
        raise Refusal(
            "conflict", "a stored run cannot be changed", help=f"name `{Path(origin, 'spec.yaml')}` instead"
        )
    return open_run(origin, device="cpu")


def graph_of(origin: Origin | Spec, overrides: Overrides | None) -> Graph:
    stored = run_at(origin, overrides)
    return stored.graph if stored else known_graph(origin, overrides)[1]


def probe(
    origin: Origin | Spec, overrides: Overrides | None = None, *, watch: Watcher | None = None
) -> Health:
    """Each layer's scales on one batch, and the faults that they show. `origin` is a spec or a run folder."""
    if stored := run_at(origin, overrides):
        return stored.probe()
    spec = load(origin, overrides)
    from nnspec.runs.inspection import probe_spec

    return probe_spec(spec, None if spec.data.source else known_graph(spec)[1], watch or _ignore)


def export(
    origin: Origin | Spec | Run, path: AnyPath, overrides: Overrides | None = None, *, to: str | None = None
) -> None:
    """Write a run's or a spec's model as `python`, `onnx` or `pt2`; by default, as the file's name says."""
    formats, path = {".py": "python", ".onnx": "onnx", ".pt2": "pt2"}, Path(path)
    to = formats[
        require_suffix(path, [suffix for suffix, name in formats.items() if to in (None, name)] or [*formats])
    ]
    if to == "python":
        require_absent(path)
    source: Any = getattr(origin, "path", origin)
    stored = run_at(source, overrides)
    spec, graph = (stored.spec, stored.graph) if stored else known_graph(source, overrides)
    from nnspec.interop import exporting
    from nnspec.training.probing import seeded

    with seeded(spec.train.seed):
        model: Any = stored.model if stored else build(spec)
    exporting.export(spec, graph, model, stored.preprocessing if stored else None, to, path)


def from_module(module: nn.Module, *shapes: Sequence[int], out: AnyPath | None = None) -> Spec:
    """A spec that computes what `module` does, and starts from its weights. A shape is one row's, for each input.

    With `out`, the spec is written there, and the weights beside it. Otherwise they last as long as the process.
    """
    from torch import nn

    from nnspec.interop.importing import import_module
    from nnspec.starters.templates import MODELINE

    if not isinstance(module, nn.Module) or not shapes:
        raise Refusal(
            "invalid-value",
            "this needs an `nn.Module`, and the shape of its input",
            help=f"it got a `{type(module).__name__}`",
        )
    path = Path(out or Path(tempfile.mkdtemp(dir=_scratch().name), f"{type(module).__name__}.yaml"))
    import_module(module, shapes, path, MODELINE)
    return load(path)


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    atexit.register((folder := tempfile.TemporaryDirectory(prefix="nnspec-")).cleanup)
    return folder


def sweep(
    spec: Origin | Spec,
    overrides: Overrides | None = None,
    *,
    jobs: int = 1,
    storage: str | None = None,
    data: Any = None,
    out: AnyPath | None = None,
    watch: Watcher | None = None,
) -> Swept:
    """Search the spec's `sweep.space`, or go on with a sweep that was stopped. `storage` is an Optuna URL."""
    loaded = _checked(spec, overrides, data)
    if loaded.sweep is None:
        help = "add `sweep: {space: {train.optimizer.lr: {min: 1e-4, max: 1e-1, log: true}}}`, say"
        raise Refusal("missing-key", "the spec has no `sweep`", at=loaded.where("sweep"), help=help)
    require_extra("sweep", "optuna")
    from nnspec.experiments import sweeping

    return sweeping.sweep(loaded, data, _path(out), max(1, jobs), storage, watch or _ignore)


def cross_validate(
    spec: Origin | Spec,
    overrides: Overrides | None = None,
    *,
    folds: int = 5,
    data: Any = None,
    out: AnyPath | None = None,
    watch: Watcher | None = None,
) -> Repeated:
    """A run for each fold, their means, and `predictions.csv` with each row's answer from the run that held it out."""
    loaded = _checked(_checked(spec, overrides, data), {"data.split.fold": [1, folds]}, data)
    from nnspec.experiments.repeating import cross_validated

    return cross_validated(loaded, data, folds, _path(out), watch or _ignore)


def run_seeds(
    spec: Origin | Spec,
    overrides: Overrides | None = None,
    *,
    seeds: int = 5,
    data: Any = None,
    out: AnyPath | None = None,
    watch: Watcher | None = None,
) -> Repeated:
    """A run from each of that many seeds, counting up from the spec's, and their means."""
    loaded = _checked(spec, overrides, data)
    from nnspec.experiments.repeating import seeded_runs

    return seeded_runs(loaded, data, max(1, seeds), _path(out), watch or _ignore)


def find_lr(
    spec: Origin | Spec, overrides: Overrides | None = None, *, data: Any = None, watch: Watcher | None = None
) -> RangeTest:
    """The loss as the learning rate climbs, and a suggestion."""
    loaded = _checked(spec, overrides, data)
    from nnspec.experiments.rates import range_test

    return range_test(loaded, data, watch or _ignore)
