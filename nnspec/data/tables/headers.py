"""Finding where a table starts, and whether its first row names the columns."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from nnspec.data.tables.values import MISSING
from nnspec.diagnostics import Refusal

Row = Sequence[str | None]  # None is past the end of a short row
_NUMERIC = re.compile(r"[-+(]?[$€£¥]? ?[.,]?\d[\d.,:/ 'eET+Z-]*[%)$€£¥]?")


def name_key(name: str) -> str:
    """Names that differ only in letter case or spacing are one name."""
    return re.sub(r"[\s_]+", " ", name).strip().casefold()


class Expectation(NamedTuple):
    """What the spec, or the training table, says about a file."""

    header: bool | None = None
    names: Sequence[str] = ()  # some or all of its columns
    positions: Sequence[Sequence[str]] = ()  # the names to try, by their number, if it has no header
    sheet: str | None = None
    separator: str = ","  # of the training table
    texts: Sequence[str] = ()  # the columns whose spelling matters

    def known_width(self, line: str) -> int:
        """The number of cells, if `line` is the training table's kind of header."""
        cells = [name_key(cell.strip('" \n')) for cell in line.split(self.separator)]
        return (
            len(cells)
            if self.positions and self.names and set(map(name_key, self.names)) <= set(cells)
            else 0
        )

    def is_one_column(self, lines: Sequence[str]) -> bool:
        """A file with only a column of text has no separator, however many commas the text has."""
        if not self.positions or len(self.positions[-1]) != 1:
            return False
        if self.header is False:
            return not any(self.separator in line for line in lines)
        return name_key(lines[0].strip().strip('"')) == name_key(self.positions[-1][0])


def find_header(head: Sequence[Row], origin: str, expected: Expectation) -> tuple[int, list[str], bool]:
    """The number of rows before the data, the names, and whether the file gave them."""
    rows = [[cell.strip() for cell in row if cell is not None] for row in head]
    extents = [max((index + 1 for index, cell in enumerate(row) if cell), default=0) for row in rows]
    usual = sorted(extents)[len(extents) * 3 // 4]
    wanted = set(map(name_key, expected.names))

    def names_columns(index: int) -> bool:
        return bool(wanted & set(map(name_key, rows[index]))) and (extents[index] > 1 or usual == 1)

    # Titles come before the first row that reaches across the table.
    start = next(
        (
            index
            for index, extent in enumerate(extents)
            if extent >= min(2, usual) and len(rows[index]) >= usual
        ),
        0,
    )
    has_header = expected.header
    if has_header is not False:
        wide = [
            index for index in range(start, min(len(rows), 30)) if 2 * sum(map(bool, rows[index])) > usual
        ]
        named = next((index for index in wide if names_columns(index)), None)
        if named is not None or (wide and _is_header(rows[wide[0]], rows[wide[0] + 1 :])):
            start, has_header = wide[0] if named is None else named, True
    if has_header:
        # A last column with no name and no values comes from a trailing separator.
        width = max(extents[start], min(len(rows[start]), max(extents[start:])))
        names = [name or f"column_{index}" for index, name in enumerate(rows[start][:width])]
        if twice := next((name for index, name in enumerate(names) if name in names[:index]), None):
            raise Refusal("invalid-data", f"{origin} has two columns called `{twice}`", help="rename one")
        return start + 1, names, True
    widths = range(max(extents[start:]), len(rows[start]) + 1)
    known = next((each for each in expected.positions if len(each) in widths), None)
    return start, list(known or map(str, range(min(widths.start, len(rows[start]))))), False


def _is_header(first: list[str], rest: list[list[str]]) -> bool:
    """A name differs in kind from the values below it."""
    verdicts = []
    for index, name in enumerate(first):
        below = [row[index] for row in rest if index < len(row) and row[index].lower() not in MISSING]
        if not below or name.lower() in MISSING:
            continue
        if sum(bool(_NUMERIC.fullmatch(cell)) for cell in below) > 0.8 * len(below):
            if not _NUMERIC.fullmatch(name):
                return True
            verdicts.append(False)
        elif name_key(name) in map(name_key, below):
            return False
        elif 10 * len(set(below)) <= len(below):
            return True
    return all(verdicts)
