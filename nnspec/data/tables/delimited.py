"""CSV and its relatives."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import duckdb

from nnspec.data.tables.database import Cells, Database, literal
from nnspec.data.tables.headers import Expectation, Row, find_header
from nnspec.diagnostics import Refusal

_SAMPLE_BYTES = 2**17
_HEAD_ROWS = 500
_SPARE = 3  # columns read past the usual width, to notice a row that is too long
_NEVER = "\x1e"  # stands for null, so that only a missing cell is null and an empty one is not
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?(e[-+]?\d+)?")


def load_delimited(
    database: Database, path: Path, pattern: str, origin: str, expected: Expectation, separator: str | None
) -> Cells:
    """`path` is UTF-8, and `pattern` names it in SQL."""
    with path.open(encoding="utf-8") as file:
        lines = file.readlines(_SAMPLE_BYTES)
        lines += [file.readline() for _ in range(50 - len(lines))]
    is_dense = all(line.strip() for line in lines[:2])
    if not (lines := [line for line in lines if line.strip()]):
        raise Refusal("invalid-data", f"{origin} is empty")
    if expected.is_one_column(lines):
        separator, width = "\x1f", 1
    elif (width := expected.known_width(lines[0])) > 1:
        separator = expected.separator
    else:
        separator, width = _sniff(database, lines, separator)
    database.make_room(width)
    quote = (
        '"' if separator != "\t" or _quotes_are_balanced(lines) else ""
    )  # in TSV they can be mere characters
    dialect = (
        f"{pattern}, auto_detect = false, header = false, "
        f"hive_partitioning = false, delim = {literal(separator)}, "
    )
    dialect += f"quote = '{quote}', escape = '{quote}', buffer_size = 4194304, max_line_size = 2097152"
    reader = (
        f"read_csv({dialect}, columns = {_columns(width + _SPARE, {})}, "
        f"nullstr = '{_NEVER}', null_padding = true, parallel = false)"
    )
    filled_rows = f"select * from {reader} where {_any_filled(range(width + _SPARE), {})}"
    if not (head := database.run(f"{filled_rows} limit {_HEAD_ROWS}").fetchall()):
        raise Refusal("invalid-data", f"{origin} is empty")

    skipped, names, has_header = find_header(head, origin, expected)
    cells = Cells(database, names, has_header, separator, skipped - has_header)
    is_tidy = (
        len(head) == _HEAD_ROWS
        and is_dense
        and not cells.remarks
        and (not has_header or names[0] in lines[0])
    )
    if not (is_tidy and _load_parsed(cells, dialect, head[skipped:], expected.texts)):
        filled = _any_filled(range(width + _SPARE), {})
        # Where rows are to be labelled, one of empty cells is a row too, unless it pads the end of a sheet.
        database.run(
            f"create table cells as select * from {reader} where {filled}{' or c1 is not null' * database.is_small}"
        )
        places = f"select rowid from cells where {filled} order by rowid"
        first, last = f"({places} limit 1 offset {skipped})", f"({places} desc limit 1)"
        database.run(f"delete from cells where not coalesce(rowid between {first} and {last}, false)")
        last_row = f"select max(rowid) from cells where c{len(names) - 1} is not null"
        cells.remarks += database.run(
            f"delete from cells where c1 is null and try_cast(c0 as double) is null and rowid > ({last_row})"
        ).fetchone()[0]
        _require_even_rows(cells, origin, width + _SPARE)
    if cells.remarks > has_header * 20 + len(head) // 10:
        message = f"{origin} has {cells.remarks:,} lines above or below its table that are not rows of it"
        raise Refusal(
            "invalid-data",
            message,
            help=f"remove them, or give each {len(names)} cells, separated by {separator!r}",
        )
    if len(names) > 1 and 0 not in cells.parsed:  # a last row called `Total`, where no other is
        totals = (
            r"select min(rowid) from cells where regexp_matches(c0, "
            r"'^\s*(grand )?(totals?|sum|summe|gesamt):?\s*$', 'i')"
        )
        query = f"delete from cells where rowid > 5 and rowid = (select max(rowid) from cells) and rowid = ({totals})"
        cells.remarks += database.run(query).fetchone()[0]
    return cells


def _columns(width: int, parsed: dict[int, bool]) -> dict[str, str]:
    return {f"c{index}": "double" if index in parsed else "varchar" for index in range(width)}


def _any_filled(columns: range, parsed: dict[int, bool]) -> str:
    tests = [f"c{index} is not null" if index in parsed else f"trim(c{index}) <> ''" for index in columns]
    return f"case {' '.join(f'when {test} then true' for test in tests)} else false end" if tests else "false"


def _load_parsed(cells: Cells, dialect: str, head: Sequence[Row], texts: Sequence[str]) -> bool:
    """A long, tidy file loads several times faster in parallel, with plain numbers parsed as they are read."""
    width = len(cells.names)
    parsed = {}
    for index in (
        index for index, name in enumerate(cells.names) if name not in texts and str(index) not in texts
    ):
        present = [cell for row in head if (cell := row[index])]
        # `1.234` can be a grouped thousand, which only the text would show.
        is_doubtful = all(re.fullmatch(r"-?\d{1,3}(\.\d{3})?", cell) for cell in present) and any(
            "." in cell for cell in present
        )
        if (
            present
            and all(map(_PLAIN_NUMBER.fullmatch, present))
            and not (is_doubtful and cells.separator != ",")
        ):
            parsed[index] = not any("." in cell for cell in present)
    kept = [f"c{index}" for index in range(width) if index not in parsed]
    options = f"columns = {_columns(width, parsed)}, skip = {int(cells.has_header)}"
    reader = f"read_csv({dialect}, {options}{f', force_not_null = {kept}' if kept else ''})"
    try:
        filled = _any_filled(range(width), parsed)
        cells.database.run(
            f"create table cells as select * from {reader} where {filled} or {cells.database.is_small}"
        )
        if cells.database.is_small:
            cells.database.run(
                f"delete from cells where rowid > (select max(rowid) from cells where {filled})"
            )
    except duckdb.Error:  # reading it as text will name the cause, or cope with it
        return False
    cells.parsed = parsed
    return True


def _sniff(database: Database, lines: list[str], separator: str | None) -> tuple[str, int]:
    """The separator and the usual width. Left to read the file itself, the sniffer would skip rows."""
    sample = database.scratch / "sample"

    def sniffed(separator: str | None, lenient: bool) -> tuple[str, int, int]:
        options = f"all_varchar = true, header = false, comment = '', ignore_errors = {lenient}"
        options += f", delim = {literal(separator)}" if separator else ""
        with suppress(*[] if lenient else [duckdb.Error]):
            query = f"select Delimiter, len(Columns), SkipRows from sniff_csv($1, {options})"
            return database.run(query, str(sample)).fetchone()
        return separator or ",", 1, 0

    # A remark below the table, or one uneven row, makes the strict sniffer see a single column.
    for part, lenient in ((lines, False), (lines[:-5] or lines, False), (lines, True)):
        sample.write_text("".join(part), encoding="utf-8", newline="")
        found, width, skipped = sniffed(separator, lenient)
        # The sniffer favours many columns, and decimal commas make more than the true separator does.
        if found == "," and not separator and not lenient and all(";" in line for line in part[skipped:]):
            _, other_width, other_skipped = sniffed(";", lenient)
            if other_width > 1 and other_skipped <= skipped:
                return ";", other_width
        if width > 1:
            break
    return found, width


def _quotes_are_balanced(lines: list[str]) -> bool:
    """Whether the sample reads as quoted cells, without two rows running together."""
    try:
        rows = list(csv.reader(lines, delimiter="\t", strict=True))
    except csv.Error:
        return False
    cells = [cell for row in rows for cell in row]
    return any('"' in line for line in lines) and not any("\n" in cell and "\t" in cell for cell in cells)


def _require_even_rows(cells: Cells, origin: str, read: int) -> None:
    width, separator = len(cells.names), cells.separator
    uneven = f"c{width - 1} is null or {_any_filled(range(width, read), {})}"
    if row := cells.database.run(f"select * from cells where {uneven} order by rowid limit 1").fetchone():
        found = [cell for cell in row if cell is not None]
        raise Refusal(
            "invalid-data",
            f"{origin} has {width} columns, but a row with {len(found)} cells: `{separator.join(found)[:200]}`",
            help=f"give each row {width} cells, and put quotes around a cell that holds the separator {separator!r}",
        )
