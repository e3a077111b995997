"""Compiling whole updates: forward, backward, the optimiser and the average, as one graph.

On a CPU the result is a shared library. It is cached, and loading it imports none of torch's compiler.
On CUDA the kernels are replayed as a CUDA graph. Without the compiler, torch's own kernels are replayed.
"""

import hashlib
import logging
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from platformdirs import user_cache_path
from torch import Tensor, fx

from nnspec.data.batches import Batch
from nnspec.graph.graph import Graph
from nnspec.model.kernels import with_kernels
from nnspec.training.capturing import Runner, captured
from nnspec.training.decisions import Decisions
from nnspec.training.events import Noted, Watcher
from nnspec.training.step import Step
from nnspec.training.updates import Outcome, Updates

_CACHED = 64  # libraries; the one that was used longest ago goes first
_LIBRARY = "step.so"
_OPTIONS: dict[str, Any] = {
    "layout_optimization": False,  # images are channels-last already
    "pattern_matcher": False,  # its fusions for oneDNN take only constant weights
    "cpp.enable_floating_point_contract_flag": "fast",
}


class Untraceable(Exception):
    """The update is not a fixed graph. The message says why."""


def compiled(
    updates: Updates, view: fx.GraphModule, graph: Graph, decisions: Decisions, watch: Watcher
) -> Callable[..., Outcome]:
    """What stands in for `updates`."""
    whole = None if decisions.obstacle else _Compiled(updates, view, graph, decisions, watch)

    def fall_back(cause: str) -> None:
        if not decisions.compile:
            watch(Noted(f"training without replaying the step: {cause}"))
            return
        watch(Noted(f"compiling only the model, not the whole step: {cause}"))
        with quietly():
            updates.step.forward = torch._dynamo.config.patch(suppress_errors=True)(torch.compile(view))

    def run(*arguments: Any) -> Outcome:
        nonlocal whole
        if whole:
            try:
                return whole(*arguments)
            except Untraceable as error:  # it is raised before any update
                fall_back(str(error))
                whole = None
        with quietly() if decisions.compile else nullcontext():
            return updates(*arguments)

    if decisions.obstacle:
        fall_back(decisions.obstacle)
    return run


class _Compiled:
    """Batches that do not fill a call, at an epoch's end, are left to the eager updates."""

    def __init__(
        self, updates: Updates, view: fx.GraphModule, graph: Graph, decisions: Decisions, watch: Watcher
    ) -> None:
        self.updates, self.watch, self.count = updates, watch, decisions.call_steps
        self.uses_compiler, self.channels_last = decisions.compile, decisions.channels_last
        self.traced = Updates(copy(updates.step), updates.average)
        self.traced.step.forward = with_kernels(view, decisions.kernels)
        step, average = updates.step, updates.average
        self.batch_size, self.batches = step.train.batch_size, self.count * step.train.accumulate
        state = [
            *view.parameters(),
            *view.buffers(),
            *(each for group in step.groups for each in group.state().values()),
            *(average.live + average.values if average else ()),
            *(each.weights for each in step.objectives if each.weights is not None),
        ]
        self.state = list({id(each): each for each in state}.values())  # all but the rows and the rates
        self.description = _description(step, view, graph, decisions) if decisions.compile else ""
        self.runner: Runner | None = None

    def __call__(self, rows: Batch, edges: Sequence[int], rates: Sequence[Sequence[float]]) -> Outcome:
        whole = len(edges) - 1 - (edges[-1] - edges[-2] != self.batch_size)
        calls, size = whole // self.batches, self.batches * self.batch_size
        parts, heads = [], len(rows.targets)
        if calls:
            device = rows.inputs[0].device
            is_exact = (
                device.type == "cpu" and not self.uses_compiler
            )  # then rates are what plain steps would get
            table = torch.tensor(
                rates[: calls * self.count], dtype=torch.float64 if is_exact else None, device=device
            )
            pieces = [
                _dense(each[: calls * size], self.channels_last).split(size) for side in rows for each in side
            ]
            for given in zip(table.split(self.count), *pieces, strict=True):
                arguments = [*self.state, *given]
                self.runner = self.runner or self._runner(arguments, len(rows.inputs))
                found = self.runner(arguments)
                parts.append(Outcome(list(found[:heads]), list(found[heads:])))
        if (done := calls * size) < edges[-1]:
            rest = [edge - done for edge in edges[calls * self.batches :]]
            parts.append(self.updates(rows.cut(done, edges[-1]), rest, rates[calls * self.count :]))
        return Outcome.joined(parts)

    def _runner(self, arguments: list[Tensor], inputs: int) -> Runner:
        def updates(*tensors: Tensor) -> tuple[Tensor, ...]:
            rates, *rows = tensors[len(self.state) :]
            edges = range(0, len(rows[0]) + 1, self.batch_size)
            outcome = self.traced(
                Batch(tuple(rows[:inputs]), tuple(rows[inputs:])), edges, [each.unbind() for each in rates]
            )
            return *outcome.scores, *outcome.totals

        if arguments[0].is_cuda or not self.uses_compiler:
            if self.uses_compiler:
                self.watch(Noted("compiling the step"))
            with _trial(self.state):
                function = _fused(_traced(updates, arguments), arguments) if self.uses_compiler else updates
                return captured(function, arguments, len(self.state))
        path = user_cache_path("nnspec") / "steps" / _key(self.description, arguments)
        with suppress(OSError, RuntimeError):  # it is absent, or damaged
            os.utime(path)
            return _loaded(path)
        self.watch(Noted("compiling the step, once for this model and batch size"))
        with tempfile.TemporaryDirectory() as folder:
            with _trial(self.state):
                built = _built(_traced(updates, arguments), arguments, Path(folder))
                (runner := _loaded(built))(arguments)
            with suppress(OSError):  # without a cache, the next run compiles again
                _store(built, path)
            return runner


def _dense(x: Tensor, channels_last: bool) -> Tensor:
    """Compiled code trusts that every call has the first one's layout, and augmentation can vary it."""
    return x.contiguous(
        memory_format=torch.channels_last if channels_last and x.dim() == 4 else torch.contiguous_format
    )


def _description(step: Step, view: fx.GraphModule, graph: Graph, decisions: Decisions) -> str:
    """All that is baked into the code. Rates, the seed and the number of epochs are not."""
    return repr(
        (
            view.code,
            [(each.layer, each.frozen is True or sorted(each.frozen)) for each in graph.vertices.values()],
            [(replace(each.head, metrics=()), each.units) for each in step.objectives],
            [(group.settings.model_copy(update={"lr": 0}), group.places) for group in step.groups],
            step.train.model_dump(include={"accumulate", "precision", "regularize", "clip_grad_norm"}),
            (step.mix, decisions.kernels, bool(step.train.ema)),
            [getattr(sys.modules.get(name), "__version__", None) for name in ("timm", "torchvision")]
            if graph.has_backbone
            else None,
        )
    )


def _key(description: str, arguments: list[Tensor]) -> str:
    layouts = [(each.shape, each.stride(), each.dtype, each.requires_grad) for each in arguments]
    machine = torch.__version__, torch.get_num_threads(), sorted(torch.cpu.get_capabilities().items())
    digest = hashlib.sha256(repr((description, layouts, machine)).encode())
    for package in ("model", "training"):  # the version number does not change with every edit
        for source in sorted((Path(__file__).parents[1] / package).glob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()[:32]


@contextmanager
def quietly() -> Iterator[None]:
    """The compiler warns and logs about its own insides."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


@contextmanager
def _trial(state: list[Tensor]) -> Iterator[None]:
    """Real updates are made inside it, and then undone."""
    before = [each.detach().clone() for each in state]
    try:
        with quietly(), torch.random.fork_rng([state[0].device] if state[0].is_cuda else []):
            yield
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # the compiler raises whatever its parts do
        raise Untraceable(str(error).strip().partition("\n")[0][:200]) from error
    finally:
        for each, value in zip(state, before, strict=True):
            each.detach().copy_(value)


def _traced(function: Callable[..., Any], arguments: list[Tensor]) -> fx.GraphModule:
    from torch.fx.experimental.proxy_tensor import make_fx

    graph = make_fx(function)(*arguments)
    for node in graph.graph.nodes:
        node.meta.clear()  # each has a fake tensor of a mode of its own, which inductor refuses
    return graph


def _built(graph: fx.GraphModule, arguments: list[Tensor], folder: Path) -> Path:
    """A folder with the library, and the list of any operators that it calls through torch."""
    from torch._inductor import aot_compile

    options = _OPTIONS | {"aot_inductor.output_path": str(folder / _LIBRARY)}
    with torch.no_grad(), _onednn_products():
        aot_compile(graph, tuple(each.detach() for each in arguments), options=options)
    for calls in folder.glob("*.wrapper.json"):  # the runner looks for it under the library's name
        calls.rename((folder / _LIBRARY).with_suffix(".json"))
    return folder


def _onednn_products() -> AbstractContextManager[Any]:
    """Inductor's own lowering of oneDNN's product takes only constant weights."""
    from unittest.mock import patch

    from torch._inductor import ir, lowering, mkldnn_ir

    def lowered(*arguments: Any) -> Any:
        return ir.TensorBox.create(mkldnn_ir.LinearUnary.create(*arguments))

    available = torch.backends.mkldnn.is_available()
    return patch.dict(
        lowering.lowerings, {torch.ops.mkldnn._linear_pointwise.default: lowered} if available else {}
    )


def _store(built: Path, path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    partial = path.with_suffix(f".{os.getpid()}")
    shutil.copytree(built, partial, ignore=shutil.ignore_patterns("*.cpp", "*.o")).rename(path)
    for stale in sorted(path.parent.iterdir(), key=lambda each: -each.stat().st_mtime)[_CACHED:]:
        shutil.rmtree(stale)


def _loaded(folder: Path) -> Runner:
    # The public loader imports the compiler, which takes longer than a small run.
    return torch._C._aoti.AOTIModelContainerRunnerCpu(str(folder / _LIBRARY), 1).run


def _fused(graph: fx.GraphModule, arguments: list[Tensor]) -> Callable[..., Sequence[Tensor]]:
    """For CUDA. Inductor keeps a cache of its own."""
    from torch._inductor import compile

    with torch.no_grad():
        function: Any = compile(graph, [each.detach() for each in arguments])
    return torch.no_grad()(lambda *tensors: function(*(each.detach() for each in tensors)))
