"""Everything that was fitted on the training rows. It is the one path from rows to tensors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

from nnspec.catalog.sections import Data
from nnspec.catalog.signature import Signature, Target
from nnspec.catalog.tensor import Tensor
from nnspec.data.columns import Category, Corpus, Sentence, Vector
from nnspec.data.dense import Dense, Ids
from nnspec.data.images import Progress
from nnspec.data.rows import Array, Rows, TableLayout
from nnspec.data.stored import Stored
from nnspec.data.stores import Store
from nnspec.data.targets import Amounts, Classes, Echo, has_target

InputCodec = Annotated[Dense | Ids | Vector | Category | Sentence | Corpus, Field(discriminator="kind")]
TargetCodec = Annotated[Classes | Amounts | Echo, Field(discriminator="kind")]


@dataclass(frozen=True)
class Part:
    """Encoded rows. The parts of one file share their stores."""

    inputs: tuple[Store, ...]
    targets: tuple[Store | None, ...]  # None where it is made from the input
    index: torch.Tensor  # this part's rows in the stores
    ids: Sequence[Any]  # of all rows in the stores: a number, or a file; a window has its last row's

    def __len__(self) -> int:
        return len(self.index)


class Windows(Stored):
    length: int
    horizon: int  # 0 for text, where each position has a target
    time: str | None = None  # the column that the rows are sorted by


class Preprocessing(Stored):
    inputs: dict[str, InputCodec]
    targets: dict[str, TargetCodec]
    windows: Windows | None = None
    table: TableLayout | None = None

    def signature(self, data: Data, held_out: frozenset[str] | None = None) -> Signature:
        inputs = {name: self._windowed(codec.tensor(data)) for name, codec in self.inputs.items()}
        first = next(iter(inputs.values()))
        images = frozenset(
            name for name, codec in self.inputs.items() if isinstance(codec, Dense) and codec.is_image
        )
        targets = {name: self._target(codec, first) for name, codec in self.targets.items()}
        return Signature(dict(inputs), targets, images, held_out)

    def _windowed(self, x: Tensor) -> Tensor:
        if self.windows is None:
            return x
        length = self.windows.length
        return (
            Tensor((length, *x.shape), axis=1)
            if x.tokens is None
            else Tensor.ids([length], x.tokens, "", padded=False)
        )

    def _target(self, codec: TargetCodec, x: Tensor) -> Target:
        if isinstance(codec, Echo) and x.tokens is not None:
            return Target(codec.task, (*x.shape, x.tokens), x.tokens)
        if isinstance(codec, Echo):
            source = next(iter(self.inputs.values()))
            is_scaled = isinstance(source, Vector) or (
                isinstance(source, Dense) and not source.is_image and bool(source.mean)
            )
            return Target(codec.task, x.shape, math.prod(x.shape), is_scaled and any(source.mean))  # type: ignore[union-attr]
        target = codec.target()
        if self.windows:
            width = target.width * self.windows.horizon
            return replace(target, shape=(width,), width=width)
        return target

    def units(self, name: str) -> tuple[torch.Tensor, torch.Tensor] | None:
        """The mean and the deviation of each of a target's values, if they are scaled."""
        codec: Any = self.targets[name]
        if isinstance(codec, Echo):
            codec = next(iter(self.inputs.values()))
        if not getattr(codec, "mean", None) or getattr(codec, "is_image", False):
            return None
        pair = [torch.tensor(values, dtype=torch.float64) for values in (codec.mean, codec.std)]
        if isinstance(codec, Dense):
            pair = [codec.along_axis(each.tolist(), each).expand(codec.shape).flatten() for each in pair]
        elif self.windows:
            pair = [each.repeat(self.windows.horizon) for each in pair]
        return pair[0], pair[1]

    def labelled(self, rows: Rows) -> Array:
        """The rows that have all their targets."""
        present = np.ones(rows.count, bool)
        for codec in self.targets.values():
            if not isinstance(codec, Echo):
                present &= has_target(rows, codec.columns, codec.target().task or "regression")
        return np.flatnonzero(present)

    def encode_inputs(self, rows: Rows, data: Data, progress: Progress | None) -> tuple[Store, ...]:
        return tuple(codec.encode(rows, data, progress) for codec in self.inputs.values())

    def parts(self, rows: Rows, inputs: tuple[Store, ...], chosen: dict[str, Array]) -> dict[str, Part]:
        """The parts with the `chosen` rows. With windows, those are the rows that targets may come from."""
        used = np.concatenate(list(chosen.values()))
        targets = tuple(
            None if isinstance(codec, Echo) else codec.encode(rows, used) for codec in self.targets.values()
        )
        if self.windows is None:
            return {
                name: Part(inputs, targets, torch.from_numpy(each), rows.ids) for name, each in chosen.items()
            }
        return {name: self._cut(rows, inputs, targets[0], each) for name, each in chosen.items()}

    def windows_of(self, store: Store) -> torch.Tensor:
        """A view whose row `i` is the window that starts at row `i`."""
        assert self.windows and isinstance(store, torch.Tensor)
        return _unfolded(store, self.windows.length)

    def _cut(self, rows: Rows, inputs: tuple[Store, ...], target: torch.Tensor | None, chosen: Array) -> Part:
        assert self.windows and isinstance(inputs[0], torch.Tensor)
        length, horizon = self.windows.length, self.windows.horizon
        x = self.windows_of(inputs[0])
        if target is None:  # text: windows side by side, wholly inside the part
            starts = torch.from_numpy(chosen[:-length:length].copy())
            return Part((x,), (_unfolded(inputs[0][1:], length),), starts, rows.ids)
        allowed = torch.zeros(rows.count, dtype=torch.bool).index_fill_(0, torch.from_numpy(chosen), True)
        starts = _unfolded(allowed[length:], horizon).all(1).nonzero()[:, 0]
        return Part((x,), (_unfolded(target[length:], horizon),), starts, rows.ids[length - 1 :])


def _unfolded(values: torch.Tensor, length: int) -> torch.Tensor:
    if len(values) < length:
        return values.new_empty(0, length, *values.shape[1:])
    return values.unfold(0, length, 1).movedim(-1, 1)
