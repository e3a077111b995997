"""What is known about a tensor before it exists, and torch calls as plain data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from nnspec.catalog.sizes import UNKNOWN, Shape, show
from nnspec.diagnostics import Refusal

Layout = Literal["channels_first", "channels_last"]
OWN = "self"  # as an `Op` target: the layer's own module
FUNCTIONAL = "nnspec.model.functional"
MODULES = "nnspec.model.modules"


class Op:
    """A call of a dotted name. Its arguments are literals, `Tensor`s and other `Op`s."""

    def __init__(self, target: str | type, /, *args: Any, **kwargs: Any) -> None:
        self.target, self.args, self.kwargs = target, args, kwargs


class Time(NamedTuple):
    """The axis of a tensor that runs along the tokens of a text."""

    axis: int
    mask: Op | None = None  # computes [batch, time], true at real tokens; None when nothing is padded
    ahead: float = 0  # how many steps past its own position a step has seen


@dataclass(frozen=True)
class Tensor:
    """Axes count from 0 and leave out the batch; a `dim` is an axis as torch counts it."""

    shape: Shape
    axis: int = 0  # of the channels or features
    assumed: bool = False  # `axis` is only the convention for this rank
    tokens: int | None = None  # for integer ids, how many different ones there are
    time: Time | None = None
    name: str = ""  # of the input or layer that gives it

    @staticmethod
    def of(shape: Sequence[int], layout: Layout | None = None) -> Tensor:
        last = layout == "channels_last" if layout else len(shape) == 2
        return Tensor(tuple(shape), max(0, len(shape) - 1) if last else 0, layout is None and len(shape) > 1)

    @staticmethod
    def ids(shape: Sequence[int], tokens: int, name: str, padded: bool) -> Tensor:
        ids = Tensor(tuple(shape), tokens=tokens, name=name)
        if len(shape) != 1:
            return ids
        return replace(ids, time=Time(0, Op("torch.ne", ids, 0) if padded else None))

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def channels(self) -> int:
        return self.shape[self.axis]

    @property
    def mask(self) -> Op | None:
        return self.time.mask if self.time else None

    def __str__(self) -> str:
        return show(self.shape)

    def axis_of(self, dim: int, argument: str = "dim") -> int:
        if dim is UNKNOWN:
            raise Undecided
        if dim == 0 or dim == -self.rank - 1:
            help = "count from 1, or from -1 backwards"
            raise Refusal(
                "invalid-value", f"cannot work on dim {dim}, the batch axis", at=argument, help=help
            )
        if abs(dim) > self.rank:
            help = f"use a dim from 1 to {self.rank}, or from -1 to -{self.rank}"
            raise Refusal("shape-mismatch", f"has no dim {dim} in {self}", at=argument, help=help)
        return dim - 1 if dim > 0 else dim + self.rank

    def runs_along(self, axes: Sequence[int]) -> bool:
        """Whether the time axis is among `axes`."""
        return self.time is not None and self.time.axis in axes

    def resized(self, axis: int, size: int) -> Tensor:
        return replace(self, shape=(*self.shape[:axis], size, *self.shape[axis + 1 :]))

    def rearranged(self, shape: Sequence[int], origins: Sequence[int | None]) -> Tensor:
        """A tensor whose axis `i` is this one's axis `origins[i]`, or a new axis for None."""
        time = None
        if self.time and self.time.axis in origins:
            time = self.time._replace(axis=origins.index(self.time.axis))
        else:
            self._refuse_padding()
        if self.axis in origins:
            return Tensor(tuple(shape), origins.index(self.axis), self.assumed, self.tokens, time)
        return replace(Tensor.of(shape), tokens=self.tokens, time=time)

    def mixed(self, axes: Sequence[int], ahead: float = math.inf) -> Tensor:
        """This tensor after values have moved along `axes` with no regard for padding."""
        if not self.runs_along(axes):
            return self
        self._refuse_padding()
        return self.looking(ahead)

    def looking(self, ahead: float) -> Tensor:
        if self.time is None or ahead is UNKNOWN:
            return self
        return replace(self, time=self.time._replace(ahead=self.time.ahead + ahead))

    def masked(self, mask: Op | None) -> Tensor:
        return replace(self, time=self.time._replace(mask=mask)) if self.time else self

    def filled(self, value: float) -> Op | Tensor:
        """Its values, with `value` at every padded step."""
        if self.time is None or self.time.mask is None:
            return self
        return Op(f"{FUNCTIONAL}.fill_padding", self, self.time.mask, self.time.axis + 1, value)

    def _refuse_padding(self) -> None:
        if self.mask is not None:
            raise Refusal(
                "padding-leak",
                "would mix padding into its result",
                help="use a layer that skips padding (`layer_norm`, `global_avg_pool`, `lstm`, attention), "
                "or declare the input with `padded: false` if id 0 is a real token",
            )


class Undecided(Exception):  # not an error: the check waits
    """A shape rule needs a value that is not known yet."""
