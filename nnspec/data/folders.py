"""Finding the images in folders."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from nnspec.data.rows import Coded, Reading, Rows
from nnspec.diagnostics import Refusal, plural
from nnspec.diagnostics.text import legible

SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".gif",
    ".tif",
    ".tiff",
    ".webp",
    ".avif",
    ".ppm",
    ".pgm",
)
_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_PARTS |= dict.fromkeys(("val", "valid", "validation"), "validation")


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            visible = [
                entry for entry in found if not entry.name.startswith(".") and entry.name != "__MACOSX"
            ]
    except OSError as error:
        raise Refusal("unreadable-file", f"cannot list `{folder}`: {error.strerror}") from None
    return sorted(visible, key=lambda entry: entry.name)


def image_files(
    folder: str | Path, skipped: list[str] | None = None, above: tuple[str, ...] = ()
) -> Iterator[str]:
    """All images under `folder`, in the order of their names."""
    real = os.path.realpath(folder)
    for entry in _entries(folder) if real not in above else ():  # a link can lead back up
        if entry.is_dir():
            yield from image_files(entry.path, skipped, (*above, real))
        elif entry.name.lower().endswith(SUFFIXES):
            yield entry.path
        elif skipped is not None:
            skipped.append(entry.path)


def read_class_folders(folder: Path, notes: list[str] | None = None) -> Rows:
    entries = _entries(folder)
    skipped = [entry.path for entry in entries if not entry.is_dir()]
    classes = {entry.name: list(image_files(entry.path, skipped)) for entry in entries if entry.is_dir()}
    files = [file for each in classes.values() for file in each]
    if not files:
        if loose := list(image_files(folder)):
            return Rows(f"`{folder}`", {"x": loose}, loose)
        help = f"put them in one folder for each class, such as `{folder / 'cats' / '1.jpg'}`"
        raise Refusal("invalid-data", f"`{folder}` holds no images", help=help)
    if skipped and notes is not None:
        notes.append(
            f"skipped {plural(len(skipped), 'file')} that are not images in a class folder, such as `{skipped[0]}`"
        )
    codes = np.repeat(np.arange(len(classes)), [len(each) for each in classes.values()])
    return Rows(f"`{folder}`", {"x": files, "y": Coded(codes, list(map(legible, classes)))}, files)


def read_image_folder(folder: Path) -> Reading:
    folders = [entry for entry in _entries(folder) if entry.is_dir()]
    parts = {_PARTS.get(entry.name.lower()): Path(entry.path) for entry in folders}
    notes: list[str] = []
    if "train" not in parts or not any(entry.is_dir() for entry in _entries(parts["train"])):
        return Reading(read_class_folders(folder, notes), notes=notes)  # a class can be called `train`
    rows = {part: read_class_folders(path, notes) for part, path in parts.items() if part}
    if None in parts:
        notes.append(f"skipped `{parts[None]}`, which is not `train`, `validation` or `test`")
    for part in [part for part, each in rows.items() if not each.has("y")]:
        notes.append(f"skipped `{parts[part]}`, which has no class folders")
        del rows[part]
    return Reading(rows.pop("train"), rows, notes)
