"""Phrases that many messages share."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

SHOWN = 12


def closest(name: str, options: Iterable[str]) -> str | None:
    """The option that `name` was probably meant to be, if one is close."""
    by_letters = {_letters(option): option for option in options}
    letters = _letters(name[:100])
    # torch's own spellings: BatchNorm2d, CrossEntropyLoss, OneCycleLR.
    for spelling in (letters, re.sub(r"([123]d|loss|lr)$", "", letters), letters + "2d"):
        if spelling in by_letters:
            return by_letters[spelling]
    matches = get_close_matches(letters, by_letters, n=1, cutoff=0.7)
    return by_letters[matches[0]] if matches else None


def suggest(name: str, options: Iterable[str]) -> str | None:
    """A repair for an unknown name: the close option, or else the options."""
    options = list(options)
    if match := closest(name, options):
        return f"did you mean `{match}`?"
    return f"choose from {listing(options, 'or')}" if options else None


def listing(names: Iterable[object], conjunction: str = "and") -> str:
    quoted = [f"`{name}`" for name in names]
    if len(quoted) > SHOWN:
        quoted[SHOWN - 1 :] = [f"{len(quoted) - SHOWN + 1} more"]
    return f"{', '.join(quoted[:-1])} {conjunction} {quoted[-1]}" if len(quoted) > 1 else "".join(quoted)


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def number(value: float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, int) or 1e4 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:.4f}" if 1e-3 <= abs(value) < 1e4 or value == 0 else f"{value:.3g}"


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
