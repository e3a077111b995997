"""How a classifier did, class by class."""

from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from nnspec.diagnostics.wording import number
from nnspec.reports.evidence import Classified
from nnspec.reports.markup import png_uri, shortened, table, tag
from nnspec.reports.page import card
from nnspec.reports.svg import PALETTE, label, picture, text_width

_MOST_LABELLED = 20  # classes in a matrix with names and counts
_MOST_LISTED = 2000


def class_figures(names: Sequence[str], counts: Sequence[tuple[int, int, int]], title: str) -> Element:
    """`counts` has the true, the predicted and the right rows of each. A long list starts with the worst."""
    rows = [
        (
            name,
            true,
            right / guessed if guessed else None,
            right / true if true else None,
            2 * right / (true + guessed),
        )
        for name, (true, guessed, right) in zip(names, counts, strict=True)
        if true or guessed
    ]
    if len(rows) > _MOST_LABELLED:
        rows.sort(key=lambda each: each[-1])
        title += ", the worst first" if len(rows) <= _MOST_LISTED else f", the {_MOST_LISTED:,} worst"
    cells = ([shortened(name, 40), *map(number, figures)] for name, *figures in rows[:_MOST_LISTED])
    return card(title, table(["", "rows", "precision", "recall", "f1"], cells))


def class_cards(found: Classified) -> list[Element]:
    true, guessed, right, confused = (Counter[int]() for _ in range(4))
    for truth, guess, count in found.confusion:
        true[truth] += count
        guessed[guess] += count
        right[truth] += count * (truth == guess)
    everyone = range(len(found.classes))
    figures = class_figures(found.classes, [(true[n], guessed[n], right[n]) for n in everyone], "Each class")
    if len(everyone) <= _MOST_LABELLED:
        return [card("Confusion matrix", _matrix(found, everyone, true)), figures]
    for truth, guess, count in sorted(found.confusion, key=lambda each: -each[2]):
        if truth != guess and len(confused.keys() | {truth, guess}) <= _MOST_LABELLED:
            confused.update({truth: count, guess: count})
    title = f"Confusion matrix of the {len(confused)} most confused classes"
    return [
        *([card(title, _matrix(found, list(confused), true))] if confused else []),
        card(f"All {len(everyone):,} classes: true downwards, predicted across", _overview(found, true)),
        figures,
    ]


def _matrix(found: Classified, shown: Sequence[int], true: Counter[int]) -> Element:
    counts = {(truth, guess): count for truth, guess, count in found.confusion}
    names = [shortened(found.classes[each], 16) for each in shown]
    side = max(20, min(56, 380 // len(shown)))
    longest = max(text_width(name, 11) for name in names)
    left, size = longest + 28, side * len(shown)
    is_upright = longest <= side
    below = size + (36 if is_upright else 34 + 0.72 * longest)
    parts = []
    for place, (truth, name) in enumerate(zip(shown, names, strict=True)):
        middle = (place + 0.5) * side
        parts.append(label(left - 6, middle + 4, name, "end", font_size=11))
        turned = None if is_upright else f"rotate(-45 {left + middle:.0f} {size + 14})"
        parts.append(
            label(
                left + middle,
                size + 14,
                name,
                "middle" if is_upright else "end",
                font_size=11,
                transform=turned,
            )
        )
        for column, guess in enumerate(shown):
            if count := counts.get((truth, guess)):
                colour, share = PALETTE[0 if truth == guess else 4], count / true[truth]
                hint = f"{found.classes[truth]} taken for {found.classes[guess]}: {count:,} ({share:.0%})"
                box = {
                    "x": left + column * side + 0.5,
                    "y": place * side + 0.5,
                    "width": side - 1,
                    "height": side - 1,
                }
                digits = min(11, 1.6 * side / len(str(count)))
                parts.append(
                    tag(
                        "g",
                        tag("title", hint),
                        tag("rect", rx=2, fill=colour, fill_opacity=0.08 + 0.62 * share**0.6, **box),
                        label(
                            left + (column + 0.5) * side, middle + 4, str(count), "middle", font_size=digits
                        ),
                    )
                )
    faint = {"font_size": 11, "opacity": 0.7}
    parts += [
        tag(
            "rect",
            x=left,
            y=0.5,
            width=size,
            height=size - 1,
            fill="none",
            stroke="currentColor",
            opacity=0.15,
        ),
        label(left + size / 2, below - 4, "predicted", "middle", **faint),
        label(-size / 2, 10, "true", "middle", transform="rotate(-90)", **faint),
    ]
    return picture(left + size + 4, below, "confusion matrix", parts)


def _overview(found: Classified, true: Counter[int]) -> Element:
    """Past the picture's size, neighbouring classes share a pixel."""
    from PIL import Image, ImageColor

    side = min(len(found.classes), 250)
    image, colours = Image.new("RGBA", (side, side)), [ImageColor.getrgb(PALETTE[n])[:3] for n in (4, 0)]
    for truth, guess, count in sorted(found.confusion, key=lambda each: each[2] / true[each[0]]):
        place = (guess * side // len(found.classes), truth * side // len(found.classes))
        image.putpixel(place, (*colours[truth == guess], round(60 + 195 * (count / true[truth]) ** 0.5)))
    return tag("img", src=png_uri(image), alt="the whole confusion matrix")
