"""Loading a file of any format, or a data frame, as cells."""

import csv
import shutil
from pathlib import Path
from typing import Any

import duckdb

from nnspec.data.frames import plain_frame
from nnspec.data.tables.database import Cells, Database, literal
from nnspec.data.tables.delimited import load_delimited
from nnspec.data.tables.headers import Expectation
from nnspec.diagnostics import Refusal, listing, suggest
from nnspec.diagnostics.text import encoding_of

_BLOCK = 2**20
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_NUMBERS = ("DOUBLE", "FLOAT", "INTEGER", "SMALLINT", "TINYINT")  # a 64-bit id would lose digits


def load(given: Any, origin: str, expected: Expectation, is_small: bool) -> Cells:
    """`given` is a path, a data frame, or a dict of arrays."""
    database = Database(is_small)
    try:
        if isinstance(given, Path):
            return _load_file(database, given, origin, expected)
        is_dict = isinstance(given, dict)
        given = plain_frame(given)
        database.connection.register(
            "frame", {f"c{index}": each for index, each in enumerate(given.values())} if is_dict else given
        )
        return _typed(
            database, "frame", list(map(str, given if is_dict else given.columns)), are_categories=not is_dict
        )
    except (duckdb.Error, OSError, UnicodeError) as error:
        lines = str(getattr(error, "strerror", None) or error).replace(str(database.scratch), "").split("\n")
        cause = " ".join(line[:120] for line in lines[:3])
        help = "a table is a CSV, TSV, Parquet, JSON Lines or xlsx file"
        raise Refusal("unreadable-file", f"cannot read {origin} as a table: {cause}", help=help) from None


def _load_file(database: Database, path: Path, origin: str, expected: Expectation) -> Cells:
    suffix = path.suffix.lower()
    pattern = literal(
        "".join(f"[{character}]" if character in "[*?" else character for character in str(path.absolute()))
    )
    if suffix in (".parquet", ".pq"):
        return _typed(database, f"read_parquet({pattern}, hive_partitioning = false)")
    copy = database.scratch / "table"
    if suffix in _WORKBOOKS:
        _sheet_as_csv(path, expected.sheet, copy)
        return load_delimited(database, copy, literal(str(copy)), origin, expected, ",")
    if not _is_plain(path):
        _copy_as_utf8(path, copy)
        path, pattern = copy, literal(str(copy))
    if suffix in (".jsonl", ".ndjson", ".json"):
        # Dates stay text, since DuckDB would guess their order; the formats here match nothing.
        options = (
            "sample_size = -1, maximum_depth = 2, dateformat = '!%Y', "
            "timestampformat = '!%Y', hive_partitioning = false"
        )
        return _typed(database, f"read_json({pattern}, {options})")
    return load_delimited(database, path, pattern, origin, expected, None)


def _unusual_block(path: Path) -> bytes:
    """The first block that is more than ASCII. It tells the encoding."""
    with path.open("rb") as file:
        for block in iter(lambda: file.read(_BLOCK), b""):
            if not block.isascii() or b"\0" in block:
                return block if len(block) < _BLOCK or b"\0" in block else block.rpartition(b"\n")[0]
    return b""


def _is_plain(path: Path) -> bool:
    """Whether DuckDB can read the file where it is."""
    with path.open("rb") as file:
        return all(
            block.isascii() and b"\0" not in block and b"\r" not in block
            for block in iter(lambda: file.read(_BLOCK), b"")
        )


def _copy_as_utf8(path: Path, copy: Path) -> None:
    encoding = encoding_of(_unusual_block(path), path)
    with path.open(encoding=encoding) as text, copy.open("w", encoding="utf-8", newline="") as out:
        out.write(text.read(1).removeprefix("\ufeff"))
        shutil.copyfileobj(text, out, _BLOCK)


def _sheet_as_csv(path: Path, name: str | None, copy: Path) -> None:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            if name is not None and name not in book.sheet_names:
                help = suggest(name, book.sheet_names)
                raise Refusal(
                    "invalid-data", f"`{path}` has no sheet `{name}`", at="data.source.sheet", help=help
                )
            names = [name] if name else book.sheet_names
            sheets = {each: book.get_sheet_by_name(each, load_merged_cells=False) for each in names}
    except CalamineError as error:
        raise Refusal("unreadable-file", f"cannot read `{path}` as a workbook: {error}") from None
    filled = [each for each, sheet in sheets.items() if sheet.height]
    if len(filled) > 1:
        help = f"choose one, with `sheet: {filled[0]}`"
        raise Refusal(
            "invalid-data", f"`{path}` has several sheets: {listing(filled)}", at="data.source", help=help
        )
    with copy.open("w", encoding="utf-8", newline="") as out:
        writer = csv.writer(out, lineterminator="\n")
        for row in sheets[filled[0]].to_python() if filled else ():
            writer.writerow(
                int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in row
            )


def _typed(
    database: Database, relation: str, names: list[str] | None = None, are_categories: bool = False
) -> Cells:
    """What is no number becomes text, so that the file gives what its CSV would."""
    described = database.run(f"describe select * from {relation}").fetchall()
    database.make_room(len(described))
    parsed = {index: "INT" in row[1] for index, row in enumerate(described) if row[1] in _NUMBERS}
    columns = [
        f"#{index + 1}::double as c{index}"
        if index in parsed
        else f"coalesce(#{index + 1}::varchar, '') as c{index}"
        for index in range(len(described))
    ]
    database.run(f"create table cells as select {', '.join(columns)} from {relation}")
    names = names or [row[0] for row in described]
    categories, flags = (
        [name for name, row in zip(names, described, strict=True) if row[1].startswith(kind)]
        for kind in ("ENUM", "BOOLEAN")
    )
    return Cells(database, names, parsed=parsed, categories=categories if are_categories else [], flags=flags)
