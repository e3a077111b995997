"""Means over runs, and how sure they are."""

import math
import statistics
from collections.abc import Mapping, Sequence

from nnspec.reports.experiments import Spread

Results = Mapping[str, Mapping[str, float | None] | None]


def spread(values: Sequence[float]) -> Spread:
    if len(values) < 2:
        return Spread(values[0], None, None, list(values))
    from scipy.special import stdtrit

    deviation = statistics.stdev(values)
    half = float(stdtrit(len(values) - 1, 0.975)) * deviation / math.sqrt(len(values))
    return Spread(statistics.fmean(values), deviation, half, list(values))


def spreads(results: Sequence[Results]) -> dict[str, dict[str, Spread]]:
    """Of each held-out figure that all the runs have; of the training figures if there is none."""
    found: dict[str, dict[str, Spread]] = {}
    for part in ("validation", "test", "train"):
        figures = [each[part] or {} for each in results]
        columns = {
            name: [value for each in figures if (value := each.get(name)) is not None] for name in figures[0]
        }
        if figures[0] and not (found and part == "train"):
            found[part] = {
                name: spread(each)
                for name, each in columns.items()
                if name != "rows" and len(each) == len(figures)
            }
    return found


def chance_of(first: Spread, second: Spread) -> float | None:
    """Welch's test: how often seeds alone would part two equal settings this far."""
    if first.std is None or second.std is None or not first.std + second.std:
        return None
    from scipy.special import stdtr

    shares = [((each.std or 0) ** 2 / len(each.values), len(each.values) - 1) for each in (first, second)]
    variance = sum(share for share, _ in shares)
    freedom = variance**2 / sum(share**2 / count for share, count in shares)
    return float(2 * stdtr(freedom, -abs(first.mean - second.mean) / math.sqrt(variance)))
