"""The processes that train one model together. A world of one costs nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor

from nnspec.diagnostics import RunError


@dataclass(frozen=True)
class World:
    rank: int = 0
    size: int = 1
    local_rank: int = 0

    def device(self, name: str) -> torch.device:
        device = torch.device(name)
        return (
            torch.device("cuda", (device.index or 0) + self.local_rank) if device.type == "cuda" else device
        )

    def share(self, start: int, end: int) -> tuple[int, int]:
        """This process's stretch of the rows. It can be empty."""
        count = end - start
        return start + count * self.rank // self.size, start + count * (self.rank + 1) // self.size

    def summed(self, gradients: list[Tensor]) -> list[Tensor]:
        """Over all processes, in one exchange."""
        flat = torch.cat([each.reshape(-1) for each in gradients])
        with connected():
            distributed.all_reduce(flat)
        return [
            part.view(each.shape)
            for part, each in zip(flat.split([each.numel() for each in gradients]), gradients, strict=True)
        ]

    def largest(self, values: list[int]) -> list[int]:
        if self.size == 1:
            return values
        tensor = torch.tensor(values)
        with connected():
            distributed.all_reduce(tensor, distributed.ReduceOp.MAX)
        return tensor.tolist()

    def gathered[T](self, value: T) -> list[T]:
        if self.size == 1:
            return [value]
        values: list[Any] = [None] * self.size
        with connected():
            distributed.all_gather_object(values, value)
        return values

    def from_first[T](self, value: T) -> T:
        box = [value]
        if self.size > 1:
            with connected():
                distributed.broadcast_object_list(box)
        return box[0]


@contextmanager
def connected() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).partition("\n")[0].rpartition("] ")[2][:120]
        raise RunError(f"another process of this run has stopped ({cause})") from None
