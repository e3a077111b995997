"""Reductions. All of them skip padding."""

import math
from typing import Annotated, ClassVar

from pydantic import Field

from nnspec.catalog.choice import Index, optional
from nnspec.catalog.layers.base import Inputs, Layer
from nnspec.catalog.tensor import FUNCTIONAL, Op, Tensor
from nnspec.diagnostics import Refusal


class _Reduction(Layer):
    function: ClassVar[str]

    keepdim: bool = optional(False, "Whether the reduced axes stay, with size 1.")

    def axes(self, x: Tensor) -> list[int]:
        if x.rank < 2:
            help = "remove it, or put it before `flatten`"
            raise Refusal("shape-mismatch", f"has no axis of space or time to reduce in {x}", help=help)
        return [axis for axis in range(x.rank) if axis != x.axis]

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        axes = self.axes(x)
        if x.runs_along(axes):
            x = x.masked(None).looking(math.inf)
        kept = [axis for axis in range(x.rank) if self.keepdim or axis not in axes]
        return x.rearranged([1 if axis in axes else x.shape[axis] for axis in kept], kept)

    def call(self, inputs: Inputs) -> Op:
        x = inputs[0]
        axes = self.axes(x)
        dims = tuple(axis + 1 for axis in axes)
        if x.time and x.mask and x.runs_along(axes):
            return Op(f"{FUNCTIONAL}.masked_{self.function}", x, x.mask, x.time.axis + 1, dims, self.keepdim)
        return Op(f"torch.{self.function}", x, dims, **{"keepdim": True} if self.keepdim else {})


class _Along(_Reduction):
    short = "dim"

    dim: Index | Annotated[list[Index], Field(min_length=1)] | None = optional(
        None, "The axis or axes to reduce; by default, all but the features."
    )

    def axes(self, x: Tensor) -> list[int]:
        if self.dim is None:
            return super().axes(x)
        axes = [x.axis_of(dim) for dim in (self.dim if isinstance(self.dim, list) else [self.dim])]
        if len(set(axes)) < len(axes):
            raise Refusal("invalid-value", "names an axis twice", at="dim", help="name each axis once")
        return axes


class GlobalAvgPool(_Reduction, name="global_avg_pool"):
    """The mean of each channel or feature over all of space or time."""

    function = "mean"


class GlobalMaxPool(_Reduction, name="global_max_pool"):
    """The largest value of each channel or feature over all of space or time."""

    function = "amax"


class Mean(_Along, name="mean"):
    """The mean along some axes."""

    function = "mean"


class Max(_Along, name="max"):
    """The largest value along some axes."""

    function = "amax"
