"""Combining tensors. Name the inputs with `from`."""

from dataclasses import replace
from functools import reduce
from typing import Any, ClassVar

from nnspec.catalog.choice import Index, Real, optional
from nnspec.catalog.layers.base import ANY_NUMBER, Inputs, Layer
from nnspec.catalog.sizes import UNKNOWN, differ, shapes_differ
from nnspec.catalog.tensor import Op, Tensor, Time
from nnspec.diagnostics import Refusal


class Mismatch(Refusal):
    """Input number `culprit` does not go with those before it, on `axis` if the ranks agree."""

    def __init__(self, message: str, culprit: int, axis: int | None = None) -> None:
        super().__init__("shape-mismatch", message)
        self.culprit, self.axis = culprit, axis


class Arithmetic(Layer):
    short = "other"
    arity = (1, ANY_NUMBER)
    verb: ClassVar[str]

    other: Real | None = optional(None, "A number to use as the last operand.")

    def infer(self, inputs: Inputs) -> Tensor:
        if len(inputs) == 1 and self.other is None:
            help = f"name its inputs, as in `{self.kind}: {{from: [a, b]}}`, or give a number"
            raise Refusal("input-count", "needs two inputs, but gets one", at="from", help=help)
        widest = max(inputs, key=lambda x: x.rank)
        shape = [1] * widest.rank
        for index, x in enumerate(inputs):
            for axis, size in enumerate(x.shape, widest.rank - x.rank):
                if size > 1 and shape[axis] > 1 and size != shape[axis]:
                    aligned = all(other.rank == x.rank for other in inputs)
                    raise Mismatch(
                        f"{self.verb} tensors of different shapes", index, axis if aligned else None
                    )
                if size > 1 or (size is UNKNOWN and shape[axis] == 1):
                    shape[axis] = size
        return replace(widest, shape=tuple(shape), time=_shared_time(inputs, widest.rank))

    def doubt(self, inputs: Inputs) -> Refusal | None:
        stated = [x for x in inputs if x.rank and not x.assumed and x.channels > 1]
        if len({x.axis - x.rank for x in stated}) < 2:
            return None
        return Refusal(
            "suspicious-axis",
            f"lines up the channels of one input with another axis of the other: {', '.join(map(str, stated))}",
            help="shapes are aligned at their last axes; use `keepdim: true`, `reshape` or `transpose`",
        )

    def call(self, inputs: Inputs) -> Op:
        rank = max(x.rank for x in inputs)
        # The batch axis comes first in each, so the missing axes go in after it.
        operands: list[Any] = [
            x if x.rank == rank else Op("operator.getitem", x, (slice(None), *[None] * (rank - x.rank)))
            for x in inputs
        ]
        if self.other is not None:
            operands.append(self.other)
        return reduce(lambda left, right: Op(f"operator.{self.kind}", left, right), operands)


class Add(Arithmetic, name="add"):
    """The sum of its inputs, under broadcasting rules."""

    verb = "adds"


class ShortcutSum(Add):
    """The sum at the end of a `residual`. Broadcasting there would hide a mistake."""

    def infer(self, inputs: Inputs) -> Tensor:
        shortcut, branch = inputs
        if shapes_differ(shortcut.shape, branch.shape):
            raise Refusal(
                "shape-mismatch",
                f"cannot add the branch's {branch} to the shortcut's {shortcut}",
                help="make the branch keep the shape, or give the `residual` a `shortcut` that changes it alike",
            )
        return super().infer(inputs)


class Sub(Arithmetic, name="sub"):
    """The first input minus the others, under broadcasting rules."""

    verb = "subtracts"


class Mul(Arithmetic, name="mul"):
    """The product of its inputs, under broadcasting rules."""

    verb = "multiplies"


class Concat(Layer, name="concat"):
    """Joins its inputs along an axis."""

    short = "dim"
    arity = (2, ANY_NUMBER)

    dim: Index | None = optional(None, "The axis; by default, the channels or features.")

    def _axis(self, x: Tensor) -> int:
        return x.axis if self.dim is None else x.axis_of(self.dim)

    def infer(self, inputs: Inputs) -> Tensor:
        first = inputs[0]
        joined = self._axis(first)
        for index, x in enumerate(inputs):
            if x.rank != first.rank:
                raise Mismatch("joins tensors with different numbers of axes", index)
            for axis, size in enumerate(x.shape):
                if axis != joined and differ(size, first.shape[axis]):
                    raise Mismatch(f"joins along dim {joined + 1}, but dim {axis + 1} differs", index, axis)
        time = _shared_time([x.mixed([joined]) for x in inputs], first.rank)
        return replace(first, time=time).resized(joined, sum(x.shape[joined] for x in inputs))

    def call(self, inputs: Inputs) -> Op:
        return Op("torch.cat", list(inputs), self._axis(inputs[0]) + 1)


def _shared_time(inputs: Inputs, rank: int) -> Time | None:
    """A step of the result is real only where it is real in every input."""
    times = [x.time._replace(axis=x.time.axis + rank - x.rank) for x in inputs if x.time]
    if not times:
        return None
    if len({time.axis for time in times}) > 1:
        help = "`transpose` one of them"
        raise Refusal("wrong-axis", "combines sequences whose time is on different axes", help=help)
    masks = list(dict.fromkeys(time.mask for time in times if time.mask))
    mask = reduce(lambda left, right: Op("torch.logical_and", left, right), masks) if masks else None
    return Time(times[0].axis, mask, max(time.ahead for time in times))
