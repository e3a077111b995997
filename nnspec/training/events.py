"""What a run tells its watcher."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nnspec.graph.graph import Graph
from nnspec.reports.experiments import Trial


@dataclass(frozen=True)
class Decoding:
    done: int
    total: int


@dataclass(frozen=True)
class Planned:
    folder: Path
    graph: Graph
    notes: tuple[str, ...]  # what was inferred from the data
    decisions: dict[str, Any]


@dataclass(frozen=True)
class Stepped:
    epoch: int  # from 1
    epochs: int
    step: int  # updates made in the whole run
    steps: int
    loss: float  # the epoch's mean so far


@dataclass(frozen=True)
class EpochEnded:
    row: dict[str, float]  # as in history.csv
    epochs: int
    is_best: bool


@dataclass(frozen=True)
class Noted:
    text: str


@dataclass(frozen=True)
class Stalled:
    text: str  # the run learned nothing, and this is the probable cause


@dataclass(frozen=True)
class RunEnded:
    """One of several: a seed or a fold."""

    folder: Path
    results: dict[str, dict[str, float] | None]


@dataclass(frozen=True)
class TrialEnded:
    trial: Trial
    monitor: str
    done: int
    total: int


Event = Decoding | Planned | Stepped | EpochEnded | Noted | Stalled | RunEnded | TrialEnded
Watcher = Callable[[Event], None]
