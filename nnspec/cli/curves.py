"""Live curves, each on one line of a terminal."""

import math
from collections.abc import Iterator, Mapping

from nnspec.diagnostics.wording import number

_LEVELS = "▁▂▃▄▅▆▇█"
_MOST = 4


class Curves:
    def __init__(self) -> None:
        self.values: dict[str, list[float]] = {}

    def add(self, figures: Mapping[str, float]) -> None:
        """It follows the running loss and the first validation figures."""
        for name, value in figures.items():
            if (name == "loss" or name.startswith("val_")) and math.isfinite(value):
                self.values.setdefault(name, []).append(value)

    def lines(self, width: int) -> Iterator[str]:
        shown = list(self.values.items())[:_MOST]
        margin = max(len(name) for name, _ in shown)
        room = max(4, min(60, width - margin - 14))
        for name, values in shown:
            count = len(values)
            points = [
                values[(place + 1) * count // min(room, count) - 1] for place in range(min(room, count))
            ]
            low, span = min(points), max(points) - min(points) or 1
            curve = "".join(_LEVELS[round(7 * (each - low) / span)] for each in points)
            yield f"{name:<{margin}} [cyan]{curve:<{room}}[/] {number(points[-1])}"
