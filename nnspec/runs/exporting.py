"""Writing predictions as they come: CSV, JSON Lines or Parquet."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from pydantic_core import to_json

from nnspec.data.rows import Array
from nnspec.diagnostics.text import legible
from nnspec.outputs import finite, replacing, require_suffix

Tables = Iterable[dict[str, Array]]
SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")


def write_csv(tables: Tables, out: TextIO, separator: str = ",") -> None:
    writer = csv.writer(out, delimiter=separator, lineterminator="\n")
    for number, table in enumerate(tables):
        if number == 0:
            writer.writerow(table)
        rows = zip(*map(_cells, table.values()), strict=True)
        if all(
            each.dtype.kind in "fi" or _are_words(each) for each in table.values()
        ):  # nothing needs quotes
            out.write("\n".join(map(separator.join, rows)) + "\n")
        else:
            writer.writerows(rows)


def _are_words(column: Array) -> bool:
    return column.dtype.kind == "U" and all(map(str.isalnum, set(column.tolist())))


def _cells(column: Array) -> Iterable[Any]:
    if column.dtype.kind in "fi":  # ten times faster than Python spells numbers
        return to_json(_plain(column))[1:-1].decode().split(",")
    return map(_inert, _plain(column)) if column.dtype.kind in "UO" else _plain(column)


def _inert(value: Any) -> Any:
    """A spreadsheet would run such text as a formula; after an apostrophe, it stays text."""
    is_formula = (
        isinstance(value, str)
        and value.startswith(tuple("=+-@\t\r"))
        and not re.fullmatch(r"[-+][\d.]*", value)
    )
    return f"'{value}" if is_formula else value


def _plain(column: Array) -> list[Any]:
    """Floats are cut to the digits that 32 bits hold."""
    if column.dtype != np.float32:
        return column.tolist()
    scale = 10.0 ** (7 - np.floor(np.log10(np.abs(column.astype(np.float64)).clip(1e-15, 1e7))))
    return (np.round(column * scale) / scale).tolist()


def records(tables: Tables) -> Iterator[dict[str, Any]]:
    for table in tables:
        for row in zip(*map(_plain, table.values()), strict=True):
            yield finite(dict(zip(table, row, strict=True)))


def _write_parquet(tables: Tables, path: Path) -> None:
    from nnspec.data.tables.database import Database, literal

    database = Database(is_small=True)
    names: list[str] = []
    for table in tables:
        batch = {
            f"c{index}": np.array([legible(str(one)) for one in each.tolist()])
            if each.dtype.kind in "UO"
            else np.ascontiguousarray(each)
            for index, each in enumerate(table.values())
        }
        selected = ", ".join(
            f"{key}::varchar as {key}" if each.dtype.kind == "U" else key for key, each in batch.items()
        )
        database.connection.register("batch", batch)
        if not names:
            database.make_room(len(batch))
        database.run(
            f"{'insert into answers' if names else 'create table answers as'} select {selected} from batch"
        )
        names = ['"' + name.replace('"', '""') + '"' for name in table]
    renamed = ", ".join(f"c{index} as {name}" for index, name in enumerate(names))
    database.run(
        f"copy (select {renamed} from answers) to {literal(str(path))} (format parquet, row_group_size 32768)"
    )


def write_file(tables: Tables, path: Path) -> None:
    suffix = require_suffix(path, SUFFIXES)
    with replacing(path) as partial:
        if suffix == ".parquet":
            _write_parquet(tables, partial)
            return
        with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as out:
            if suffix in (".csv", ".tsv"):
                write_csv(tables, out, "," if suffix == ".csv" else "\t")
            else:
                out.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in records(tables))
