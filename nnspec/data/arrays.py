"""Arrays, from files or from Python."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nnspec.data.rows import Rows
from nnspec.data.stores import DatasetField, DatasetReader, Mapped, named_fields, open_npy
from nnspec.diagnostics import Refusal


def read_arrays(path: Path) -> Rows:
    """An `.npz` file; or `.npy` files in a folder, of which `path` may name `x.npy`."""
    if path.is_dir():
        files = {each.stem: each for each in sorted(path.glob("[!.]*.npy"))}
        if not files:
            raise Refusal(
                "invalid-data", f"`{path}` holds no `.npy` files", help="save `x.npy` and `y.npy` there"
            )
        return _rows(f"`{path}`", {name: _mapped(file) for name, file in files.items()})
    if path.suffix.lower() == ".npy":
        labels = path.with_name("y.npy")
        beside = {"y": _mapped(labels)} if path.name.lower() == "x.npy" and labels.exists() else {}
        return _rows(f"`{path}`", {"x": _mapped(path)} | beside)
    try:
        with path.open("rb") as stream, np.lib.npyio.NpzFile(stream, allow_pickle=False) as file:
            return _rows(f"`{path}`", {name: np.asarray(file[name]) for name in file.files})
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        help = "save plain numbers with `numpy.savez(path, x=x, y=y)`; pickled objects are never read"
        raise Refusal("unreadable-file", f"cannot read `{path}`: {error}", help=help) from None


def _mapped(path: Path) -> Any:
    array = open_npy(path)
    return Mapped(path) if array.dtype.kind in "biuf" and array.ndim else np.array(array)


def _rows(origin: str, arrays: dict[str, Any]) -> Rows:
    return Rows(
        origin, {name.lower() if name in ("X", "Y") else name: array for name, array in arrays.items()}
    )


def python_rows(data: Any) -> Rows:
    """An array or a tensor, a pair `(x, y)`, a dict of them, or a `Dataset`."""
    if isinstance(data, torch.utils.data.TensorDataset):
        data = data.tensors
    if isinstance(data, list) and data and isinstance(data[0], tuple) and np.ndim(data[0][0]):
        data = torch.utils.data.Subset(data, range(len(data)))  # type: ignore[arg-type]
    if isinstance(data, torch.utils.data.DataLoader):
        raise Refusal("invalid-data", "nnspec cuts its own batches", help="pass the loader's `.dataset`")
    if not isinstance(data, torch.utils.data.Dataset):
        fields = named_fields(data) if isinstance(data, tuple | dict) else {"x": data}
        return _rows("the data", {str(name): _array(name, values) for name, values in fields.items()})
    if not hasattr(data, "__len__") or not len(data) or isinstance(data, torch.utils.data.IterableDataset):
        raise Refusal("invalid-data", "the `Dataset` needs a length above 0 and items by position")
    reader = DatasetReader(data)
    columns: dict[str, Any] = {}
    for name, first in reader.fields(torch.zeros(1, dtype=torch.int64)).items():
        if isinstance(first, torch.Tensor):
            columns[name] = DatasetField(reader, name)
        else:
            columns[name] = np.array(
                [value for rows in torch.arange(len(data)).split(256) for value in reader.fields(rows)[name]]
            )
    return _rows("the `Dataset`", columns)


def _array(name: str, values: Any) -> Any:
    if isinstance(values, torch.Tensor):
        return values.detach().cpu().float() if values.dtype == torch.bfloat16 else values.detach().cpu()
    try:
        array = np.asarray(values.toarray() if hasattr(values, "toarray") else values)
    except ValueError:
        raise Refusal("invalid-data", f"the rows of `{name}` differ in their shapes") from None
    return array.astype(str) if array.dtype == object and array.ndim else array
