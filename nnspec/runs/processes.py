"""Starting the processes of a run, or joining those that `torchrun` started.

The first process writes the run. It sends the others all they need, so they never read its folder.
"""

import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
import torch.distributed as distributed
from torch import Tensor

from nnspec.catalog import plugins
from nnspec.diagnostics import Refusal, RunError
from nnspec.training.decisions import Decisions
from nnspec.training.progress import Progress
from nnspec.training.world import World, connected


class Briefing(NamedTuple):
    spec: str
    preprocessing: str
    fingerprint: str
    decisions: Decisions
    tensors: dict[str, Tensor]
    progress: Progress


def launched_world() -> World | None:
    """This process's place, if `torchrun` started it with others."""
    if not {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys() or int(os.environ["WORLD_SIZE"]) < 2:
        return None
    return World(*(int(os.environ.get(name, 0)) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK")))


def world_size(devices: int) -> int:
    world = launched_world()
    if world and devices not in (1, world.size):
        message = f"torchrun started {world.size} processes, not {devices}"
        raise Refusal("conflict", message, at="train.devices", help="leave `--devices` out")
    return world.size if world else devices


@contextmanager
def joined(world: World, meeting: Path | None) -> Iterator[None]:
    """`meeting` is a folder where the processes of one machine find each other."""
    backend = (
        "cpu:gloo,cuda:nccl" if torch.cuda.is_available() and distributed.is_nccl_available() else "gloo"
    )
    with ExitStack() as stack:
        if meeting and sys.platform == "linux" and "GLOO_SOCKET_IFNAME" not in os.environ:
            os.environ["GLOO_SOCKET_IFNAME"] = "lo"  # nothing outside this machine has to reach them
            stack.callback(os.environ.pop, "GLOO_SOCKET_IFNAME")
        method = (meeting / "store").as_uri() if meeting else "env://"
        with connected():
            distributed.init_process_group(backend, method, rank=world.rank, world_size=world.size)
    try:
        yield
    finally:
        distributed.destroy_process_group()


@contextmanager
def leading(world: World, device: torch.device, briefing: Callable[[], Briefing]) -> Iterator[None]:
    with ExitStack() as stack:
        if world.size > 1:
            meeting = None if launched_world() else stack.enter_context(_followers(world.size))
            stack.enter_context(joined(world, meeting))
            world.from_first(briefing())
            if failure := next(filter(None, world.gathered("")), None):
                raise RunError(f"another process could not start: {failure}")
            if device.type == "cuda":
                stack.enter_context(torch.cuda.device(device))
        yield


@contextmanager
def _followers(size: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="nnspec-") as meeting:
        command = [sys.executable, "-P", "-m", "nnspec.runs.following", meeting, str(size), str(os.getpid())]
        children = [
            subprocess.Popen([*command, str(rank), *plugins.loaded_files], stdout=2)
            for rank in range(1, size)
        ]
        try:
            # The meeting would wait half an hour for a process that died on its way there.
            while len(list(Path(meeting).glob("ready-*"))) < len(children):
                if any(child.poll() is not None for child in children):
                    raise RunError("another process of this run stopped as it started")
                time.sleep(0.01)
            yield Path(meeting)
        finally:
            for child in children:
                child.kill()  # they hold nothing that has to be saved
                child.wait()


def outlive_no_one(parent: int) -> None:
    def wait() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
