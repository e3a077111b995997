"""Cutting a part into tensors that the model takes. Many batches are made at once, as whole tensors."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from nnspec.catalog.sections import Data
from nnspec.catalog.transforms import Mixing
from nnspec.data.augmentation import augmented, mixed
from nnspec.data.columns import Vector
from nnspec.data.dense import Dense
from nnspec.data.preprocessing import Part, Preprocessing
from nnspec.data.stores import Store
from nnspec.data.targets import Classes


class Batch(NamedTuple):
    inputs: tuple[Tensor, ...]
    targets: tuple[Tensor, ...]

    def cut(self, start: int, end: int) -> Batch:
        return Batch(tuple([x[start:end] for x in self.inputs]), tuple([y[start:end] for y in self.targets]))


@dataclass(frozen=True)
class Feeder:
    preprocessing: Preprocessing
    data: Data
    device: torch.device
    channels_last: bool = False

    def placed(self, parts: dict[str, Part]) -> dict[str, Part]:
        """The parts with their stores on the device, still compact, if those fit in a quarter of it."""
        stores = {
            id(each): each
            for part in parts.values()
            for each in (*part.inputs, *part.targets)
            if isinstance(each, Tensor)
        }
        if self.device.type != "cuda":
            return parts
        if (
            sum(each.nbytes for each in stores.values())
            > torch.cuda.get_device_properties(self.device).total_memory // 4
        ):
            return parts
        moved = {key: each.to(self.device) for key, each in stores.items()}
        return {
            name: replace(
                part,
                inputs=tuple(moved.get(id(x), x) for x in part.inputs),
                targets=tuple(moved.get(id(y), y) for y in part.targets),
            )
            for name, part in parts.items()
        }

    def batch(self, part: Part, rows: Tensor, random: np.random.Generator | None = None) -> Batch:
        """The `rows` of the part's stores. With `random`, they are augmented."""
        inputs, echo = [], None
        for codec, store in zip(self.preprocessing.inputs.values(), part.inputs, strict=True):
            x = original = self._take(store, rows)
            if isinstance(codec, Dense):
                original = codec.numbers(x, self.data)
                original = augmented(original, self.data.augment, random) if codec.is_image else original
                x = codec.normalized(original)
                original = original if codec.is_image else x
            elif not isinstance(codec, Vector):
                x = x.long()
            inputs.append(x)
            echo = original if echo is None else echo
        assert echo is not None
        targets = [echo if store is None else self._take(store, rows) for store in part.targets]
        targets = [y if y.is_floating_point() else y.long() for y in targets]
        mixings = [step for step in self.data.augment if isinstance(step, Mixing)]
        if mixings and random is not None:
            for index, target in enumerate(self.preprocessing.targets.values()):
                if isinstance(target, Classes):
                    targets[index] = F.one_hot(targets[index], len(target.classes)).movedim(-1, 1).float()
            inputs, targets = mixed(inputs, targets, mixings[random.integers(len(mixings))], random)
        if self.channels_last:
            inputs = [x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x for x in inputs]
        return Batch(tuple(inputs), tuple(targets))

    def _take(self, store: Store, rows: Tensor) -> Tensor:
        if not isinstance(store, Tensor):
            taken = store.index_select(0, rows)
        elif store.is_contiguous():
            taken = store.index_select(0, rows.to(store.device))
        else:  # `index_select` would first copy all of the overlapping windows
            taken = store[rows.to(store.device)].contiguous()
        return (taken.float() if taken.dtype == torch.float64 else taken).to(self.device)
