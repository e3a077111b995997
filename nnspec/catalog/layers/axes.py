"""Reshaping and indexing."""

import math
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import Field

from nnspec.catalog import limits
from nnspec.catalog.choice import Index, Real, Size, optional, required
from nnspec.catalog.layers.base import Inputs, Layer
from nnspec.catalog.layers.convolutions import require_border
from nnspec.catalog.sizes import UNKNOWN, differ, known, show
from nnspec.catalog.tensor import FUNCTIONAL, MODULES, OWN, Layout, Op, Tensor, Undecided
from nnspec.diagnostics import Refusal


class Rearranging(Layer):
    """Moves values without computing on them."""

    takes_ids = True


class Flatten(Rearranging, name="flatten", target="Flatten"):
    """Joins axes into one; by default, all of them. Padded steps become zeros."""

    short = "start_dim"

    start_dim: Index = optional(1, "The first axis to join.")
    end_dim: Index = optional(-1, "The last axis to join.")

    def _axes(self, x: Tensor) -> range:
        axes = range(x.axis_of(self.start_dim, "start_dim"), x.axis_of(self.end_dim, "end_dim") + 1)
        if not axes:
            raise Refusal("conflict", "has `start_dim` after `end_dim`", at="start_dim", help="swap them")
        return axes

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        axes = self._axes(x)
        if len(axes) == 1:
            return x
        shape = (*x.shape[: axes[0]], math.prod(x.shape[axis] for axis in axes), *x.shape[axes.stop :])
        origins = [*range(axes[0]), x.axis if x.axis in axes else None, *range(axes.stop, x.rank)]
        if x.runs_along(axes):
            x = replace(x, time=None)
        return x.rearranged(shape, origins)

    def call(self, inputs: Inputs) -> Op:
        x = inputs[0]
        return Op(OWN, x.filled(0) if x.runs_along(self._axes(x)) else x)


class Reshape(Rearranging, name="reshape", target=f"{MODULES}.Reshape"):
    """Gives the same values a new shape."""

    short = "shape"

    shape: list[Size | Literal[-1]] = required(
        "The new shape, without the batch axis; one size may be -1.", min_length=1, max_length=limits.AXES
    )
    layout: Layout | None = optional(
        None, "Where the channels are; by default, last of two axes, else first."
    )

    def check(self) -> None:
        if self.shape.count(-1) > 1:
            raise Refusal(
                "invalid-value", "can work out one -1 only", at="shape", help="write the other sizes"
            )

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0].rearranged([], [])
        total, given = math.prod(inputs[0].shape), math.prod(size for size in self.shape if size != -1)
        if total % given or (-1 not in self.shape and differ(total, given)):
            raise Refusal(
                "shape-mismatch",
                f"cannot arrange the {total:,} values of {inputs[0]} as {show(self.shape)}",
                at="shape",
                help=f"the sizes must multiply to {total:,}; leave out the batch axis, and write -1 for one size",
            )
        shape = [total // given if size == -1 else size for size in self.shape]
        return replace(Tensor.of(shape, self.layout), tokens=x.tokens)

    def module(self, inputs: Inputs) -> Op:
        return self.torch_module(**self.arguments("layout"))


class Permute(Rearranging, name="permute"):
    """Reorders the axes."""

    short = "dims"

    dims: list[Index] = required("The old dims in their new order, without the batch: `[2, 3, 1]`.")

    def _order(self, x: Tensor) -> list[int]:
        order = [x.axis_of(dim, "dims") for dim in self.dims]
        if sorted(order) != list(range(x.rank)):
            help = f"list the dims 1 to {x.rank}, each once"
            raise Refusal("shape-mismatch", f"cannot order {x} as {self.dims}", at="dims", help=help)
        return order

    def infer(self, inputs: Inputs) -> Tensor:
        return _reordered(inputs[0], self._order(inputs[0]))

    def call(self, inputs: Inputs) -> Op:
        return Op("torch.permute", inputs[0], (0, *(axis + 1 for axis in self._order(inputs[0]))))


class Transpose(Rearranging, name="transpose"):
    """Swaps two axes; by default, `[time, features]` and `[channels, length]` turn into each other."""

    dim0: Index = optional(1, "One axis.")
    dim1: Index = optional(2, "The other.")

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        first, second = x.axis_of(self.dim0, "dim0"), x.axis_of(self.dim1, "dim1")
        return _reordered(x, [{first: second, second: first}.get(axis, axis) for axis in range(x.rank)])

    def call(self, inputs: Inputs) -> Op:
        return Op("torch.transpose", inputs[0], self.dim0, self.dim1)


def _reordered(x: Tensor, order: list[int]) -> Tensor:
    return x.rearranged([x.shape[axis] for axis in order], order)


class Select(Rearranging, name="select"):
    """One position of an axis, which goes away. Along padded text it counts real tokens only."""

    short = "index"

    index: Index = required("The position, from 0, or from -1 backwards.")
    dim: Index = optional(1, "The axis.")

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        axis = x.axis_of(self.dim)
        size = x.shape[axis]
        if self.index >= size or self.index < -size:
            message = f"has no index {self.index} on dim {axis + 1} of {x}"
            raise Refusal("shape-mismatch", message, at="index", help=f"use {-size} to {size - 1}")
        kept = [other for other in range(x.rank) if other != axis]
        return _reordered(x.masked(None) if x.runs_along([axis]) else x, kept)

    def call(self, inputs: Inputs) -> Op:
        x = inputs[0]
        axis = x.axis_of(self.dim)
        if x.mask and x.runs_along([axis]):
            return Op(f"{FUNCTIONAL}.select_token", x, x.mask, axis + 1, self.index)
        return Op("torch.select", x, axis + 1, self.index)


class Slice(Rearranging, name="slice"):
    """A range of an axis, as in Python's `x[start:end:step]`."""

    dim: Index = optional(1, "The axis.")
    start: Index = optional(0, "The first position.")
    end: Index | None = optional(None, "The position to stop before; by default, the end.")
    step: Size = optional(1, "Step between positions.")

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        axis = x.axis_of(self.dim)
        if not known([x.shape[axis], self.start, self.end, self.step]):
            return x.mixed([axis], ahead=0).resized(axis, UNKNOWN)
        kept = range(x.shape[axis])[self.start : self.end : self.step]
        if not kept:
            help = f"choose `start` and `end` within 0 to {x.shape[axis]}"
            raise Refusal("shape-mismatch", f"keeps nothing of dim {axis + 1} of {x}", help=help)
        return x.mixed([axis], ahead=kept[-1] - len(kept) + 1).resized(axis, len(kept))

    def call(self, inputs: Inputs) -> Op:
        before = (slice(None),) * (inputs[0].axis_of(self.dim) + 1)
        return Op("operator.getitem", inputs[0], (*before, slice(self.start, self.end, self.step)))


class Pad(Layer, name="pad"):
    """Adds a border."""

    short = "pad"

    pad: Annotated[list[Index], Field(min_length=2)] = required(
        "Sizes before and after, from the last axis backwards: `[left, right, top, bottom]`."
    )
    mode: Literal["constant", "reflect", "replicate", "circular"] = optional("constant", "How to fill it.")
    value: Real = optional(0.0, "The constant.")

    def check(self) -> None:
        if len(self.pad) % 2:
            raise Refusal("invalid-value", "needs sizes in pairs", at="pad", help="write before and after")
        if self.mode != "constant" and self.changed("value"):
            raise Refusal(
                "no-effect", f"has no use for `value` in {self.mode} mode", at="value", help="remove it"
            )
        if self.mode != "constant" and any(size < 0 for size in self.pad):
            raise Refusal("conflict", f"cannot cut in {self.mode} mode", at="pad", help="use `slice`")

    def infer(self, inputs: Inputs) -> Tensor:
        x, pairs = inputs[0], len(self.pad) // 2
        if not known(self.pad):
            raise Undecided
        if pairs > x.rank or (self.mode != "constant" and not (x.rank - 1 <= pairs <= 3)):
            help = "give a pair for each axis of space or time, last axis first"
            raise Refusal("shape-mismatch", f"cannot pad {x} by {self.pad}", at="pad", help=help)
        for index, (before, after) in enumerate(zip(self.pad[::2], self.pad[1::2], strict=True)):
            axis = x.rank - 1 - index
            size = x.shape[axis]
            require_border(self.mode, size, max(before, after), "pad")
            if size + before + after < 1 or size + min(0, before) + min(0, after) < 0:
                raise Refusal("shape-mismatch", f"leaves nothing of {inputs[0]}", at="pad", help="cut less")
            if before or after:
                ahead = -before if self.mode == "constant" else math.inf
                x = x.mixed([axis], ahead).resized(axis, size + before + after)
        return x

    def call(self, inputs: Inputs) -> Op:
        return Op("torch.nn.functional.pad", inputs[0], tuple(self.pad), self.mode, self.value or None)
