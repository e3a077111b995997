"""The `sweep` section."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field

from nnspec.catalog import limits
from nnspec.catalog.choice import Positive, Real, Settings, optional, required
from nnspec.diagnostics import Refusal


class Range(Settings):
    min: Real = required("The least value. Where the setting takes only whole numbers, only those are tried.")
    max: Real = required("The largest value.")
    log: bool = optional(False, "Whether each factor of ten is as likely as any other.")
    step: Positive | None = optional(None, "The distance between values; a grid needs it.")

    def check(self) -> None:
        if self.min >= self.max:
            raise Refusal("conflict", "needs `min` below `max`", at="min", help="swap them")
        if self.log and self.min <= 0:
            raise Refusal(
                "conflict",
                "needs `min` above 0 for `log`",
                at="min",
                help="write a small number, such as 1e-6",
            )
        if self.log and self.step:
            raise Refusal("conflict", "cannot have both `log` and `step`", at="step", help="list the values")

    @property
    def count(self) -> float:
        return math.floor(round((self.max - self.min) / self.step, 9)) + 1 if self.step else math.inf


class Sweep(Settings):
    space: dict[str, Annotated[list[Any], Field(min_length=1)] | Range] = required(
        "For each `--set` path, a list of values or a range.", min_length=1
    )
    trials: int | None = optional(
        None, "Number of trials; by default 20, or a whole grid.", ge=1, le=limits.TRIALS
    )
    method: Literal["grid", "random", "tpe"] = optional(
        "tpe", "How values are chosen; `tpe` learns from earlier trials."
    )
    prune: bool = optional(True, "Whether to stop a trial that falls behind the median of the finished ones.")

    def check(self) -> None:
        if self.method == "grid" and (
            self.combinations() == math.inf or (not self.trials and self.combinations() > limits.TRIALS)
        ):
            message = f"needs lists, or ranges with a `step`, for a grid of at most {limits.TRIALS:,} trials"
            raise Refusal("conflict", message, at="method", help="use `random` or `tpe`")

    def combinations(self, *leave_out: str) -> float:
        kept = [each for path, each in self.space.items() if not path.startswith(leave_out)]
        return math.prod(
            each.count if isinstance(each, Range) else len(set(map(repr, each))) for each in kept
        )

    @property
    def count(self) -> int:
        """No more than there are different trials."""
        return int(min(self.combinations(), self.trials or (limits.TRIALS if self.method == "grid" else 20)))
