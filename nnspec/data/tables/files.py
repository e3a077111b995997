"""Loading a file or a data frame into DuckDB as the table `cells`, with text columns `c0`, `c1`, ..."""

from __future__ import annotations

import csv
import shutil
import tempfile
import weakref
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import duckdb

from nnspec.data.tables.headers import Expectation, find_header
from nnspec.diagnostics import Refusal, listing, suggest
from nnspec.diagnostics.text import encoding_of

MOST_COLUMNS = 5000
_BLOCK = 2**20
_SPARE = 3  # columns read past the usual width, to notice a row that is too long
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_READERS = {".parquet": "read_parquet", ".pq": "read_parquet"} | dict.fromkeys(
    (".jsonl", ".ndjson", ".json"), "read_json"
)


class Database:
    """With `is_small`, it moves to disk what does not fit in a fixed amount of memory."""

    def __init__(self, is_small: bool) -> None:
        self.is_small = is_small
        self.scratch = Path(tempfile.mkdtemp(prefix="nnspec-"))
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "temp_directory": str(self.scratch / "spill"),
        }
        self.connection = duckdb.connect(config=settings)
        self.connection.execute("set enable_progress_bar = false; set TimeZone = 'UTC'")
        weakref.finalize(self, _close, self.connection, self.scratch)

    def run(self, query: str, *values: Any) -> Any:
        return self.connection.execute(query, values)

    def limit_memory(self, columns: int) -> None:
        if self.is_small:
            self.run(f"set threads = 1; set memory_limit = '{48 + 2 * columns}MB'")


def _close(connection: Any, scratch: Path) -> None:
    connection.close()
    shutil.rmtree(scratch, ignore_errors=True)


@dataclass
class Cells:
    database: Database
    names: list[str]
    has_header: bool = True
    separator: str = ","
    remarks: int = 0  # the lines above and below the table that were skipped


def load(given: Path | Any, origin: str, expected: Expectation, is_small: bool) -> Cells:
    database = Database(is_small)
    try:
        if isinstance(given, dict):
            database.connection.register(
                "frame", {f"c{index}": column for index, column in enumerate(given.values())}
            )
            return replace(_typed(database, "frame"), names=list(map(str, given)))
        if not isinstance(given, Path):
            database.connection.register("frame", given)
            return _typed(database, "frame")
        suffix, copy = (
            given.suffix.lower(),
            database.scratch / "table",
        )  # DuckDB would read `[` and `*` as a pattern
        if suffix in _WORKBOOKS:
            return _delimited(database, _sheet_as_csv(given, expected.sheet, copy), origin, expected, ",")
        if _READERS.get(suffix) == "read_parquet":
            shutil.copyfile(given, copy)
        else:
            _copy_as_utf8(given, copy)
        if suffix in _READERS:
            options = ", sample_size = -1, maximum_depth = 1" if _READERS[suffix] == "read_json" else ""
            return _typed(database, f"{_READERS[suffix]}({literal(str(copy))}{options})")
        return _delimited(database, copy, origin, expected, None)
    except (duckdb.Error, OSError, UnicodeError) as error:
        lines = str(getattr(error, "strerror", None) or error).replace(str(database.scratch), "").split("\n")
        cause = " ".join(line[:120] for line in lines[:3])
        help = "a table is a CSV, TSV, Parquet, JSON Lines or xlsx file"
        raise Refusal("unreadable-file", f"cannot read {origin} as a table: {cause}", help=help) from None


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _copy_as_utf8(path: Path, copy: Path) -> None:
    with path.open("rb") as file:  # the first block that is not plain ASCII tells the encoding
        sample = next(
            (
                block
                for block in iter(lambda: file.read(_BLOCK), b"")
                if not block.isascii() or b"\0" in block
            ),
            b"",
        )
    whole_lines = sample if len(sample) < _BLOCK or b"\0" in sample else sample.rpartition(b"\n")[0]
    with (
        path.open(encoding=encoding_of(whole_lines, path)) as text,
        copy.open("w", encoding="utf-8", newline="") as out,
    ):
        out.write(text.read(1).removeprefix("\ufeff"))
        shutil.copyfileobj(text, out, _BLOCK)


def _sheet_as_csv(path: Path, name: str | None, copy: Path) -> Path:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path, load_merged_cells=False) as book:
            if name is not None and name not in book.sheet_names:
                help = suggest(name, book.sheet_names)
                raise Refusal(
                    "invalid-data", f"`{path}` has no sheet `{name}`", at="data.source.sheet", help=help
                )
            sheets = {each: book.get_sheet_by_name(each) for each in ([name] if name else book.sheet_names)}
    except CalamineError as error:
        raise Refusal("unreadable-file", f"cannot read `{path}` as a workbook: {error}") from None
    filled = [each for each, sheet in sheets.items() if sheet.height]
    if len(filled) > 1:
        message = f"`{path}` has several sheets: {listing(filled)}"
        raise Refusal(
            "invalid-data", message, at="data.source", help=f"choose one, with `sheet: {filled[0]}`"
        )
    with copy.open("w", encoding="utf-8", newline="") as out:
        for row in sheets[filled[0]].to_python() if filled else ():
            csv.writer(out, lineterminator="\n").writerow(
                int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row
            )
    return copy


def _typed(database: Database, relation: str) -> Cells:
    """A file with types goes through text too, so that it gives what its CSV would."""
    names = [row[0] for row in database.run(f"describe select * from {relation}").fetchall()]
    _require_width(len(names))
    database.limit_memory(len(names))
    columns = ", ".join(
        f"coalesce(cast(#{index + 1} as varchar), '') as c{index}" for index in range(len(names))
    )
    database.run(f"create table cells as select {columns} from {relation}")
    return Cells(database, names)


def _require_width(width: int) -> None:
    if width > MOST_COLUMNS:
        raise Refusal(
            "limit", f"the table is past the limit of {MOST_COLUMNS:,} columns", help="save it as `arrays`"
        )


def _delimited(
    database: Database, copy: Path, origin: str, expected: Expectation, separator: str | None
) -> Cells:
    with copy.open(encoding="utf-8") as file:
        lines = [line for line in file.readlines(_BLOCK) if line.strip()]
    if not lines:
        raise Refusal("invalid-data", f"{origin} is empty")
    # Only the dialect is taken from the sniffer: left to itself, it skips rows that it cannot place.
    sample = database.scratch / "sample"
    sample.write_text("".join(lines), encoding="utf-8", newline="")
    known = f", delim = {literal(separator)}" if separator else ""
    for lenient in (False, True):  # one uneven row makes the strict sniffer see a single column
        options = f"all_varchar = true, header = false, comment = '', ignore_errors = {lenient}{known}"
        query = f"select Delimiter, len(Columns) from sniff_csv($1, {options})"
        with suppress(*[] if lenient else [duckdb.Error]):
            separator, width = database.run(query, str(sample)).fetchone()
            if width > 1:
                break
    assert separator
    if expected.is_one_column(lines):
        separator, width = "\x1f", 1
    _require_width(width)
    quote = (
        '"' if separator != "\t" or _quotes_are_balanced(lines) else ""
    )  # in TSV they can be mere characters
    database.limit_memory(width)
    columns = ", ".join(f"'c{index}': 'varchar'" for index in range(width + _SPARE))
    reader = (
        f"read_csv({literal(str(copy))}, auto_detect = false, header = false, columns = {{{columns}}}, "
        f"delim = {literal(separator)}, quote = '{quote}', escape = '{quote}', nullstr = '\x1e', null_padding = true, "
        f"parallel = false, buffer_size = 4194304, max_line_size = 2097152)"
    )
    is_filled = " or ".join(f"coalesce(trim(c{index}), '') <> ''" for index in range(width + _SPARE))
    database.run(f"create table cells as select * from {reader} where {is_filled}")
    copy.unlink()
    head = database.run("select * from cells order by rowid limit 500").fetchall()
    if not head:
        raise Refusal("invalid-data", f"{origin} is empty")
    skipped, names, has_header = find_header(head, origin, expected)
    database.run("delete from cells where rowid < $1", skipped)
    remarks = skipped - has_header + _drop_footer(database, len(names))
    _require_even_rows(database, origin, len(names), width + _SPARE, separator)
    if remarks > has_header * 20 + len(head) // 10:
        message = f"{origin} has {remarks:,} lines above or below its table that are not rows of it"
        raise Refusal(
            "invalid-data",
            message,
            help=f"remove them, or give each {len(names)} cells, separated by {separator!r}",
        )
    return Cells(database, names, has_header, separator, remarks)


def _drop_footer(database: Database, width: int) -> int:
    """Lines of one cell below the table are remarks on it."""
    last_row = f"select max(rowid) from cells where c{width - 1} is not null"
    return database.run(f"delete from cells where c1 is null and rowid > ({last_row})").fetchone()[0]


def _quotes_are_balanced(lines: list[str]) -> bool:
    """Whether the sample reads as quoted cells, without two rows running together."""
    try:
        rows = list(csv.reader(lines, delimiter="\t", strict=True))
    except csv.Error:
        return False
    return not any("\n" in cell and "\t" in cell for row in rows for cell in row)


def _require_even_rows(database: Database, origin: str, width: int, read: int, separator: str) -> None:
    last = f"c{width - 1}"
    too_long = " or ".join(f"coalesce(trim(c{index}), '') <> ''" for index in range(width, read)) or "false"
    if row := database.run(
        f"select * from cells where {last} is null or {too_long} order by rowid limit 1"
    ).fetchone():
        cells = [cell for cell in row if cell is not None]
        raise Refusal(
            "invalid-data",
            f"{origin} has {width} columns, but a row with {len(cells)} cells: `{separator.join(cells)[:200]}`",
            help=f"give each row {width} cells, and put quotes around a cell that holds the separator {separator!r}",
        )
