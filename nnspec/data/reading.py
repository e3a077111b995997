"""Reading a source, or new data for a trained model. Libraries for tables load only when one is read."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nnspec.catalog import sources
from nnspec.data.arrays import python_rows, read_arrays
from nnspec.data.built_in import read_scikit_learn, read_torchvision
from nnspec.data.columns import Category, Corpus, Sentence, Vector
from nnspec.data.dense import Dense, Ids
from nnspec.data.folders import SUFFIXES, image_files, read_class_folders, read_image_folder
from nnspec.data.frames import as_columns, is_frame, is_pair, target_names, with_targets
from nnspec.data.preprocessing import Preprocessing
from nnspec.data.rows import Reading, Rows, require_exists
from nnspec.data.splits import times_of
from nnspec.diagnostics import Refusal, listing, plural
from nnspec.diagnostics.text import decode

if TYPE_CHECKING:
    from nnspec.data.tables.headers import Expectation
    from nnspec.data.tables.table import Table

_TIME_NAMES = ("date", "datetime", "timestamp")
TEXT_BYTES = 1_000_000_000


def source_for(source: sources.DataSource | None, given: Any) -> tuple[sources.DataSource | None, Any]:
    """What `given`, from Python, makes of the spec's source; and `given` in the form that the source reads."""
    if given is None:
        return source, None
    if isinstance(given, str | os.PathLike):
        raise Refusal(
            "invalid-data",
            "`data=` takes data, not a path",
            help="override `data.source.path` to read a file",
        )
    if is_pair(given) and hasattr(given[0], "assign"):
        target = getattr(source, "target", None)
        names = [target] if isinstance(target, str) else target_names(given[1])
        table = source if isinstance(source, sources.Tabular) else sources.Table()
        return table.model_copy(update={"target": names}), with_targets(given[0], given[1], names)
    if isinstance(source, sources.Tabular):
        if is_frame(given) or (isinstance(given, dict) and not np.ndim(given.get("x", 0)) > 1):
            return source, given if is_frame(given) else as_columns(given, [])
        if (
            isinstance(source, sources.Series)
            or source.changed("drop", "types", "inputs")
            or source.own_parts()
        ):
            raise Refusal(
                "invalid-data",
                f"the settings of `{source.kind}` need a data frame, not arrays",
                at="data.source",
            )
    if is_frame(given):
        help = "write `source: {table: {target: COLUMN}}` under `data`, or pass `(frame, targets)`"
        raise Refusal(
            "missing-key", "which column of the data frame is to be predicted?", at="data", help=help
        )
    return source if isinstance(source, sources.Arrays) else None, given


def read(source: sources.DataSource | None, given: Any) -> Reading:
    """`given`, from Python, stands in for the source's rows."""
    if isinstance(source, sources.Tabular):
        table = _training_table(source, _path(source.path, "path") if given is None else given)
        held_out = {
            part: _later_table(path, table.layout(), [], source, table.sorted_by)
            for part, path in _held_out(source).items()
        }
        remarks = plural(table.cells.remarks, "line")
        return Reading(
            table,
            dict(held_out),
            [f"skipped {remarks} above or below the table"] if table.cells.remarks else [],
        )
    if given is not None:
        paths = _held_out(source) if isinstance(source, sources.Arrays) else {}
        return Reading(python_rows(given), {part: read_arrays(path) for part, path in paths.items()})
    if isinstance(source, sources.ScikitLearn):
        return read_scikit_learn(source)
    if isinstance(source, sources.Torchvision):
        return read_torchvision(source)
    if not isinstance(source, sources.Files):
        raise Refusal(
            "missing-key", "training needs data", at="data", help="add `data: {source: digits}`, say"
        )
    path = _path(source.path, "path")
    if isinstance(source, sources.ImageFolder):
        reading = read_image_folder(path)
        reading.held_out |= {
            part: read_class_folders(each, reading.notes) for part, each in _held_out(source).items()
        }
        return reading

    def rows(path: Path) -> Rows:
        return _text(path, source.tokens) if isinstance(source, sources.Text) else read_arrays(path)

    return Reading(rows(path), {part: rows(each) for part, each in _held_out(source).items()})


def _path(written: str | None, key: str) -> Path:
    if written is None:
        raise Refusal(
            "missing-key", "the source needs a `path`", at="data.source", help="or pass `data=` in Python"
        )
    require_exists(Path(written), f"data.source.{key}")
    return Path(written)


def _held_out(source: sources.Files) -> dict[str, Path]:
    return {
        part: _path(getattr(source, f"{part}_path"), f"{part}_path")
        for part in sorted(source.own_parts(), reverse=True)
    }


def _text(path: Path, kind: Any) -> Rows:
    try:
        if path.stat().st_size > TEXT_BYTES:
            raise Refusal("limit", f"`{path}` is past the limit of {TEXT_BYTES:,} bytes for a text")
        return Corpus.rows(f"`{path}`", decode(path.read_bytes(), path), kind)
    except OSError as error:
        raise Refusal("unreadable-file", f"cannot read `{path}`: {error.strerror}") from None


def open_table(given: Any, expected: Expectation, is_small: bool = False) -> Table:
    from nnspec.data.tables.files import load
    from nnspec.data.tables.table import Table

    origin, folder = (
        (f"`{given}`", given.parent) if isinstance(given, Path) else ("the data frame", Path.cwd())
    )
    return Table(origin, load(given, origin, expected, is_small), folder)


def _training_table(source: sources.Tabular, given: Any) -> Table:
    from nnspec.data.tables.headers import Expectation

    target: Any = getattr(source, "target", None)
    names = [
        each
        for value in (target.values() if isinstance(target, dict) else [target])
        for each in np.array(value, object).ravel()
    ]
    table = open_table(
        given,
        Expectation(
            source.header,
            [name for name in names if isinstance(name, str)],
            sheet=source.sheet,
            texts=list(source.types),
        ),
    )
    _state_types(table, source)
    if isinstance(source, sources.Series):
        dates = [name for name in table.names if table.type_of(name) == "date"] if source.time is None else []
        if source.time is None and not dates:  # such as a spreadsheet's day numbers
            dates = [
                name
                for name in table.names
                if name.lower() in _TIME_NAMES and name not in names and table.type_of(name) == "number"
            ][:1]
        if len(dates) > 1:
            raise Refusal(
                "invalid-data",
                f"{table.origin} has the dates {listing(dates)}",
                at="data.source",
                help="name one as `time`",
            )
        _sort(
            table,
            next(iter(dates), None) if source.time is None else table.column(source.time, "data.source.time"),
        )
    return table


def _state_types(table: Table, source: sources.Tabular) -> None:
    for written, kind in source.types.items():
        name = table.column(
            int(written) if written.isdecimal() and not table.has(written) else written,
            f"data.source.types.{written}",
        )
        table.stated[name] = "date" if kind.endswith("_first") else kind
        if kind.endswith("_first"):
            table.day_first[name] = kind == "day_first"


def _sort(table: Table, column: str | None) -> None:
    if column is not None:
        times = times_of(table, column, None)
        order = np.argsort(times, kind="stable")
        if len(twice := np.flatnonzero(np.diff(times[order]) == 0)):
            texts = table.texts(column)
            message = (
                f"{table.origin} has several rows for the time `{texts.values[texts.codes[order[twice[0]]]]}`"
            )
            raise Refusal(
                "invalid-data",
                message,
                help="a series has one row for each time, and a column for each quantity",
            )
        table.sort(column, order)


def _later_table(
    given: Any, layout: Any, needed: Sequence[str], source: Any, time: str | None, is_small: bool = False
) -> Table:
    from nnspec.data.tables.headers import Expectation

    positions = [layout.names, [name for name in layout.names if name in needed]]
    sheet = getattr(source, "sheet", None)
    expected = Expectation(
        None if layout.has_header else False,
        (needed or layout.names) if layout.has_header else (),
        positions,
        sheet,
        layout.separator,
        layout.categories,
    )
    table = open_table(given, expected, is_small)
    if time and not table.has(time):
        raise Refusal(
            "invalid-data",
            f"{table.origin} has no column `{time}`",
            help="the rows of a series are sorted by it",
        )
    table.day_first |= layout.day_first
    table.marks |= layout.decimal_marks
    table.stated |= dict.fromkeys(layout.categories, "category")
    _sort(table, time)
    return table


def input_columns(fitted: Preprocessing) -> list[str]:
    found = [fitted.windows.time] if fitted.windows and fitted.windows.time else []
    for codec in fitted.inputs.values():
        if isinstance(codec, Vector):
            found += [feature.column for feature in codec.features]
        elif isinstance(codec, Dense | Ids | Category | Sentence):
            found.append(codec.column)
    return found


def read_new(fitted: Preprocessing, source: sources.DataSource | None, data: Any, labelled: bool) -> Rows:
    """Rows for a trained model: a file, a folder, a list of image files, or data from Python."""
    codec = next(iter(fitted.inputs.values()))
    path = Path(data) if isinstance(data, str | os.PathLike) else None
    if path:
        require_exists(path, None)
    if fitted.table and (path or is_frame(data)) and not (path and _is_images(path)):
        time = fitted.windows.time if fitted.windows else None
        return _later_table(
            path or data,
            fitted.table,
            input_columns(fitted),
            source,
            time,
            is_small=not labelled and not fitted.windows,
        )
    if (
        isinstance(data, list | tuple)
        and data
        and all(isinstance(each, str | os.PathLike) for each in data)
        and isinstance(codec, Dense)
    ):
        files = [os.fspath(each) for each in data]
        return Rows("the list of images", {codec.column: files}, files)
    if path is None:
        return _from_python(fitted, data)
    if isinstance(codec, Corpus):
        return _text(path, codec.tokens)
    if not _is_images(path):
        if (
            path.is_file()
            and path.suffix.lower() not in (".npy", ".npz")
            and isinstance(codec, Dense)
            and not codec.is_image
        ):
            return _table_as_array(path, codec, labelled)
        return read_arrays(path)
    if not (isinstance(codec, Dense) and len(fitted.inputs) == 1):
        raise Refusal(
            "invalid-data",
            f"`{path}` is not a table, and the model takes the columns {listing(input_columns(fitted))}",
        )
    if labelled and path.is_dir():
        return read_class_folders(path)
    files = list(image_files(path)) if path.is_dir() else [str(path)]
    if not files:
        raise Refusal("invalid-data", f"`{path}` holds no images")
    return Rows(f"`{path}`", {codec.column: files}, files)


def _is_images(path: Path) -> bool:
    return not any(path.glob("*.npy")) if path.is_dir() else path.suffix.lower() in SUFFIXES


def _table_as_array(path: Path, codec: Dense, labelled: bool) -> Rows:
    """A model that learned from plain arrays reads a table by position; the target comes last."""
    from nnspec.data.tables.headers import Expectation

    table = open_table(path, Expectation())
    features = table.names[:-1] if labelled else table.names
    columns: dict[str, Any] = {
        codec.column: np.stack([table.numbers(name) for name in features or table.names], axis=1)
    }
    return Rows(table.origin, columns | ({"y": table.labels(table.names[-1])} if labelled else {}))


def _from_python(fitted: Preprocessing, data: Any) -> Rows:
    if not fitted.table:
        return python_rows(data)
    needed = input_columns(fitted)
    rows, y = data if is_pair(data) else (data, None)
    table = (
        rows if is_frame(rows) else as_columns(rows, [name for name in fitted.table.names if name in needed])
    )
    if y is not None:
        table = with_targets(
            table, y, [column for codec in fitted.targets.values() for column in codec.columns]
        )
    return _later_table(table, fitted.table, needed, None, fitted.windows.time if fitted.windows else None)
