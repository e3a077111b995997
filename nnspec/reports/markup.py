"""HTML and SVG as element trees, so that users' text can only ever be text."""

import base64
import io
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import Element

from nnspec.diagnostics.render import cells, printable

if TYPE_CHECKING:
    from PIL.Image import Image

Child = Element | str | None


def tag(name: str, /, *children: Child | Iterable[Child], **attributes: Any) -> Element:
    """In an attribute's name, `_` stands for `-`; `class_` is `class`."""
    element = Element(
        name,
        {
            key.rstrip("_").replace("_", "-"): f"{round(value, 2):g}"
            if isinstance(value, float)
            else str(value)
            for key, value in attributes.items()
            if value is not None
        },
    )
    for group in children:
        for child in [group] if group is None or isinstance(group, Element | str) else group:
            if isinstance(child, Element):
                element.append(child)
            elif child:
                text = "\n".join(map(printable, child.split("\n")))
                if len(element):
                    element[-1].tail = (element[-1].tail or "") + text
                else:
                    element.text = (element.text or "") + text
    return element


def table(header: Sequence[str], rows: Iterable[Sequence[Child]], left: int = 1) -> Element:
    """The first `left` columns are text, and the others numbers. A long table scrolls."""

    def line(kind: str, values: Sequence[Child]) -> Element:
        return tag(
            "tr", (tag(kind, each, class_=None if place < left else "n") for place, each in enumerate(values))
        )

    whole = tag("table", tag("thead", line("th", header)), tag("tbody", (line("td", row) for row in rows)))
    return tag("div", whole, class_="scroll")


def prose(message: str) -> list[Child]:
    """A message, with what it has in backticks as code."""
    return [tag("code", part) if place % 2 else part for place, part in enumerate(message.split("`"))]


def shortened(text: object, most: int) -> str:
    """`most` counts the cells of a terminal, where Chinese takes two."""
    whole = cut = printable(str(text)[: most + 1])
    while cells(cut) > most - (cut != whole):
        cut = cut[:-1]
    return cut if cut == whole else f"{cut}…"


def png_uri(image: Image) -> str:
    image.save(file := io.BytesIO(), "png")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
