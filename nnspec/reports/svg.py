"""What all pictures share. They draw in `currentColor`, so on a page they follow its light or dark theme."""

from collections.abc import Iterable, Sequence
from copy import copy
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, tostring

from nnspec.diagnostics import Refusal
from nnspec.diagnostics.render import cells
from nnspec.outputs import require_suffix, write_output
from nnspec.reports.markup import Child, tag

PALETTE = ("#2f81f7", "#e8710a", "#2da44e", "#a371f7", "#e5484d", "#12a4b4", "#c69026", "#db61a2")
GREY = "#8b949e"
FONTS = "Helvetica, Arial, Liberation Sans, DejaVu Sans, sans-serif"
SUFFIXES = (".svg", ".png")
_MOST_PIXELS = 16_000  # along one side of a PNG


def picture(width: float, height: float, title: str, *children: Child | Iterable[Child]) -> Element:
    width, height = round(width), round(height)
    style = {"font_family": FONTS, "font_size": 12, "fill": "currentColor", "role": "img"}
    element = tag("svg", *children, viewBox=f"0 0 {width} {height}", width=width, height=height, **style)
    element.set("aria-label", tag("title", title).text or "")
    return element


def label(x: float, y: float, text: str, anchor: str = "start", **style: Any) -> Element:
    return tag("text", text, x=x, y=y, text_anchor=anchor, **style)


def text_width(text: str, size: float = 12) -> float:
    """A generous guess, because the reader's fonts are not known."""
    return 0.58 * size * cells(text)


def tiled(pictures: Sequence[Element], columns: int, title: str) -> Element:
    """Several pictures as one, in rows."""
    placed, top, widest = [], 0, 0
    for start in range(0, len(pictures), columns):
        left = 0
        for each in (row := pictures[start : start + columns]):
            placed.append(tag("g", each, transform=f"translate({left} {top})"))
            left += int(each.attrib["width"])
        top, widest = top + max(int(each.attrib["height"]) for each in row), max(widest, left)
    return picture(widest, top, title, placed)


def save(element: Element, path: Path) -> None:
    """As SVG or PNG, dark on white."""
    suffix = require_suffix(path, SUFFIXES)
    element = copy(element)
    element.attrib = element.attrib | {"xmlns": "http://www.w3.org/2000/svg", "color": "#1f2328"}
    element.insert(0, tag("rect", width="100%", height="100%", fill="white"))
    text = tostring(element, encoding="unicode")
    if suffix == ".svg":
        write_output(path, text + "\n")
        return
    from resvg_py import svg_to_bytes

    zoom = min(2, _MOST_PIXELS / max(int(element.attrib[side]) for side in ("width", "height")))
    if zoom < 0.5:
        raise Refusal("limit", "the picture is too large for a PNG", help="end the file's name in .svg")
    write_output(path, bytes(svg_to_bytes(svg_string=text, zoom=zoom)))
