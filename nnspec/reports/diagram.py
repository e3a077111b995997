"""An outline as SVG. Graphviz lays it out, from sizes alone: given text, it would load the system's fonts."""

import math
from collections.abc import Iterator
from itertools import count
from typing import Any
from xml.etree.ElementTree import Element

from nnspec.reports.markup import shortened, tag
from nnspec.reports.outline import Box, Group, Outline
from nnspec.reports.svg import GREY, PALETTE, label, picture, text_width

_COLOURS = {
    "end": GREY,
    "weights": PALETTE[0],
    "activation": PALETTE[1],
    "other": PALETTE[2],
    "block": PALETTE[3],
}
_MARGIN, _DPI = 8, 72


def diagram(drawn: Outline) -> Element:
    from pygraphviz import AGraph

    layout = AGraph(directed=True, strict=False, ranksep=0.14, nodesep=0.3, nslimit=20, mclimit=0.5)
    layout.node_attr.update(shape="box", fixedsize="true", label="")
    boxes = [
        box._replace(title=shortened(box.title, 40), detail=shortened(box.detail, 60)) for box in drawn.boxes
    ]
    for place, box in enumerate(boxes):
        width, height = _size(box)
        layout.add_node(place, width=width / _DPI, height=height / _DPI)
    clusters = list(_clusters(layout, drawn.top, count()))
    for key, (start, end, shape) in enumerate(drawn.arrows):
        weight = 4 if end == start + 1 else 1
        layout.add_edge(start, end, key, label=_room(shape, 10), arrowsize=0.6, weight=weight)
    layout.layout("dot")
    _, _, right, top = _numbers(layout.graph_attr["bb"])

    def point(text: str) -> tuple[float, float]:
        x, y = _numbers(text)
        return x + _MARGIN, top - y + _MARGIN

    parts = []
    for title, cluster in clusters:
        left, low, end_x, high = _numbers(cluster.graph_attr["bb"])
        x, y = left + _MARGIN, top - high + _MARGIN
        frame = {"fill_opacity": 0.035, "stroke": "currentColor", "stroke_opacity": 0.25}
        parts.append(tag("rect", x=x, y=y, width=end_x - left, height=high - low, rx=8, **frame))
        parts.append(label(x + 8, y + 15, title, font_size=11, font_weight="bold", opacity=0.65))
    for key, (start, end, shape) in enumerate(drawn.arrows):
        edge = layout.get_edge(start, end, key).attr
        x, y = point(edge["lp"])
        tip, *curve = (point(each) for each in edge["pos"].removeprefix("e,").split())
        parts += [
            _arrow(curve, tip),
            label(x - text_width(shape, 10) / 2 + 2, y + 3, shape, font_size=10, opacity=0.7),
        ]
    parts += [_drawn(box, *point(layout.get_node(place).attr["pos"])) for place, box in enumerate(boxes)]
    return picture(right + 2 * _MARGIN, top + 2 * _MARGIN, "the model's layers and shapes", parts)


def _size(box: Box) -> tuple[float, float]:
    return 20 + max(40, text_width(box.title), text_width(box.detail, 10)), 34 if box.detail else 22


def _room(text: str, size: int) -> str:
    """An empty label that takes the text's place."""
    width = round(text_width(text, size)) + 8
    return (
        f'<<table border="0" fixedsize="true" width="{width}" height="{size + 2}"><tr><td></td></tr></table>>'
    )


def _clusters(parent: Any, group: Group, numbers: Iterator[int]) -> Iterator[tuple[str, Any]]:
    for inner in group.groups.values():
        title = shortened(inner.title, 40)
        cluster = parent.add_subgraph(name=f"cluster{next(numbers)}", label=_room(title, 11), labeljust="l")
        cluster.add_nodes_from(inner.boxes)
        yield title, cluster
        yield from _clusters(cluster, inner, numbers)


def _numbers(text: str) -> list[float]:
    return [float(each) for each in text.split(",")]


def _arrow(curve: list[tuple[float, float]], tip: tuple[float, float]) -> Element:
    first, *rest = (f"{x:.1f} {y:.1f}" for x, y in curve)
    angle = math.degrees(math.atan2(tip[1] - curve[-1][1], tip[0] - curve[-1][0]))
    head = tag(
        "path", d="M0 0l-7 -3v6z", transform=f"translate({tip[0]:.1f} {tip[1]:.1f}) rotate({angle:.0f})"
    )
    return tag("g", tag("path", d=f"M{first}C{' '.join(rest)}", fill="none", stroke=GREY), head, fill=GREY)


def _drawn(box: Box, x: float, y: float) -> Element:
    (width, height), colour = _size(box), _COLOURS[box.role]
    paint = {
        "fill": colour,
        "fill_opacity": 0.16,
        "stroke": colour,
        "rx": 11 if box.role in ("end", "activation") else 4,
    }
    return tag(
        "g",
        tag("rect", x=x - width / 2, y=y - height / 2, width=width, height=height, **paint),
        label(x, y - 2 if box.detail else y + 4, box.title, "middle"),
        label(x, y + 11, box.detail, "middle", font_size=10, opacity=0.7) if box.detail else None,
    )
