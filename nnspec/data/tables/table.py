"""A table's columns, typed and converted on demand."""

import copy
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nnspec.data.rows import Array, Coded, Rows, TableLayout
from nnspec.data.stores import Store
from nnspec.data.tables import values as spelled
from nnspec.data.tables.database import Cells
from nnspec.data.tables.headers import name_key
from nnspec.diagnostics import Refusal, suggest

_SAMPLE = 1000


class Table(Rows):
    def __init__(self, origin: str, cells: Cells, folder: Path) -> None:
        self.origin, self.cells, self.folder = origin, cells, folder
        self.names, self.run = cells.names, cells.database.run
        self.count, self.first, self.last = self.run(
            "select count(*), min(rowid), max(rowid) from cells"
        ).fetchone()
        self.places = {name: index for index, name in enumerate(self.names)}
        self.ids: Sequence[Any] = range(self.count)
        self.stride = max(1, self.count // _SAMPLE)
        self.samples: dict[str, list[str]] = {}
        self.marks: dict[str, str] = {}  # the decimal marks that this table or the training table settled
        self.stated: dict[str, str] = dict.fromkeys(
            cells.categories, "category"
        )  # the types that the spec or the training table gives
        self.types: dict[str, str] = {}
        self.day_first: dict[str, bool] = {}
        self.converted: dict[tuple[str, str], Any] = {}
        self.order: Array | None = None
        self.where = "true"

    def chunks(self, size: int) -> Iterator[Rows]:
        done = 0
        for start in range(self.first, self.last + 1, size) if self.count else ():
            chunk = copy.copy(self)
            chunk.converted, chunk.where = {}, f"rowid between {start} and {start + size - 1}"
            chunk.count = self.run(f"select count(*) from cells where {chunk.where}").fetchone()[0]
            chunk.ids, done = range(done, done + chunk.count), done + chunk.count
            yield chunk

    def sort(self, column: str, order: Array) -> None:
        self.sorted_by, self.order, self.ids, self.converted = column, order, order.tolist(), {}

    def layout(self) -> TableLayout:
        return TableLayout(
            names=self.names,
            has_header=self.cells.has_header,
            separator=self.cells.separator,
            categories=[name for name, kind in self.stated.items() if kind == "category"],
            decimal_marks=self.marks,
            day_first=self.day_first,
        )

    def _find(self, name: str) -> int | None:
        if name in self.places:
            return self.places[name]
        similar = [index for index, each in enumerate(self.names) if name_key(each) == name_key(name)]
        return similar[0] if len(similar) == 1 else None

    def has(self, name: str) -> bool:
        return self._find(name) is not None

    def column(self, written: str | int, at: str | None) -> str:
        index = (
            self._find(written)
            if isinstance(written, str)
            else written
            if written < len(self.names)
            else self._find(str(written))
        )
        if index is None:
            help = suggest(str(written), self.names)
            if not self.cells.has_header and isinstance(written, str):
                help = "its first row looks like data: use positions from 0, or set `header: true`"
            raise Refusal("invalid-data", f"{self.origin} has no column `{written}`", at=at, help=help)
        return self.names[index]

    def require(self, name: str) -> str:
        """SQL for the column's text."""
        return self.cells.text(self._index(name))

    def _index(self, name: str) -> int:
        return self.places[self.column(name, None)]

    def _sample(self, name: str) -> list[str]:
        """Different cells from all through the column, other than those that may mean a missing value."""
        if name not in self.samples:
            column = self.require(name)
            for spread in (self.stride, 1):  # the second is for a column that is seldom filled
                rows = (
                    f"from cells where case when hash(rowid) % {spread} = "
                    f"0 then not {spelled.is_missing(column)} else false end"
                )
                found = self.run(f"select {column} {rows} limit {2 * _SAMPLE}").fetchall()
                if found:
                    break
            self.samples[name] = list(dict.fromkeys(row[0].strip() for row in found))
        return self.samples[name]

    def is_stated(self, name: str) -> bool:
        return name in self.stated

    def is_typed_by_hand(self, name: str) -> bool:
        return self.stated.get(name) != "category"

    def type_of(self, name: str) -> str:
        if name not in self.types:
            self.types[name] = self.stated.get(name) or self._infer(name)
        return self.types[name]

    def _infer(self, name: str) -> str:
        if self._index(name) in self.cells.parsed:
            return "number"
        sample = self._sample(name)
        numbers = sum(bool(spelled.decimal_marks(cell)) for cell in sample)
        if sample and all(cell.lower() in spelled.FLAGS for cell in sample):
            return (
                "boolean"
                if all(str(each).lower() in spelled.FLAGS for each in self.texts(name).values)
                else "category"
            )
        # With many different numbers, a cell that is none is a slip, and converting will name it.
        if numbers > 20 and numbers >= 0.8 * len(sample):
            return "number"
        if numbers == len(sample):
            column = self.require(name)
            words = self.run(
                f"select 1 from cells where {self._unread(column, spelled.number(column, self._mark(name)))} limit 1"
            )
            is_words = not sample and len(self.texts(name).values) > 1  # such as `None` beside `NA`
            return "category" if words.fetchone() or is_words else "number"
        return (
            "date"
            if sum(bool(spelled.DATE_LIKE.fullmatch(cell)) for cell in sample) >= 0.9 * len(sample)
            else "category"
        )

    def is_whole(self, name: str) -> bool:
        return (
            not any(self._mark(name) in cell for cell in self._sample(name)[:100])
            and not (self.numbers(name) % 1 > 0).any()
        )

    def _file_marks(self) -> set[str]:
        """The decimal marks that other columns settle."""
        marks = set()
        for sample in map(self._sample, self.names[:100]):
            if 2 * sum(bool(spelled.decimal_marks(cell)) for cell in sample[:20]) > len(sample[:20]):
                marks |= spelled.settled_marks(sample[:200])
        return marks

    def _mark(self, name: str) -> str:
        """The column's decimal mark. `1,234` alone does not tell, but its neighbours or the separator can."""
        sample = self._sample(name)
        if not any("." in cell or "," in cell for cell in sample):
            return "," if self.cells.separator == ";" and self._file_marks() == {","} else "."
        marks = spelled.settled_marks(sample[:200]) or spelled.settled_marks(sample) or self._file_marks()
        if len(marks) == 1:
            self.marks[name] = marks.pop()
        if name in self.marks:
            return self.marks[name]
        comma = next((cell for cell in sample if "," in cell), None)
        if comma is None or self.cells.separator in ",;":
            return "," if comma and self.cells.separator == ";" else "."
        message = f"is the comma in `{comma}` a decimal mark? Column `{name}` of {self.origin} does not tell"
        raise Refusal("invalid-data", message, help="write the numbers with a decimal point and no grouping")

    @staticmethod
    def _unread(column: str, conversion: str) -> str:
        return f"case when ({conversion}) is null then not {spelled.is_missing(column)} else false end"

    def _fetch(self, expression: str) -> Any:
        values = self.run(f"select {expression} as v from cells where {self.where}").fetchnumpy()["v"]
        return values if self.order is None else values[self.order]

    def _converted(self, name: str, kind: str, conversion: str) -> Array:
        values, column = self._fetch(conversion), self.require(name)
        if np.ma.is_masked(values):
            query = (
                f"select {column} from cells where {self.where} and "
                f"{self._unread(column, conversion)} order by rowid limit 1"
            )
            if unread := self.run(query).fetchone():
                message = f"column `{name}` of {self.origin} holds `{unread[0][:60]}`, which is not a {kind}"
                help = (
                    f"correct the cell or leave it empty; or, "
                    f"if the column holds labels, set `types: {{{name}: category}}`"
                )
                raise Refusal("invalid-data", message, help=help)
        return np.ma.filled(values, np.nan)

    def numbers(self, name: str) -> Array:
        if (name, "number") not in self.converted and (index := self._index(name)) in self.cells.parsed:
            self.converted[name, "number"] = np.ma.filled(self._fetch(f"c{index}"), np.nan)
        if (name, "number") not in self.converted:
            column, sample = self.require(name), self._sample(name)
            is_flag = any(cell.lower() in spelled.FLAGS for cell in sample) and not any(
                map(spelled.decimal_marks, set(sample) - {"0", "1"})
            )
            conversion = spelled.flag(column) if is_flag else spelled.number(column, self._mark(name))
            self.converted[name, "number"] = self._converted(name, "number", conversion)
        return self.converted[name, "number"]

    def dates(self, name: str) -> Array:
        if (name, "date") not in self.converted:
            self.converted[name, "date"] = self._converted(
                name, "date", spelled.seconds(self.require(name), self._is_day_first(name))
            )
        return self.converted[name, "date"]

    def _is_day_first(self, name: str) -> bool:
        column = self.require(name)
        doubtful = next(
            (cell for cell in self._sample(name) if re.match(r"\d\d?[-/.]\d\d?[-/.]", cell)), None
        )
        if doubtful is None:
            return True
        day, month = (spelled.seconds(column, order) for order in (True, False))
        query = (
            f"select count({day}), count({month}), "
            f"count_if({day} <> {month}) from (select distinct {column} from cells)"
        )
        as_day, as_month, different = self.run(query).fetchone()
        if as_day != as_month:
            self.day_first[name] = as_day > as_month
        elif (
            name not in self.day_first and different and "." not in doubtful[:3]
        ):  # with dots, the day comes first
            message = (
                f"does `{doubtful}` start with the day or the month? "
                f"Column `{name}` of {self.origin} does not tell"
            )
            help = f"set `types: {{{name}: day_first}}` or `month_first`, or write dates as 2024-12-31"
            raise Refusal("invalid-data", message, help=help)
        return self.day_first.get(name, True)

    def texts(self, name: str) -> Coded:
        if (name, "text") not in self.converted:
            column = self.require(name)
            self.run(
                f"create or replace type word as enum (select distinct "
                f"{column} as v from cells where {self.where} order by v)"
            )
            cells = self.run("select enum_range(null::word)").fetchone()[0]
            codes = self._fetch(f"enum_code({column}::word)::integer")
            self.converted[name, "text"] = Coded(codes, cells).mapped(
                [cell.strip() or None for cell in cells]
            )
        return self.converted[name, "text"]

    def labels(self, name: str) -> Coded:
        if (name, "label") not in self.converted:
            self.converted[name, "label"] = self._labels(name)
        return self.converted[name, "label"]

    def _labels(self, name: str) -> Coded:
        """In a column of numbers, `1` and `1.0` are one label and `NA` is none; among words, `NA` is a word."""
        if self._index(name) in self.cells.parsed and self.stated.get(name) != "category":
            return Coded.of(self.numbers(name))
        texts = self.texts(name)
        if name in self.cells.flags:
            return texts.mapped([text == "true" for text in texts.values])
        if self.stated.get(name) == "category" and not all(
            re.fullmatch(r"0|-?[1-9]\d{0,14}", text) for text in texts.values
        ):
            return texts
        present = [text for text in texts.values if text.lower() not in spelled.MISSING]
        if present and all(
            spelled.decimal_marks(text) and not re.match(r"0\d|\d{16}|.*[^-+\d.,]", text) for text in present
        ):
            return Coded.of(self.numbers(name))
        return texts

    def files(self, name: str) -> list[str]:
        texts = self.texts(name)
        if (texts.codes < 0).any():
            raise Refusal(
                "invalid-data", f"column `{name}` of {self.origin} has an empty cell where an image is needed"
            )
        paths = [str(self.folder / text.replace("\\", "/")) for text in texts.values]
        return [paths[code] for code in texts.codes]

    def array(self, name: str) -> Store:
        raise Refusal("invalid-data", f"{self.origin} is a table, and the model takes arrays")
