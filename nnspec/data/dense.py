"""Inputs that are arrays of numbers: images, and everything else that comes with a shape."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

import torch

from nnspec.catalog import tensor
from nnspec.catalog.sections import Data, Statistics
from nnspec.catalog.sizes import show
from nnspec.data import geometry, images
from nnspec.data.rows import Rows
from nnspec.data.stored import Stored
from nnspec.data.stores import Store, pieces
from nnspec.diagnostics import Refusal

Normalize = Literal["auto", "none"] | Statistics


class Dense(Stored):
    kind: Literal["dense"] = "dense"
    column: str
    shape: list[int]  # of a row, once it is arranged
    axis: int = 0  # of the channels or features, which the statistics run along
    is_image: bool = False
    from_channels_last: bool = False
    transformed_on_decoding: bool = False  # because the files differ in size
    full_range: float = 1.0
    fill: list[float] = []  # for missing values
    mean: list[float] = []
    std: list[float] = []

    def tensor(self, data: Data) -> tensor.Tensor:
        shape = tuple(self.shape)
        if self.is_image:
            shape = (
                data.model_copy(update={"transform": []}) if self.transformed_on_decoding else data
            ).image_shape(shape)
        plain = tensor.Tensor.of(shape)
        return plain if plain.axis == self.axis else replace(plain, axis=self.axis, assumed=False)

    def encode(self, rows: Rows, data: Data, progress: images.Progress | None) -> Store:
        if (files := rows.files(self.column)) is not None:
            if not self.is_image or self.shape[0] not in (1, 3):
                raise Refusal(
                    "invalid-data", f"the model takes {show(self.shape)}, which no image file gives"
                )
            steps = data.transform if self.transformed_on_decoding else []
            pixels = images.decode(files, tuple(self.shape), steps, progress)
            return (
                pixels
                if self.full_range in (1, 255)
                else torch.cat(list(pieces(pixels))) * (self.full_range / 255)
            )
        store = rows.array(self.column)
        given = list(store.shape[1:])
        arranged = [given[-1], *given[:-1]] if self._is_channels_last(store.shape) else given
        is_flat = len(given) == 1 and given[0] == math.prod(self.shape)
        if not is_flat and [size for size in arranged if size != 1] != [
            size for size in self.shape if size != 1
        ]:
            message = (
                f"a row of `{self.column}` in {rows.origin} is {show(given)}, "
                f"but the model takes {show(self.shape)}"
            )
            raise Refusal("shape-mismatch", message, help="the first axis counts the rows, also for one row")
        if (
            self.full_range == 255
            and store.dtype.is_floating_point
            and any(piece.max() > 1 for piece in pieces(store))
        ):
            message = f"`{self.column}` in {rows.origin} holds floats above 1"
            raise Refusal(
                "invalid-data", message, help="give pixels as bytes (`uint8`), or as floats in 0..1"
            )
        return store

    def _white(self) -> float:
        """In the floats that the model learned from."""
        return 255.0 if max(self.fill, default=0) > 1.5 else 1.0

    def _is_channels_last(self, shape: tuple[int, ...]) -> bool:
        if not self.is_image or list(shape[1:]) != [*self.shape[1:], self.shape[0]]:
            return False
        return self.from_channels_last or list(shape[1:]) != self.shape

    def numbers(self, batch: torch.Tensor, data: Data) -> torch.Tensor:
        """Stored rows as floats, before augmentation and normalisation; pixels are in 0..1."""
        if self._is_channels_last(batch.shape):
            batch = batch.permute(0, 3, 1, 2)
        x = batch.reshape(-1, *self.shape).to(torch.float32, copy=True)
        if self.full_range != 1 and not (self.full_range == 255 and batch.is_floating_point()):
            x.div_(self.full_range)
        elif self.is_image and batch.dtype == torch.uint8:
            x.mul_(self._white() / 255)
        if self.fill and batch.is_floating_point():
            x = torch.where(x.isfinite(), x, self.along_axis(self.fill, x))
        return (
            geometry.transformed(x, data.transform)
            if self.is_image and not self.transformed_on_decoding
            else x
        )

    def normalized(self, x: torch.Tensor) -> torch.Tensor:
        return x.sub(self.along_axis(self.mean, x)).div_(self.along_axis(self.std, x)) if self.mean else x

    def along_axis(self, values: list[float], like: torch.Tensor) -> torch.Tensor:
        return like.new_tensor(values).view(-1, *[1] * (len(self.shape) - 1 - self.axis))

    def fitted(self, store: Store, train: torch.Tensor, data: Data, normalize: Normalize) -> Dense:
        fitted = {}
        if normalize == "auto" or store.dtype.is_floating_point:
            untransformed = data.model_copy(update={"transform": []})
            mean, std = moments(
                (self.numbers(piece, untransformed) for piece in pieces(store, train)), self.axis + 1
            )
            fitted = {"fill": mean} | ({"mean": mean, "std": std} if normalize == "auto" else {})
        if isinstance(normalize, Statistics):
            fitted |= given_statistics(normalize, self.shape[self.axis])
        return self.model_copy(update=fitted)


def given_statistics(normalize: Statistics, channels: int) -> dict[str, list[float]]:
    lists = {name: value if isinstance(value, list) else [value] for name, value in normalize}
    for values in lists.values():
        if len(values) not in (1, channels):
            message = f"`normalize` has {len(values)} values for {channels} channels"
            raise Refusal(
                "shape-mismatch", message, at="data.normalize", help="give one value, or one for each channel"
            )
    return {name: values * (channels // len(values)) for name, values in lists.items()}


def moments(batches: Iterable[torch.Tensor], dim: int) -> tuple[list[float], list[float]]:
    """The mean and the deviation along `dim`, without missing values. A constant gets the deviation 1."""
    count = total = squares = torch.zeros((), dtype=torch.float64)
    shift = None  # sums around a first guess of the mean lose nothing to cancellation
    for batch in batches:
        others = [axis for axis in range(batch.dim()) if axis != dim]
        if shift is None:
            shift = (
                batch.nan_to_num(torch.nan, torch.nan, torch.nan).nanmean(others, keepdim=True).nan_to_num()
            )
        centred = batch - shift
        present: torch.Tensor | int = batch.numel() // batch.shape[dim]
        if not (sums := centred.sum(others)).isfinite().all():
            present = centred.isfinite().sum(others)
            sums = centred.nan_to_num_(0, 0, 0).sum(others)
        count, total, squares = (
            count + present,
            total + sums.double(),
            squares + centred.square_().sum(others).double(),
        )
    assert shift is not None
    offset = total / count.clamp(min=1)
    mean = shift.flatten().double() + offset
    std = (squares / count.clamp(min=1) - offset.square()).clamp(min=0).sqrt()
    is_constant = std <= 4 * torch.finfo(shift.dtype).eps * mean.abs()
    return mean.tolist(), std.masked_fill(is_constant, 1).tolist()


class Ids(Stored):
    """Integer ids that the user made."""

    kind: Literal["ids"] = "ids"
    column: str
    shape: list[int]
    tokens: int

    def tensor(self, data: Data) -> tensor.Tensor:
        return tensor.Tensor.ids(self.shape, self.tokens, "", padded=True)

    def encode(self, rows: Rows, data: Data, progress: images.Progress | None) -> Store:
        store, subject = rows.array(self.column), f"`{self.column}` in {rows.origin}"
        if list(store.shape[1:]) != self.shape:
            message = f"a row of {subject} is {show(store.shape[1:])}, but the model takes {show(self.shape)}"
            raise Refusal("shape-mismatch", message)
        if store.dtype.is_floating_point or any(
            piece.min() < 0 or int(piece.max()) >= self.tokens for piece in pieces(store)
        ):
            message = f"{subject} must hold whole numbers from 0 to {self.tokens - 1}"
            raise Refusal("token-ids", message, help="check the input's `tokens`")
        return store
