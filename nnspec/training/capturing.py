"""Replaying whole updates: their kernels are recorded once, on tensors that stay in place."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from nnspec.training.recording import recorded

Runner = Callable[[list[Tensor]], Sequence[Tensor]]
Function = Callable[..., Sequence[Tensor]]


def captured(function: Function, arguments: list[Tensor], fixed: int) -> Runner:
    """The first `fixed` arguments are the same tensors in every call. `function` is run on the way."""
    slots = [each.clone() for each in arguments[fixed:]]
    replay, outputs = (_cuda_graph if slots[0].is_cuda else recorded)(function, [*arguments[:fixed], *slots])

    def run(arguments: list[Tensor]) -> list[Tensor]:
        for slot, value in zip(slots, arguments[fixed:], strict=True):
            slot.copy_(value)
        replay()
        return [each.clone() for each in outputs]  # the next replay writes over them

    if not slots[0].is_cuda:
        _require_same(function, run, arguments[:fixed], [each.flip(0) for each in slots])
    return run


def _require_same(function: Function, run: Runner, state: list[Tensor], rows: list[Tensor]) -> None:
    """On other rows than were recorded, so that nothing that the recording missed can pass for a constant."""
    before, found = [each.detach().clone() for each in state], []
    for each in (lambda given: function(*given), run):
        for value, old in zip(state, before, strict=True):
            value.detach().copy_(old)
        with torch.random.fork_rng(devices=[]):
            found.append([value.detach().nan_to_num() for value in (*each([*state, *rows]), *state)])
    if not all(map(torch.equal, *found, strict=True)):
        raise RuntimeError("a replay differs from the step")


def _cuda_graph(function: Function, given: list[Tensor]) -> tuple[Callable[[], None], Sequence[Tensor]]:
    with torch.cuda.device(given[-1].device):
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
            return graph.replay, function(*given)
