"""A private DuckDB database, with a table's cells in it."""

import shutil
import tempfile
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb

from nnspec.diagnostics import Refusal

MOST_COLUMNS = 5000


class Database:
    """With `is_small`, it moves to disk what does not fit in a fixed amount of memory."""

    def __init__(self, is_small: bool) -> None:
        self.is_small = is_small
        self.scratch = Path(tempfile.mkdtemp(prefix="nnspec-"))
        spill = str(self.scratch / "spill")
        self.connection = duckdb.connect(
            config={"autoinstall_known_extensions": False, "temp_directory": spill}
        )
        self.connection.execute("set enable_progress_bar = false; set TimeZone = 'UTC'")
        weakref.finalize(self, _close, self.connection, self.scratch)

    def run(self, query: str, *values: Any) -> Any:
        return self.connection.execute(query, values)

    def make_room(self, columns: int) -> None:
        if columns > MOST_COLUMNS:
            raise Refusal(
                "limit",
                f"the table is past the limit of {MOST_COLUMNS:,} columns",
                help="save it as `arrays`",
            )
        if self.is_small:
            self.run(f"set threads = 1; set memory_limit = '{48 + 2 * columns}MB'")


def _close(connection: Any, scratch: Path) -> None:
    connection.close()
    shutil.rmtree(scratch, ignore_errors=True)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@dataclass
class Cells:
    """The table `cells`. Its columns `c0`, `c1`, ... hold text, except for those in `parsed`."""

    database: Database
    names: list[str]
    has_header: bool = True
    separator: str = ","
    remarks: int = 0  # the lines above and below the table that were skipped
    parsed: dict[int, bool] = field(
        default_factory=dict
    )  # columns of numbers, and whether they are written whole
    categories: list[str] = field(default_factory=list)  # the columns whose own type says so
    flags: list[str] = field(default_factory=list)

    def text(self, index: int) -> str:
        """SQL for a column's text."""
        column = f"c{index}"
        if index not in self.parsed:
            return column
        whole = f"case when {column} = round({column}) then try_cast({column} as bigint)::varchar end, "
        return f"coalesce({whole if self.parsed[index] else ''}{column}::varchar, '')"
