"""Shape rules that convolutions, pools and resampling share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar

from pydantic import Field

from nnspec.catalog.choice import Count, Size
from nnspec.catalog.layers.base import Inputs, Layer
from nnspec.catalog.sizes import Shape, show
from nnspec.catalog.tensor import Tensor
from nnspec.diagnostics import Refusal, plural

Sizes = Size | Annotated[list[Size], Field(min_length=1, max_length=3)]
Counts = Count | Annotated[list[Count], Field(min_length=1, max_length=3)]
AXES = {1: "[channels, length]", 2: "[channels, height, width]", 3: "[channels, depth, height, width]"}


class Spatial(Layer):
    """A layer over `[channels, ...]` with `dims` axes of space or time."""

    dims: ClassVar[int]

    def __init_subclass__(cls, dims: int | None = None, **rest: Any) -> None:
        super().__init_subclass__(**rest)
        if dims:
            cls.dims = dims

    def check(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, list):
                per_axis(value, self.dims, name)

    def arguments(self, *leave_out: str) -> dict[str, Any]:
        given = super().arguments(*leave_out)  # not all of torch's 1d layers take a tuple of one
        return {
            name: value[0] if isinstance(value, tuple) and len(value) == 1 else value
            for name, value in given.items()
        }

    def each_axis(self, name: str) -> Shape:
        return per_axis(getattr(self, name), self.dims, name)

    def accept(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        if x.rank != self.dims + 1:
            help = f"add a `reshape` to {AXES[self.dims]} before it"
            if x.rank - 1 in AXES:
                help = f"use `{self.kind[:-2]}{x.rank - 1}d`, or {help}"
            elif x.rank == 1:
                help = f"put it before `flatten` and `linear`, or {help}"
            raise Refusal("shape-mismatch", f"needs {AXES[self.dims]}, but gets {x}", help=help)
        return channels_first(x)

    def doubt(self, inputs: Inputs) -> Refusal | None:
        x = inputs[0]
        if x.axis == 0 or not x.shape[0] > 1:
            return None
        return Refusal(
            "suspicious-axis",
            f"reads {x} as {AXES[self.dims]}, but a sequence is [time, features]",
            help="add `transpose` before it; or, if the channels do come first, "
            "give the input or the `reshape` a `layout: channels_first`",
        )


def channels_first(x: Tensor) -> Tensor:
    if x.axis != 0 and not x.assumed:
        order = [x.axis + 1, *(axis + 1 for axis in range(x.rank) if axis != x.axis)]
        repair = "transpose" if x.rank == 2 else f"permute: {order}"
        message = f"would slide across the features of {x}, which are on dim {x.axis + 1}"
        raise Refusal("wrong-axis", message, help=f"add `{repair}` before it")
    return replace(x, axis=0, assumed=False)


def per_axis(value: Any, dims: int, name: str) -> tuple[Any, ...]:
    if not isinstance(value, list):
        return (value,) * dims
    if len(value) != dims:
        message = f"has {plural(dims, 'axis', 'axes')}, but its `{name}` has {plural(len(value), 'number')}"
        raise Refusal("invalid-value", message, at=name, help=f"write one number, or a list of {dims}")
    return tuple(value)


def resampled(x: Tensor, channels: int, space: Sequence[int]) -> Tensor:
    """`x` with new sizes, each of whose positions is made from several old ones."""
    shape = (channels, *space)
    return x.mixed([0]).rearranged(shape, [0, *(None for _ in space)])


def require_room(x: Tensor, space: Sequence[int], kernel: Sequence[int]) -> None:
    if any(size < 1 for size in space):
        raise Refusal(
            "shape-mismatch",
            f"has a window of {show(kernel)} that does not fit in {x}",
            at="kernel_size",
            help="use a smaller `kernel_size`, add `padding`, or shrink the input less before it",
        )


def spans(kernel: Shape, dilation: Shape) -> Shape:
    return tuple(step * (size - 1) + 1 for size, step in zip(kernel, dilation, strict=True))
