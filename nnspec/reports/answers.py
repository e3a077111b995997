"""The part of a report that depends on the task."""

from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from nnspec.reports.charts import Series, chart, histogram
from nnspec.reports.classes import class_cards, class_figures
from nnspec.reports.evidence import Answers, Classified, Estimated, Example, Labelled, Measured, Rebuilt
from nnspec.reports.markup import shortened, table, tag
from nnspec.reports.page import card, row


def answer_rows(found: Answers) -> Iterator[Element]:
    match found:
        case Classified():
            yield row(*class_cards(found))
            yield row(_examples("Predictions", found.samples), _examples("Worst mistakes", found.mistakes))
        case Labelled():
            yield row(class_figures(found.labels, found.counts, "Each label"))
        case Estimated():
            for value in found.values:
                if found.is_series:
                    steps = range(1, len(value.truth) + 1)
                    lines = [Series("true", steps, value.truth), Series("forecast", steps, value.guess)]
                    yield row(chart(f"{value.name}: the latest forecasts", lines, "step", size=(860, 280)))
                yield row(*_scatters(value, found.feature))
            yield row(_examples("Worst mistakes", found.mistakes))
        case Rebuilt():
            pairs = (
                tag("figure", tag("img", src=given, alt="input"), tag("img", src=made, alt="reconstruction"))
                for given, made in found.pairs
            )
            yield row(card("Inputs, over their reconstructions", tag("div", pairs, class_="gallery")))
        case _:
            yield row(
                card(
                    "Sample text, after the prompt in bold",
                    tag("pre", tag("b", found.prompt), found.continuation),
                )
            )


def _scatters(value: Measured, feature: tuple[str, list[float]] | None) -> Iterator[Element]:
    if feature:
        x, y = zip(*sorted(zip(feature[1], value.guess, strict=True)), strict=True)
        lines = [Series("true", feature[1], value.truth, "dots"), Series("fitted", x, y)]
        yield chart(f"{value.name}: the fitted line", lines, feature[0])
    ends = [min(value.truth), max(value.truth)]
    dots = [Series("", value.truth, value.guess, "dots"), Series("", ends, ends, "guide")]
    yield chart(f"{value.name}: predicted against true", dots, "true")
    errors = [truth - guess for truth, guess in zip(value.truth, value.guess, strict=True)]
    level = Series("", [min(value.guess), max(value.guess)], [0, 0], "guide")
    yield chart(
        "residuals (true less predicted)", [Series("", value.guess, errors, "dots"), level], "predicted"
    )
    if not feature:
        yield chart("how often each residual occurs", [histogram(errors)], "residual")


def _examples(title: str, examples: Sequence[Example]) -> Element | None:
    def chance(each: Example) -> str:
        return "" if each.chance is None else f" ({each.chance:.0%})"

    if not examples:
        return None
    if examples[0].picture is None:
        rows = (
            [
                tag("span", each.text) if each.text else each.id,
                shortened(each.truth, 30),
                shortened(each.guess, 30) + chance(each),
            ]
            for each in examples
        )
        return card(title, table(["row", "true", "predicted"], rows, left=3))
    figures = (
        tag(
            "figure",
            tag("img", src=each.picture, alt=f"row {each.id}", title=each.id),
            tag(
                "figcaption",
                tag(
                    "b",
                    shortened(each.guess, 30) + chance(each),
                    class_=None if each.guess == each.truth else "wrong",
                ),
                None if each.guess == each.truth else tag("span", f"is {shortened(each.truth, 30)}"),
            ),
        )
        for each in examples
    )
    return card(title, tag("div", figures, class_="gallery"))
