"""Lines, dots and bars on a pair of axes.

They are written here because importing a plotting library and drawing with it would double a small run.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal
from xml.etree.ElementTree import Element

from nnspec.reports.markup import shortened, tag
from nnspec.reports.svg import GREY, PALETTE, label, picture, text_width

_WIDTH, _HEIGHT, _RIGHT, _BOTTOM, _LINE = 420, 270, 16, 40, 17
_MOST_POINTS = 2000


@dataclass(frozen=True)
class Series:
    name: str  # in the legend, unless it is empty
    x: Sequence[float]
    y: Sequence[float]
    form: Literal["line", "dots", "bars", "guide"] = "line"  # bars are evenly spaced; a guide is dashed
    colour: int | None = None  # by default, its place among the series


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    is_log: bool
    start: float  # in pixels
    end: float

    @staticmethod
    def over(values: Sequence[float], is_log: bool, start: float, end: float) -> _Axis:
        scaled = [math.log10(each) if is_log else each for each in values] or [0]
        low, high = min(scaled), max(scaled)
        is_flat = high - low <= (1e-6 if is_log else max(1e-9 * abs(high), 1e-30))
        margin = (abs(high) / 10 if abs(high) > 1e-20 and not is_log else 1) if is_flat else (high - low) / 25
        return _Axis(low - margin, high + margin, is_log, start, end)

    def __call__(self, value: float) -> float:
        share = ((math.log10(value) if self.is_log else value) - self.low) / (self.high - self.low)
        return self.start + share * (self.end - self.start)

    def ticks(self, are_whole: bool = False) -> list[float]:
        span = self.high - self.low
        if self.is_log and span < 2:
            low, high = 10**self.low, 10**self.high
            rounded = [
                m * 10.0**n for n in range(math.floor(self.low), math.ceil(self.high)) for m in (1, 2, 5)
            ]
            inside = [each for each in rounded if low <= each <= high]
            return inside if len(inside) > 2 else _Axis(low, high, False, 0, 0).ticks()
        unit = 10 ** math.floor(math.log10(span / 6))
        step = next(factor * unit for factor in (1, 2, 5, 10, 20) if span / (factor * unit) <= 6)
        step = max(1, step) if are_whole or self.is_log else step
        values: list[float] = [
            n * step for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        ]
        return [10.0**each for each in values] if self.is_log else values


def chart(
    title: str,
    series: Sequence[Series],
    x_label: str = "",
    *,
    mark: tuple[float, str] | None = None,
    log_x: bool = False,
    log_y: bool = False,
    size: tuple[int, int] = (_WIDTH, _HEIGHT),
) -> Element:
    """`mark` is a labelled vertical line. Points that are not finite are left out."""
    width, height = size
    points = [_drawable(each, log_x, log_y) for each in series]
    colours = [
        GREY
        if each.form == "guide"
        else PALETTE[(place if each.colour is None else each.colour) % len(PALETTE)]
        for place, each in enumerate(series)
    ]
    legend = list(_legend([(each.name, colour) for each, colour in zip(series, colours, strict=True)], width))
    top = 10 + max([18, *(int(each.attrib["y"]) for each in legend if each.tag == "text")])
    height += top - 28
    xs, ys = [x for each in points for x, _ in each], [y for each in points for _, y in each]
    has_bars = any(each.form == "bars" for each in series)
    y = _Axis.over(ys + [0] * has_bars, log_y, height - _BOTTOM + 14 * (not x_label), top)
    left = 12 + max([20, *(text_width(_short(each), 11) for each in y.ticks())])
    x = _Axis.over(xs, log_x, left, width - _RIGHT)
    faint = {"font_size": 11, "opacity": 0.7}
    parts = [label(8, 16, shortened(title, width // 8), font_size=13, font_weight="bold"), *legend]
    for tick in y.ticks():
        parts.append(
            tag("path", d=f"M{x.start:.0f} {y(tick):.1f}H{x.end}", stroke="currentColor", opacity=0.12)
        )
        parts.append(label(left - 6, y(tick) + 4, _short(tick), "end", **faint))
    parts += [
        label(x(tick), y.start + 15, _short(tick), "middle", **faint)
        for tick in x.ticks(all(each == int(each) for each in xs))
    ]
    parts.append(label((x.start + x.end) / 2, height - 8, shortened(x_label, 50), "middle", **faint))
    if mark:
        at, is_late = x(mark[0]), x(mark[0]) > (x.start + x.end) / 2
        parts.append(tag("path", d=f"M{at:.1f} {y.end}V{y.start}", stroke=GREY, stroke_dasharray="3 3"))
        side = (at - 5, "end") if is_late else (at + 5, "start")
        parts.append(label(side[0], (y.start + y.end) / 2, mark[1], side[1], **faint))
    for each, own, colour in zip(series, points, colours, strict=True):
        if own:
            parts.append(_shape(each.form, [(x(a), y(b)) for a, b in own], colour, y(0) if has_bars else 0))
    return picture(width, height, title, parts)


def histogram(values: Sequence[float], bins: int = 30) -> Series:
    values = [each for each in values if math.isfinite(each)]
    low = min(values, default=0)
    step = (max(values, default=0) - low) / bins or 1
    counts = [0] * bins
    for each in values:
        counts[min(bins - 1, int((each - low) / step))] += 1
    return Series("", [low + (place + 0.5) * step for place in range(bins)], counts, "bars")


def _drawable(series: Series, log_x: bool, log_y: bool) -> list[tuple[float, float]]:
    points = [
        (x, y)
        for x, y in zip(series.x, series.y, strict=True)
        if abs(x) + abs(y) < 1e100 and (x > 1e-100 or not log_x) and (y > 1e-100 or not log_y)
    ]
    return points[:: -(len(points) // _MOST_POINTS + 1)][::-1]  # the last one is always among them


def _legend(entries: Sequence[tuple[str, str]], width: int) -> Iterator[Element]:
    left, line = 8.0, 16 + _LINE
    for name, colour in entries:
        if text := shortened(name, 50):
            if left > 8 and left + 14 + text_width(text, 11) > width:
                left, line = 8, line + _LINE
            yield tag("circle", cx=left + 4, cy=line - 4, r=4, fill=colour)
            yield label(left + 12, line, text, font_size=11)
            left += 24 + text_width(text, 11)


def _shape(form: str, points: list[tuple[float, float]], colour: str, floor: float) -> Element:
    if form == "bars":
        bar = max(1, 0.88 * (points[-1][0] - points[0][0]) / max(1, len(points) - 1))
        return tag(
            "path",
            d="".join(f"M{x:.1f} {floor:.1f}V{y:.1f}" for x, y in points),
            stroke=colour,
            stroke_width=bar,
        )
    pen = {"stroke": colour, "fill": "none", "stroke_linecap": "round", "stroke_linejoin": "round"}
    if form == "dots" or len(points) == 1:
        dots = "".join(f"M{x:.1f} {y:.1f}h.1" for x, y in points)
        is_dense = len(points) > 300
        return tag("path", d=dots, stroke_width=3 if is_dense else 6, opacity=0.5 if is_dense else 0.8, **pen)
    path = "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points)
    if form == "guide":
        return tag("path", d=path, stroke_dasharray="5 4", **pen)
    return tag("path", d=path, stroke_width=2 if len(points) < 200 else 1.2, **pen)


def _short(value: float) -> str:
    return (
        f"{value:,.0f}"
        if 1e3 <= abs(value) < 1e10 and value == int(value)
        else f"{value + 0:.11g}".replace("e-0", "e-")
    )
