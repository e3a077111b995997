"""The outcomes of experiments: as data, as tables and as pictures."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import Element

from nnspec.diagnostics.wording import number
from nnspec.reports.charts import Series, chart
from nnspec.reports.markup import shortened, table, tag
from nnspec.reports.page import card, headlines, page, row
from nnspec.reports.runs import History, figure_names, is_wide, results_table
from nnspec.reports.svg import tiled
from nnspec.spec.writer import flow

_MOST_CURVES, _MOST_TRIALS = 8, 1000


@dataclass(frozen=True)
class Trial:
    number: int
    values: dict[str, Any]  # by path
    status: str  # finished, pruned, invalid, diverged or failed
    value: float | None = None  # the best of the monitored figure, if it finished
    parameters: int | None = None
    cause: str | None = None
    curve: list[float] = field(default_factory=list)
    seconds: float = 0.0


@dataclass(frozen=True)
class Spread:
    mean: float
    std: float | None
    interval: float | None  # half the width of the mean's 95% interval
    values: list[float]

    def __str__(self) -> str:
        return number(self.mean) + ("" if self.interval is None else f" ± {number(self.interval)}")


@dataclass(frozen=True)
class Setting:
    title: str
    runs: list[str]
    settings: dict[str, Any]  # those that differ, by path
    parameters: int
    figures: dict[str, dict[str, Spread]]  # by part
    histories: list[list[dict[str, float]]]


@dataclass(frozen=True)
class Comparison:
    settings: list[Setting]
    notes: list[str]


@dataclass(frozen=True)
class RangeTest:
    rates: list[float]
    losses: list[float]  # smoothed
    suggestion: float | None  # None if the loss never fell


def shown(value: Any) -> str:
    return (
        "-"
        if value is None
        else f"{value:g}"
        if isinstance(value, float)
        else shortened(value if isinstance(value, str) else flow(value), 60)
    )


def trial_rows(trials: Sequence[Trial], monitor: str) -> list[list[str]]:
    """With a header."""
    paths = list(dict.fromkeys(path for each in trials for path in each.values))
    rows = [
        [
            str(each.number),
            each.status,
            *(shown(each.values.get(path)) for path in paths),
            number(each.parameters),
            number(each.value),
        ]
        for each in trials
    ]
    return [["trial", "status", *paths, "parameters", monitor], *rows]


def sweep_page(
    name: str,
    monitor: str,
    trials: Sequence[Trial],
    ranked: Sequence[Trial],
    results: Mapping[str, Mapping[str, float] | None],
) -> str:
    """`ranked` has the finished trials, the best first."""
    best, values = ranked[0], [each.value or 0 for each in ranked]
    dots = [Series("", [each.number for each in ranked], values, "dots")]
    is_log = is_wide(dots)
    curves = [
        Series(f"trial {each.number}", range(1, len(each.curve) + 1), each.curve)
        for each in ranked[:_MOST_CURVES]
    ]
    charts = [chart(f"{monitor} of each trial", dots, "trial", mark=(best.number, "best"), log_y=is_log)]
    charts.append(chart(f"{monitor} of the best trials", curves, "epoch", log_y=is_wide(curves)))
    lists = []
    for path in best.values:
        given = [each.values[path] for each in ranked]
        if all(type(each) in (int, float) for each in given):
            series = [Series("", given, values, "dots", 2)]
            charts.append(chart(monitor, series, path, log_x=0 < 10 * min(given) < max(given), log_y=is_log))
            continue
        by_value: dict[str, list[float]] = {}
        for each, value in zip(given, values, strict=True):
            by_value.setdefault(shown(each), []).append(value)
        rows = (
            [key, str(len(own)), number(own[0]), number(statistics.median(own))]
            for key, own in by_value.items()
        )
        lists.append(card(path, table(["", "trials", "best", "median"], rows)))
    header, *lines = trial_rows(
        [*ranked, *(each for each in trials if each.value is None)][:_MOST_TRIALS], monitor
    )
    failures = [tag("p", f"trial {each.number}: {each.cause}") for each in trials if each.cause][:50]
    tested = [
        (f"the winner's test {key}", number(value))
        for key, value in (results["test"] or {}).items()
        if key not in ("rows", "loss")
    ]
    return page(
        f"{name}: sweep",
        headlines(
            [
                (f"{monitor} of trial {best.number}", number(best.value)),
                *tested[:2],
                (f"of {len(trials)} trials finished", str(len(ranked))),
            ]
        ),
        row(
            card(
                "Best settings", table(["", ""], ([path, shown(each)] for path, each in best.values.items()))
            ),
            card("The winner", results_table(results)),
        ),
        row(*charts, *lists, kind="charts"),
        row(card("Trials, the best first", table(header, lines, left=2))),
        row(card("Failures", failures)) if failures else None,
    )


def comparison_rows(found: Comparison) -> list[list[str]]:
    """With a header."""
    paths = list(found.settings[0].settings)
    columns = list(
        dict.fromkeys(
            (part, name) for each in found.settings for part, own in each.figures.items() for name in own
        )
    )
    rows = [
        [
            each.title,
            *(shown(each.settings[path]) for path in paths),
            str(len(each.runs)),
            number(each.parameters),
        ]
        + [str(each.figures.get(part, {}).get(name, "-")) for part, name in columns]
        for each in found.settings
    ]
    return [
        [
            "",
            *paths,
            "runs",
            "parameters",
            *(f"{part.replace('validation', 'val')}_{name}" for part, name in columns),
        ],
        *rows,
    ]


def _mean_curve(histories: Sequence[History], column: str) -> list[float]:
    """As far as all the runs went."""
    return [
        statistics.fmean(each[column] for each in rows)
        for rows in zip(*histories, strict=False)
        if all(column in each for each in rows)
    ]


def comparison_charts(found: Comparison) -> list[Element]:
    charts = []
    labels = [
        ", ".join(f"{path.rpartition('.')[2]} {shown(value)}" for path, value in each.settings.items())
        for each in found.settings
    ]
    is_telling = len(set(labels)) == len(labels) and all(0 < len(each) <= 48 for each in labels)
    for name in dict.fromkeys(name for each in found.settings for name in figure_names(each.histories[0])):
        for column in (f"train_{name}", f"val_{name}"):
            curves = [_mean_curve(each.histories, column) for each in found.settings]
            series = [
                Series(label if is_telling else each.title, range(1, len(curve) + 1), curve)
                for each, label, curve in zip(found.settings, labels, curves, strict=True)
            ]
            charts += (
                [chart(column, series, "epoch", log_y=name.endswith("loss") and is_wide(series))]
                if any(curves)
                else []
            )
    return charts


def comparison_picture(found: Comparison) -> Element:
    return tiled(comparison_charts(found), 2, "curves of the runs")


def comparison_page(found: Comparison) -> str:
    header, *rows = comparison_rows(found)
    summary = card("Means, with 95% intervals", table(header, rows), (tag("p", each) for each in found.notes))
    return page("Comparison", row(summary), row(*comparison_charts(found), kind="charts"))


def range_picture(found: RangeTest) -> Element:
    mark = (found.suggestion, f"suggested: {found.suggestion:g}") if found.suggestion else None
    curve = Series("", found.rates[10:], found.losses[10:])
    return chart("smoothed training loss", [curve], "learning rate", mark=mark, log_x=True, size=(560, 340))
