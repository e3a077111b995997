"""Every `auto`. Each follows a rule on the spec, the data and the hardware, never a timing."""

import math
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from nnspec.catalog.layers.convolutions import Conv2d
from nnspec.catalog.layers.norms import BatchNorm
from nnspec.catalog.layers.pretrained import Opaque
from nnspec.catalog.plugins import Plugin
from nnspec.catalog.sections import DEVICE, Train
from nnspec.diagnostics import Refusal, plural
from nnspec.graph.graph import Graph
from nnspec.model import kernels
from nnspec.training.optimizers import FUSED

_ONE_THREAD_BELOW = 1_500_000  # mult-adds in a batch; a second thread would mostly wait
_CHUNK_VALUES = 2**20  # inputs and outputs of a chunk stay in the processor's cache
_CHUNK_WORK = 4_000_000_000  # mult-adds; progress, Ctrl-C and checkpoints wait for a chunk's end
_REPLAYED_VALUES = (
    2**19
)  # of parameters and activations; a replay on a CPU frees none, and they must stay in its cache
_LEAST_REPLAYED = 200  # updates, to repay the recording
_ACCELERATOR_ROOM = 64  # times as much; the host waits for the device once in a chunk


@dataclass(frozen=True)
class Decisions:
    device: str
    processes: int
    threads: int
    compile: bool
    replay: bool  # of recorded kernels, without the compiler
    channels_last: bool
    chunk_steps: int  # updates whose rows are gathered, augmented and scored together
    least_rows: int  # a last batch with fewer joins the one before it
    evaluation_rows: int
    kernels: list[str]  # of `nnspec.model.kernels`
    obstacle: str  # why only the model can be compiled, and not the whole step
    call_steps: int  # updates in one call of the compiled step


def decide(train: Train, graph: Graph, rows: int, processes: int, runs: int = 1) -> Decisions:
    """`rows` is the size of the training part, and `runs` the number that would share a compiled step."""
    device = find_device(train.device, train.devices)
    vertices = graph.vertices.values()
    # Only torch knows the work in a backbone or a plugin, so it is guessed from their size.
    work = max(
        1,
        sum(
            100 * each.parameter_count if isinstance(each.layer, Opaque) else each.mult_adds
            for each in vertices
        ),
    )
    ends = [x for x in (*graph.inputs.values(), *map(graph.tensor, graph.outputs)) if x]
    update = train.batch_size * train.accumulate
    room = 1 if device == "cpu" else _ACCELERATOR_ROOM
    values = update * sum(math.prod(x.shape) for x in ends)
    chunk = max(1, min(room * _CHUNK_VALUES // values, room * _CHUNK_WORK // (update * work), room * 256))
    is_tiny = work * train.batch_size < _ONE_THREAD_BELOW
    obstacle = _obstacle(train, graph, device, processes)
    held = (
        update * sum(math.prod(each.output.shape) for each in vertices if each.output) + graph.parameter_count
    )
    can_replay = (
        not _obstacle(train, graph, device, processes, is_traced=device == "cpu")
        and (device != "cpu" or (held <= _REPLAYED_VALUES and not graph.has_opaque))
        and rows * train.epochs // update >= _LEAST_REPLAYED
    )
    compile = train.compile is True or (
        train.compile == "auto"
        and device == "cpu"
        and not obstacle
        and _repays(graph, work * update, runs * rows * train.epochs // update, can_replay)
        and has_compiler()
    )
    is_whole = compile and not obstacle
    replay = can_replay and train.compile == "auto" and not compile
    is_short = (is_whole or replay) and len(vertices) * train.accumulate <= 12
    call_steps = min(chunk, 8 if device != "cpu" else 4 if is_tiny else 1) if is_short else 1
    widest = max(math.prod(x.shape) for x in (*ends, *(each.output for each in vertices)) if x)
    has_batch_norm = graph.has_opaque or any(isinstance(each.layer, BatchNorm) for each in vertices)
    _require_statistics(graph, min(train.batch_size, rows) // processes)
    if train.compile is True and device == "cpu" and not has_compiler():
        help = "install g++ or clang, or set `compile: false`"
        raise Refusal(
            "missing-package",
            "`compile: true` needs a C++ compiler, and there is none",
            at="train.compile",
            help=help,
        )
    return Decisions(
        device=device,
        processes=processes,
        threads=1 if is_tiny else max(1, torch.get_num_threads() // train.devices),
        compile=compile,
        replay=replay,
        channels_last=any(isinstance(each.layer, Conv2d | Opaque) for each in vertices)
        and not any(isinstance(each.layer, Plugin) for each in vertices),
        chunk_steps=chunk // call_steps * call_steps,
        least_rows=2 * processes if has_batch_norm else 1,
        evaluation_rows=train.batch_size
        if graph.has_opaque
        else max(train.batch_size, min(4096, room * _CHUNK_VALUES // widest)),
        kernels=_kernels(graph, train, is_whole) if device == "cpu" and train.precision == "fp32" else [],
        obstacle=obstacle if compile else "",
        call_steps=call_steps,
    )


def _kernels(graph: Graph, train: Train, is_compiled: bool) -> list[str]:
    """Standing in for a function slows every other call a little, so it must have work to do."""
    vertices = [each for each in graph.vertices.values() if not isinstance(each.layer, Conv2d)]
    has_products = graph.has_backbone or any(
        each.mult_adds * train.batch_size >= kernels.LEAST_PRODUCT for each in vertices
    )
    convolutions = [each for each in graph.vertices.values() if isinstance(each.layer, Conv2d)]
    has_images = graph.has_backbone or any(
        each.mult_adds * train.batch_size >= kernels.LEAST_PRODUCT for each in convolutions
    )
    has_dropout = graph.has_backbone or any(
        (each.layer.kind == "dropout" or getattr(each.layer, "dropout", 0))
        and math.prod(each.output.shape) * train.batch_size >= kernels.LEAST_DROPPED
        for each in vertices
        if each.output
    )
    return [
        *(["onednn_products"] if has_products and kernels.prefers_onednn() else []),
        *(["bias_gradients"] if has_images else []),
        # With wider vectors, oneDNN's direct convolution is too fast for the tiles to gain.
        *(["tiles"] if has_images and torch.backends.cpu.get_cpu_capability() == "AVX2" else []),
        *(["fusible", "winograd"] if has_images and is_compiled else []),
        *(["attention"] if is_compiled else ["dropout"] if has_dropout else []),
    ]


def _obstacle(train: Train, graph: Graph, device: str, processes: int, is_traced: bool = True) -> str:
    """What keeps an update from being one fixed graph, if anything."""
    for vertex in graph.vertices.values():
        if isinstance(vertex.layer, Plugin):
            return f"`{vertex.name}` is a plugin"
        if vertex.layer.kind in ("rnn", "gru", "lstm") and (is_traced or vertex.inputs[0].mask):
            return f"`{vertex.name}` is recurrent"
        if isinstance(vertex.layer, BatchNorm) and vertex.layer.momentum is None:
            return f"`{vertex.name}` has no `momentum`"
    if not isinstance(train.optimizer, FUSED):
        return f"the optimiser is `{train.optimizer.kind}`"
    if train.precision == "fp16":
        return "fp16 skips updates that overflow"
    return "processes exchange gradients" if processes > 1 else "the device is MPS" if device == "mps" else ""


def _repays(graph: Graph, work: int, steps: int, can_replay: bool) -> bool:
    """Whether compiling saves twice the seconds that it takes, by rough figures for a few cores."""
    layers = len(graph.vertices) + 200 * graph.has_backbone
    saved = steps * ((5e-6 if can_replay else 25e-6) * (layers + 4) + 5e-12 * work)
    return saved > 2 * (15 + 4 * layers)


def has_compiler() -> bool:
    return any(map(shutil.which, [os.environ["CXX"]] if os.environ.get("CXX") else ["g++", "clang++", "cl"]))


def _require_statistics(graph: Graph, rows: int) -> None:
    for vertex in graph.vertices.values():
        if isinstance(vertex.layer, BatchNorm) and graph.vertices[vertex.owner].frozen is not True:
            x = vertex.inputs[0]
            if rows * math.prod(x.shape) // x.channels < 2:
                message = f"`{vertex.name}` needs at least two rows in each process's batch"
                raise Refusal(
                    "conflict", message, at="train.batch_size", help="raise `batch_size`, or use `layer_norm`"
                )


def find_device(wanted: str, count: int = 1) -> str:
    """`count` is the number of processes on this machine."""
    if not re.fullmatch(DEVICE, wanted):
        raise Refusal(
            "invalid-value",
            f"there is no device `{wanted}`",
            help="choose from auto, cpu, cuda, cuda:N or mps",
        )
    gpus = torch.cuda.device_count() if wanted != "cpu" and torch.cuda.is_available() else 0
    has_mps = torch.backends.mps.is_available()
    device = wanted if wanted != "auto" else "cuda" if gpus else "mps" if has_mps and count == 1 else "cpu"
    kind, _, index = device.partition(":")
    if (kind == "cuda" and int(index or 0) + count > gpus) or (kind == "mps" and (count > 1 or not has_mps)):
        found = f"{plural(gpus, 'CUDA device')} and {'an' if has_mps else 'no'} MPS device"
        message = (
            f"{f'{count} processes on ' if count > 1 else ''}`{device}` cannot be had: "
            f"torch {torch.__version__} sees {found}"
        )
        help = "pass `--device cpu` or fewer `--devices`, or install a build of torch for your GPU"
        raise Refusal("unavailable-device", message, at="train.device", help=help)
    return device


@contextmanager
def borrowed(device: torch.device, threads: int) -> Iterator[None]:
    """Sets what is global in torch, and puts back the caller's own."""
    before = torch.get_num_threads()
    accelerators = [] if device.type == "cpu" else [device.index or 0]
    with torch.random.fork_rng(accelerators, device_type="cuda" if device.type == "cpu" else device.type):
        torch.set_num_threads(threads)
        try:
            yield
        finally:
            torch.set_num_threads(before)


def seed_generators(device: torch.device, seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index or 0].manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)
