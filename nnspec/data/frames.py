"""Data frames, and the other forms in which Python holds a table."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnspec.data.rows import Array, Rows
from nnspec.diagnostics import Refusal, listing


def is_frame(data: Any) -> bool:
    return hasattr(data, "columns") and not isinstance(data, np.ndarray)


def is_pair(data: Any) -> bool:
    return isinstance(data, tuple) and len(data) == 2 and np.ndim(data[1]) > 0


def plain_frame(frame: Any) -> Any:
    """A pandas frame with its dates out of the index, and only the types that DuckDB reads."""
    if not hasattr(frame, "reset_index"):
        return frame
    if frame.index.dtype.kind == "M" or str(frame.index.dtype).startswith("period"):
        frame = frame.reset_index(names=frame.index.name or "date")
    frame = frame.copy(deep=False)
    for name, dtype in frame.dtypes.items():
        kind = str(dtype).partition("[")[0].lower()
        if dtype.kind == "m":
            frame[name] = frame[name].dt.total_seconds()
        elif kind == "period":
            frame[name] = frame[name].dt.to_timestamp()
        elif kind == "sparse":
            frame[name] = frame[name].sparse.to_dense()
        elif kind in ("interval", "category"):  # as a category of text, it is never taken for a number
            frame[name] = frame[name].astype("category").cat.rename_categories(str)
    return frame


def target_names(y: Any) -> list[str]:
    width = int(np.prod(np.shape(y)[1:]))
    names = getattr(
        y,
        "columns",
        [getattr(y, "name", None) or "target"] if width == 1 else [f"target_{n}" for n in range(width)],
    )
    return list(map(str, names))


def with_targets(table: Any, y: Any, names: Sequence[str]) -> Any:
    """`table`, a pandas frame or a dict of columns, with `y` as more columns. Rows pair up by position."""
    values = np.asarray(y).reshape(len(y), -1)
    count = len(table) if is_frame(table) else len(next(iter(table.values())))
    if values.shape != (count, len(names)):
        raise Refusal(
            "invalid-data",
            f"the targets must be {count:,} rows of {listing(names)}, not {list(values.shape)}",
        )
    columns = dict(zip(names, values.T, strict=True))
    return table.assign(**columns) if is_frame(table) else table | as_columns(columns, names)


def as_columns(data: Any, names: Sequence[str]) -> dict[str, Array]:
    """Columns of text, from one record, a list of them, a dict of columns, or rows in the order of `names`."""
    if isinstance(data, dict) and all(np.ndim(value) == 0 for value in data.values()):
        data = [data]
    if isinstance(data, list) and data and all(isinstance(row, dict) for row in data):
        data = {
            name: [row.get(name) for row in data]
            for name in dict.fromkeys(name for row in data for name in row)
        }
    elif not isinstance(data, dict):
        cells = np.array(data, object)
        cells = cells[:, None] if cells.ndim == 1 and len(names) == 1 else cells
        if cells.ndim != 2 or cells.shape[1] != len(names):
            raise Refusal(
                "invalid-data",
                f"the model takes the columns {listing(names)}",
                help="pass a data frame, or a dict of columns",
            )
        data = dict(zip(names, cells.T, strict=True))
    columns = {str(name): np.asarray(values, object) for name, values in data.items()}
    if any(column.ndim != 1 for column in columns.values()):
        raise Refusal("invalid-data", "each column of a table must have one value for each row")
    Rows("the data", columns)  # refuses unequal lengths
    return {
        name: np.array(["" if cell is None else str(cell) for cell in cells], str)
        for name, cells in columns.items()
    }
