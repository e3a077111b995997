"""A located mistake."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from nnspec.diagnostics.codes import ERRORS, WARNINGS


@dataclass(frozen=True, eq=False)
class Source:
    """A text that values came from: a file, a dictionary or one `--set`."""

    name: str
    text: str
    folder: Path  # what relative paths in it start from
    extended_at: Span | None = None

    @cached_property
    def lines(self) -> list[str]:
        return re.split(r"\r\n|\r|\n", self.text)


class Span(NamedTuple):
    """A stretch of a source. Lines and columns count from 1, and the end is exclusive."""

    source: Source
    line: int
    column: int
    end_line: int
    end_column: int

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    def seen_from(self, other: Span | None) -> str:
        """The shortest way to name this place in a message about `other`."""
        if other is not None and other.source is self.source:
            return f"line {self.line}"
        return f"{self.source.name}:{self.line}"


Related = tuple[tuple[str, Span], ...]


@dataclass(frozen=True)
class Problem:
    code: str
    message: str
    span: Span | None = None
    label: str = ""  # stands beside the underline
    notes: tuple[str, ...] = ()
    help: str | None = None
    related: Related = ()  # other places that take part, each with its role

    def __post_init__(self) -> None:
        if self.code not in ERRORS and self.code not in WARNINGS:
            raise KeyError(f"{self.code} is not in codes.py")

    @property
    def severity(self) -> str:
        return "warning" if self.code in WARNINGS else "error"

    @property
    def places(self) -> Related:
        """The related places, then the `extends` lines that brought this file in."""
        places = list(self.related)
        span = self.span
        while span and (span := span.source.extended_at):
            places.append(("extended here", span))
        return tuple(places)

    def as_json(self) -> dict[str, Any]:
        return {
            "severity": self.severity,
            "code": self.code,
            "message": self.message,
            "file": self.span.source.name if self.span else None,
            "line": self.span.line if self.span else None,
            "column": self.span.column if self.span else None,
            "help": self.help,
            "notes": [*self.notes, *(f"{span}: {role}" for role, span in self.places)],
        }
