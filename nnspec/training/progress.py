"""How far a run has come, and what it does about the figure that it watches."""

import math
from dataclasses import dataclass, field

from nnspec.catalog.schedules import Plateau, Position
from nnspec.catalog.sections import Train


@dataclass
class Progress:
    """Plain values only: it is stored as JSON. Watched values are signed so that lower is better."""

    epoch: int = 0  # those that are finished
    chunk: int = 0  # those of the current epoch that are finished
    seconds: float = 0.0  # that they took
    best: float | None = None
    best_epoch: int = 0
    stopping_best: float | None = None
    stale_epochs: int = 0
    stopped_early: bool = False
    plateau_best: float | None = None
    plateau_stale: int = 0
    plateau_cooldown: int = 0
    plateau_cuts: int = 0
    train: dict[str, float] = field(default_factory=dict)  # the figures of the last epoch

    def rate(self, train: Train, lr: float, at: Position) -> float:
        schedule = train.schedule
        if isinstance(schedule, Plateau):
            lr = max(lr * schedule.factor**self.plateau_cuts, min(lr, schedule.min_lr))
        elif schedule:
            lr = schedule.rate(lr, at)
        return lr * min(1.0, (at.step + 1) / (train.warmup * at.per_epoch)) if train.warmup else lr

    def observe(self, train: Train, value: float) -> bool:
        """Takes in an epoch's watched value, and says whether it is the best so far. NaN never is."""

        def beats(best: float | None, margin: float = 0.0) -> bool:
            return math.isfinite(value) and (best is None or value < best - margin)

        if stopping := train.early_stopping:
            if beats(self.stopping_best, stopping.min_delta):
                self.stopping_best, self.stale_epochs = value, 0
            else:
                self.stale_epochs += 1
            self.stopped_early = self.stale_epochs >= stopping.patience
        if isinstance(plateau := train.schedule, Plateau):
            margin = plateau.threshold * (
                abs(self.plateau_best or 0) if plateau.threshold_mode == "rel" else 1
            )
            if beats(self.plateau_best, margin):
                self.plateau_best, self.plateau_stale = value, 0
            else:
                self.plateau_stale += 1
            if self.plateau_cooldown:
                self.plateau_cooldown, self.plateau_stale = self.plateau_cooldown - 1, 0
            if self.plateau_stale > plateau.patience:
                self.plateau_cuts, self.plateau_cooldown, self.plateau_stale = (
                    self.plateau_cuts + 1,
                    plateau.cooldown,
                    0,
                )
        if is_best := beats(self.best):
            self.best = value
        return is_best
