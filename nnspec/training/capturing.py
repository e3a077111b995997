"""CUDA graphs: the kernels of whole updates are recorded once, and then launched with one call."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Runner = Callable[[list[Tensor]], Sequence[Tensor]]


def captured(function: Callable[..., Sequence[Tensor]], arguments: list[Tensor], fixed: int) -> Runner:
    """The first `fixed` arguments are the same tensors in every call. `function` is run on the way."""
    slots = [each.clone() for each in arguments[fixed:]]
    given = [*arguments[:fixed], *slots]
    with torch.cuda.device(slots[0].device):
        graph, stream, mode = torch.cuda.CUDAGraph(), torch.cuda.Stream(), torch.cuda.get_sync_debug_mode()
        stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(stream):
                function(*given)  # libraries choose their kernels and workspaces
                # A capture that fails leaves the generator unusable, so what would fail it is found first.
                torch.cuda.set_sync_debug_mode("error")
                function(*given)
        finally:
            torch.cuda.set_sync_debug_mode(mode)
            stream.synchronize()
        with torch.cuda.graph(graph, stream=stream):
            outputs = function(*given)

    def run(arguments: list[Tensor]) -> list[Tensor]:
        for slot, value in zip(slots, arguments[fixed:], strict=True):
            slot.copy_(value)
        graph.replay()
        return [each.clone() for each in outputs]  # the next replay writes over them

    return run
