"""The data sets that have a name."""

import gzip
import os
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from nnspec.catalog.sources import Digits, Generated, ScikitLearn, Torchvision
from nnspec.data.folders import read_class_folders
from nnspec.data.rows import Array, Coded, Reading, Rows
from nnspec.data.stores import fits_in_memory
from nnspec.diagnostics import Refusal

_CLASSES = {"mnist": "MNIST", "fashion_mnist": "FashionMNIST", "cifar10": "CIFAR10", "cifar100": "CIFAR100"}
_IDX_FILES = [f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")]
_ARCHIVES = {"cifar10": "cifar-10-python.tar.gz", "cifar100": "cifar-100-python.tar.gz"}
_CLOTHES = [
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
]


def read_scikit_learn(source: ScikitLearn) -> Reading:
    from sklearn import datasets

    origin = f"`{source.kind}`"
    if isinstance(source, Generated):
        shape = source.signature().inputs["input"]
        if shape and not fits_in_memory(8 * source.n_samples * shape.channels):
            raise Refusal(
                "limit", f"{origin} would take more than a quarter of the memory", help="make fewer rows"
            )
        try:
            x, y = getattr(datasets, source.kind)(**source.arguments())
        except ValueError as error:
            raise Refusal(
                "invalid-data", f"scikit-learn refuses the arguments of {origin}: {error}"
            ) from None
        return Reading(Rows(origin, {"x": x, "y": y}))
    bunch = getattr(datasets, f"load_{source.kind}")(**source.arguments())
    if isinstance(source, Digits):
        rows = Rows(origin, {"x": bunch.images[:, None].astype(np.float32), "y": bunch.target})
        rows.full_range = 16.0
        return Reading(rows)
    y = Coded(bunch.target, bunch.target_names.tolist()) if "target_names" in bunch else bunch.target
    return Reading(Rows(origin, {"x": bunch.data, "y": y}))


def data_folder() -> Path:
    return Path(os.environ.get("NNSPEC_DATA") or user_cache_path("nnspec")).expanduser()


def read_torchvision(source: Torchvision) -> Reading:
    root, name = data_folder(), source.kind
    if (root / name / "train").is_dir() and (root / name / "test").is_dir():
        return Reading(
            read_class_folders(root / name / "train"), {"test": read_class_folders(root / name / "test")}
        )
    raw = root / _CLASSES[name] / "raw"
    try:
        if name in _ARCHIVES:
            parts = [_cifar(name, root, train) for train in (True, False)]
        else:
            # Reading these here saves importing torchvision, which takes longer than a small run.
            if not all(_idx_path(raw / file).exists() for file in _IDX_FILES):
                _torchvision(name, root, train=True)
            x, y, test_x, test_y = (_idx(raw / file) for file in _IDX_FILES)
            classes = _CLOTHES if name == "fashion_mnist" else list(range(10))
            parts = [
                {"x": a[:, None], "y": Coded(b.astype(np.int64), classes)}
                for a, b in ((x, y), (test_x, test_y))
            ]
    except (OSError, RuntimeError, EOFError, ValueError) as error:
        files = (
            f"`{_ARCHIVES[name]}` in `{root}`"
            if name in _ARCHIVES
            else f"{', '.join(_IDX_FILES)} (or their .gz) in `{raw}`"
        )
        raise Refusal(
            "download-failed",
            f"`{name}` is not whole in `{root}`, and could not be downloaded",
            notes=[
                " ".join(str(error).split())[:200],
                "`specs/digits_cnn.yaml` needs no download (`nnspec new digits_cnn`)",
            ],
            help=(
                f"put {files}, or images in `{root / name}/train/CLASS/` "
                f"and `.../test/CLASS/`; `NNSPEC_DATA` names the folder"
            ),
        ) from None
    return Reading(Rows(f"`{name}`", parts[0]), {"test": Rows(f"`{name}`", parts[1])})


def _torchvision(name: str, root: Path, train: bool) -> Any:
    from torchvision import datasets

    return getattr(datasets, _CLASSES[name])(root, train=train, download=True)


def _cifar(name: str, root: Path, train: bool) -> dict[str, Any]:
    """torchvision checks each file's digest before it unpickles it."""
    dataset = _torchvision(name, root, train)
    return {"x": dataset.data.transpose(0, 3, 1, 2), "y": Coded(np.array(dataset.targets), dataset.classes)}


def _idx_path(path: Path) -> Path:
    return path if path.exists() else path.with_suffix(".gz")


def _idx(path: Path) -> Array:
    path = _idx_path(path)
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    if content[:3] != b"\0\0\x08" or len(content) < 8:
        raise ValueError(f"{path.name} is not an IDX file of bytes")
    shape = np.frombuffer(content, ">u4", content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)
