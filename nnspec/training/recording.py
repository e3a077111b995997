"""A CUDA graph's idea, on a CPU: an update's kernels are recorded once, with their tensors, and called in a row.

A replay runs no module, no autograd and no view, which are most of a small model's step. It needs no compiler.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_UNFIXED = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
# With pointwise kernels, these are trusted to write into a given tensor. Others, such as `mse_loss`, resize it.
_WRITING = {
    "addmm",
    "bmm",
    "mm",
    "sum",
    "cat",
    "stack",
    "nll_loss_forward",
    "nll_loss_backward",
    "_log_softmax",
    "_log_softmax_backward_data",
    "threshold_backward",
}


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Callable[[], Any]] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else torch would import it

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _UNFIXED.intersection(func.tags):
            raise RuntimeError(f"`{func}` depends on values")
        # Aliases keep the memory and the present shapes, whatever becomes of the tensors themselves.
        given, named = tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}))
        result = func(*args, **kwargs or {})
        outputs = [each.detach() if isinstance(each, Tensor) else None for each in tree_leaves(result)]
        old = {
            each.untyped_storage().data_ptr()
            for each in tree_leaves((given, named))
            if isinstance(each, Tensor)
        }
        is_new = [each is not None and each.untyped_storage().data_ptr() not in old for each in outputs]
        if torch.Tag.inplace_view in func.tags or "empty" in func.__name__:
            return result
        if not any(is_new):
            self.calls += [partial(func._op, *given, **named)] if func._schema.is_mutable else []
        elif all(is_new) and (into := _into(func)) and len(into[1]) == len(outputs):
            self.calls.append(partial(into[0], *given, **named, **dict(zip(into[1], outputs, strict=True))))
        else:
            self.calls.append(partial(_copying, partial(func._op, *given, **named), outputs))
        return result


@cache
def _into(func: Any) -> tuple[Callable[..., Any], list[str]] | None:
    """The same kernel, writing into tensors that it is given; and their names."""
    if torch.Tag.pointwise not in func.tags and func.overloadpacket.__name__ not in _WRITING:
        return None
    own = [(each.name, str(each.type)) for each in func._schema.arguments]
    for name in func.overloadpacket.overloads():
        other = getattr(func.overloadpacket, name)
        outs = [each.name for each in other._schema.arguments if each.is_out]
        if outs and own == [
            (each.name, str(each.type)) for each in other._schema.arguments if not each.is_out
        ]:
            return other._op, outs
    return None


def _copying(call: Callable[[], Any], outputs: list[Tensor | None]) -> None:
    found = call()
    for output, value in zip(outputs, found if isinstance(found, tuple | list) else [found], strict=True):
        if output is not None:
            output.copy_(value)


def recorded(
    function: Callable[..., Sequence[Tensor]], given: list[Tensor]
) -> tuple[Callable[[], None], Sequence[Tensor]]:
    """What runs it again on whatever `given` then holds, and the tensors that its results go into."""
    with _Recorder() as recorder:
        outputs = function(*given)

    def replay() -> None:
        with torch._C._AutoDispatchBelowADInplaceOrView():
            for call in recorder.calls:
                call()

    return replay, outputs
