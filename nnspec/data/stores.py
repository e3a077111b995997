"""Where encoded rows wait: a tensor in memory, a mapped file, or a user's `Dataset`."""

import math
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from nnspec.diagnostics import Refusal

PIECE_BYTES = 2**22


class Store(Protocol):
    """The part of `torch.Tensor` that reading rows takes."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> torch.dtype: ...
    def index_select(self, dim: int, index: torch.Tensor) -> torch.Tensor: ...


def as_tensor(array: np.ndarray[Any, Any]) -> torch.Tensor:
    """Without a copy, where torch can work on the array as it is."""
    dtype = array.dtype.newbyteorder("=")
    if dtype.kind == "u" and dtype.itemsize > 1:
        dtype = np.dtype(np.int32 if dtype.itemsize == 2 else np.int64)
    return torch.from_numpy(np.require(array, np.float64 if dtype.itemsize > 8 else dtype, ["C", "W"]))


class Mapped:
    """An `.npy` file, read a few rows at a time so that the process's memory stays flat."""

    def __init__(self, path: Path) -> None:
        self.array = open_npy(path)
        self.shape = self.array.shape
        self.dtype = as_tensor(np.empty(0, self.array.dtype)).dtype

    def index_select(self, dim: int, index: torch.Tensor) -> torch.Tensor:
        rows = index.cpu().numpy()
        order = np.argsort(rows)
        result = np.empty((len(rows), *self.shape[1:]), self.array.dtype)
        # Touched pages count as this process's own until they are handed back to the page cache.
        stretches = rows[order] // max(1, 4 * PIECE_BYTES // max(1, self.array.strides[0]))
        for group in np.split(order, np.flatnonzero(np.diff(stretches)) + 1):
            result[group] = self.array[rows[group]]
            if hasattr(mmap, "MADV_DONTNEED"):
                self.array.base.madvise(mmap.MADV_DONTNEED)
        return as_tensor(result)


def open_npy(path: Path) -> Any:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError, EOFError) as error:
        help = "save plain numbers with `numpy.save`; pickled objects are never read"
        raise Refusal("unreadable-file", f"cannot read `{path}`: {error}", help=help) from None


def fits_in_memory(size: int) -> bool:
    """A quarter of the memory is the most that data takes."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 2**33
    return size <= total // 4


def pieces(store: Store, index: torch.Tensor | None = None) -> Iterator[torch.Tensor]:
    """The rows at `index`, or all of them, a few megabytes at a time."""
    index = torch.arange(store.shape[0]) if index is None else index
    for rows in index.split(max(1, PIECE_BYTES // (4 * max(1, math.prod(store.shape[1:]))))):
        yield store.index_select(0, rows)


class DatasetReader:
    """Collates a `Dataset`'s items. They are fetched anew for each batch, so its own augmentation stays random."""

    def __init__(self, dataset: Any) -> None:
        self.dataset = dataset
        self.last: tuple[torch.Tensor, dict[str, Any]] | None = None

    def fields(self, index: torch.Tensor) -> dict[str, Any]:
        if self.last is None or self.last[0] is not index:
            try:
                batch = torch.utils.data.default_collate([self.dataset[row] for row in index.tolist()])
            except (TypeError, RuntimeError) as error:
                help = "each item must be `(x, y)` or a dict, with arrays or tensors of one size"
                raise Refusal(
                    "invalid-data", f"the items of the `Dataset` make no batch: {error}", help=help
                ) from error
            self.last = index, named_fields(batch)
        return self.last[1]


class DatasetField:
    def __init__(self, reader: DatasetReader, name: str) -> None:
        self.reader, self.name = reader, name
        first = self.index_select(0, torch.zeros(1, dtype=torch.int64))
        self.shape, self.dtype = (len(reader.dataset), *first.shape[1:]), first.dtype

    def index_select(self, dim: int, index: torch.Tensor) -> torch.Tensor:
        return self.reader.fields(index)[self.name]


def named_fields(data: Any) -> dict[str, Any]:
    """`x`, `(x, y)` or a dict, as a dict. In a pair, `x` can be a dict of several inputs."""
    if isinstance(data, dict):
        return data
    if not isinstance(data, tuple | list):
        return {"x": data}
    if len(data) not in (1, 2):
        raise Refusal(
            "invalid-data", f"expected `(x, y)`, not {len(data)} parts", help="name several inputs in a dict"
        )
    return named_fields(data[0] if isinstance(data[0], dict) else {"x": data[0]}) | dict(
        zip("y", data[1:], strict=False)
    )
