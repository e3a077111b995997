"""Rows as a source reads them, before anything is fitted."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from nnspec.data.stored import Stored
from nnspec.data.stores import Store, as_tensor, pieces
from nnspec.diagnostics import Refusal, closest, suggest

Array = np.ndarray[Any, Any]
Label = bool | int | float | str


class Coded(NamedTuple):
    """A column as positions in its list of different values; -1 is a missing value."""

    codes: Array
    values: list[Any]

    @staticmethod
    def of(values: Array) -> Coded:
        distinct = np.unique(values)
        codes = distinct.searchsorted(values)  # far quicker than `return_inverse`, where values are few
        labels = [label_of(value) for value in distinct.tolist()]
        return Coded(codes.reshape(values.shape), labels).mapped(labels)

    def mapped(self, values: Sequence[Any]) -> Coded:
        """With each value replaced. Equal ones merge, and None is missing."""
        positions = {
            value: index
            for index, value in enumerate(dict.fromkeys(each for each in values if each is not None))
        }
        return Coded(self.looked_up([positions.get(value, -1) for value in values], -1), list(positions))

    def looked_up(self, table: Sequence[Any], missing: Any) -> Array:
        return np.array([*table, missing])[self.codes]

    def counts(self, rows: Array) -> Array:
        return np.bincount(self.codes[rows].ravel() + 1, minlength=len(self.values) + 1)[1:]


def label_of(value: Any) -> Label | None:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, float):
        return None if not np.isfinite(value) else int(value) if value.is_integer() else value
    return value


def label_key(label: Label) -> str:
    """Labels that differ only in letter case, spacing or how a number is written are one label."""
    text = " ".join(unicodedata.normalize("NFKC", str(label)).split()).casefold()
    return re.sub(r"^([-+]?\d+)[.,]0*$", r"\1", text).removeprefix("+") if text[-1:] in "0123456789" else text


class TableLayout(Stored):
    """How the training table was read, for files that come later."""

    names: list[str]
    has_header: bool
    separator: str
    categories: list[str] = []  # the columns that were stated to be categories
    decimal_marks: dict[str, str] = {}  # of the columns where that was settled
    day_first: dict[str, bool] = {}  # of the date columns where that was settled


class Rows:
    """Named arrays of equal length. A table has the same methods, and converts its columns on demand."""

    full_range = 1.0  # of pixels that are not bytes
    sorted_by: str | None = None

    def __init__(self, origin: str, columns: dict[str, Any], ids: Sequence[Any] | None = None) -> None:
        self.origin, self.columns = origin, columns
        self.names = list(columns)
        lengths = {name: _length(column) for name, column in columns.items()}
        if len(set(lengths.values())) > 1:
            sizes = ", ".join(f"`{name}` has {length:,}" for name, length in lengths.items())
            raise Refusal("invalid-data", f"the arrays of {origin} differ in their rows: {sizes}")
        self.count = next(iter(lengths.values()), 0)
        self.ids: Sequence[Any] = range(self.count) if ids is None else ids

    def chunks(self, size: int) -> Iterator[Rows]:
        """The rows in order, about `size` at a time where that saves memory."""
        if not all(isinstance(column, list) for column in self.columns.values()):
            yield self
            return
        for start in range(0, self.count, size):
            part = slice(start, start + size)
            yield Rows(
                self.origin, {name: files[part] for name, files in self.columns.items()}, self.ids[part]
            )

    def layout(self) -> TableLayout | None:
        return None

    def is_stated(self, name: str) -> bool:
        """Whether the spec gives the column's type."""
        return False

    def is_typed_by_hand(self, name: str) -> bool:
        """Whether the column's labels can have slips of letter case or spacing."""
        return False

    def texts(self, name: str) -> Coded:
        return self.labels(name)

    def has(self, name: str) -> bool:
        return name in self.names

    def require(self, name: str) -> Any:
        if not self.has(name):
            raise Refusal("invalid-data", f"{self.origin} has no `{name}`", help=suggest(name, self.names))
        return self.columns[name]

    def column(self, written: str | int, at: str | None) -> str:
        """The name of a column that the spec gives at the path `at`."""
        if not self.has(str(written)):
            raise Refusal(
                "invalid-data",
                f"{self.origin} has no `{written}`",
                at=at,
                help=suggest(str(written), self.names),
            )
        return str(written)

    def type_of(self, name: str) -> str:
        column = self.require(name)
        is_text = isinstance(column, Coded) or (isinstance(column, np.ndarray) and column.dtype.kind in "US")
        return "category" if is_text else "number"

    def is_whole(self, name: str) -> bool:
        """Whether the numbers of a column are written as integers."""
        return not self.array(name).dtype.is_floating_point

    def files(self, name: str) -> list[str] | None:
        """The image files in a column, if that is what it holds."""
        column = self.require(name)
        return column if isinstance(column, list) else None

    def array(self, name: str) -> Store:
        column = self.require(name)
        if isinstance(column, list | Coded) or (
            isinstance(column, np.ndarray) and column.dtype.kind not in "biuf"
        ):
            raise Refusal(
                "invalid-data",
                f"`{name}` in {self.origin} must hold numbers",
                help="for words and dates, pass a data frame",
            )
        return as_tensor(column) if isinstance(column, np.ndarray) else column

    def numbers(self, name: str) -> Array:
        """As float64; NaN is a missing value."""
        if isinstance(column := self.require(name), Coded) and not any(
            isinstance(each, str) for each in column.values
        ):
            return column.looked_up(column.values, np.nan).astype(np.float64)
        return torch.cat(list(pieces(self.array(name)))).double().numpy()

    def labels(self, name: str) -> Coded:
        column = self.require(name)
        if isinstance(column, Coded):
            return column
        values = (
            column if isinstance(column, np.ndarray) else torch.cat(list(pieces(self.array(name)))).numpy()
        )
        return Coded.of(values[:, 0] if values.shape[1:] == (1,) else values)

    def dates(self, name: str) -> Array:
        """As seconds since 1970; NaN is a missing value."""
        return self.numbers(name)


def _length(column: Any) -> int:
    if isinstance(column, list):
        return len(column)
    shape = (column.codes if isinstance(column, Coded) else column).shape
    return shape[0] if shape else 0


@dataclass
class Reading:
    """What a source gives: rows to split, and the parts that it holds out itself."""

    rows: Rows
    held_out: dict[str, Rows] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def require_exists(path: Path, at: str | None) -> None:
    if len(str(path)) > 1000 or any(len(part) > 250 for part in path.parts):
        raise Refusal(
            "unreadable-file",
            f"`{str(path)[:40]}...` is too long for a path",
            at=at,
            help="save the text in a file",
        )
    if not path.exists():
        siblings = [each.name for each in path.parent.iterdir()][:1000] if path.parent.is_dir() else []
        match = closest(path.name, siblings)
        help = (
            f"did you mean `{match}`?" if match else at and "a path in a spec starts from the spec's folder"
        )
        raise Refusal("unreadable-file", f"`{path}` does not exist", at=at, help=help)
