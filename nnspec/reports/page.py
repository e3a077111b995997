"""One HTML file that needs nothing else: no script, no request, and both a light and a dark theme."""

from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from nnspec.reports.markup import Child, tag

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def page(title: str, *content: Child | Iterable[Child]) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("link", rel="icon", href="data:,"),
        tag("title", title),
        tag("style", Path(__file__).with_suffix(".css").read_text(encoding="utf-8")),
    )
    return f"<!doctype html>\n{html(tag('html', head, tag('body', tag('h1', title), *content), lang='en'))}\n"


def html(element: Element) -> str:
    return tostring(element, encoding="unicode", method="html")


def card(title: str, *content: Child | Iterable[Child]) -> Element:
    return tag("section", tag("h3", title) if title else None, *content, class_="card")


def row(*cards: Element | None, kind: str = "") -> Element:
    """Side by side where there is room. A picture gets a card of its own."""
    framed = (card("", each) if each is not None and each.tag == "svg" else each for each in cards)
    return tag("div", framed, class_=f"row {kind}".strip())


def headlines(figures: Iterable[tuple[str, str]]) -> Element:
    return tag("div", (card("", tag("b", value), name) for name, value in figures), class_="headlines")
