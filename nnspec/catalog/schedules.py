"""Learning rate schedules."""

import math
from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import Field

from nnspec.catalog.choice import Choice, Count, NonNegative, Positive, Probability, Size, optional, required


class Position(NamedTuple):
    step: int  # updates made so far
    per_epoch: int
    total: int

    @property
    def epochs(self) -> float:
        return self.step / self.per_epoch

    @property
    def whole_epochs(self) -> int:
        return self.step // self.per_epoch


class Schedule(Choice, family="schedule"):
    aliases: ClassVar[dict[str, str]] = {"cosine_annealing": "cosine", "reduce_lr_on_plateau": "plateau"}

    def rate(self, lr: float, at: Position) -> float:
        """The rate of a group whose `lr` is given."""
        return lr


Gamma = Annotated[float, Field(gt=0, le=1)]


class Step(Schedule, name="step"):
    """Cuts the rate at regular intervals."""

    short = "step_size"

    step_size: Size = required("Epochs between cuts.")
    gamma: Gamma = optional(0.1, "The factor of each cut.")

    def rate(self, lr: float, at: Position) -> float:
        return lr * self.gamma ** (at.whole_epochs // self.step_size)


class MultiStep(Schedule, name="multi_step"):
    """Cuts the rate after given epochs."""

    short = "milestones"

    milestones: list[Size] = required("How many epochs are done at each cut.", min_length=1)
    gamma: Gamma = optional(0.1, "The factor of each cut.")

    def rate(self, lr: float, at: Position) -> float:
        return lr * self.gamma ** sum(at.whole_epochs >= milestone for milestone in self.milestones)


class Exponential(Schedule, name="exponential"):
    """Cuts the rate after every epoch."""

    short = "gamma"

    gamma: Gamma = required("The factor of each cut.")

    def rate(self, lr: float, at: Position) -> float:
        return lr * self.gamma**at.whole_epochs


class Linear(Schedule, name="linear"):
    """Moves the rate in a straight line at every step. With torch's defaults it rises."""

    start_factor: Gamma = optional(1 / 3, "The factor at the start.")
    end_factor: Probability = optional(1.0, "The factor at the end.")
    total_iters: Positive = optional(5, "Epochs from the start to the end.")

    def rate(self, lr: float, at: Position) -> float:
        return _straight(lr * self.start_factor, lr * self.end_factor, min(1, at.epochs / self.total_iters))


class Cosine(Schedule, name="cosine"):
    """Lowers the rate along half a cosine, at every step."""

    short = "T_max"

    T_max: Positive | None = optional(None, "Epochs to the lowest rate; by default, all of them.")
    eta_min: NonNegative = optional(0.0, "The lowest rate.")

    def rate(self, lr: float, at: Position) -> float:
        return _curved(lr, self.eta_min, at.epochs / self.T_max if self.T_max else at.step / at.total)


class OneCycle(Schedule, name="one_cycle"):
    """Rises to `lr`, then falls to almost nothing. It leaves momentum alone."""

    pct_start: float = optional(0.3, "The share of the steps spent rising.", gt=0, lt=1)
    anneal_strategy: Literal["cos", "linear"] = optional("cos", "The shape of each phase.")
    div_factor: Positive = optional(25.0, "`lr` over the first rate.")
    final_div_factor: Positive = optional(1e4, "The first rate over the last.")

    def rate(self, lr: float, at: Position) -> float:
        move = _curved if self.anneal_strategy == "cos" else _straight
        first, peak = lr / self.div_factor, self.pct_start * at.total - 1
        if at.step <= peak:
            return move(first, lr, at.step / peak if peak else 1)
        return move(lr, first / self.final_div_factor, (at.step - peak) / (at.total - 1 - peak))


class Plateau(Schedule, name="plateau"):
    """Cuts the rate when the figure in `monitor` has stopped improving."""

    factor: float = optional(0.1, "The factor of each cut.", gt=0, lt=1)
    patience: Count = optional(10, "Epochs without improvement that pass before a cut.")
    threshold: NonNegative = optional(1e-4, "The least change that counts as improvement.")
    threshold_mode: Literal["rel", "abs"] = optional(
        "rel", "Whether `threshold` is a share of the best value."
    )
    cooldown: Count = optional(0, "Epochs after a cut that do not count.")
    min_lr: NonNegative = optional(0.0, "The lowest rate.")


def _straight(start: float, end: float, share: float) -> float:
    return start + (end - start) * share


def _curved(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2
