"""Decoding image files: one decoder for training, evaluation and prediction, with a cache."""

import hashlib
import math
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from platformdirs import user_cache_path

from nnspec.catalog.sizes import Shape
from nnspec.catalog.transforms import Transform
from nnspec.data import geometry
from nnspec.data.rows import Array
from nnspec.data.stores import PIECE_BYTES, Mapped, Store, fits_in_memory
from nnspec.diagnostics import Refusal, RunError

Progress = Callable[[int, int], None]  # images done, and their total
LARGEST_SIDE = 224  # when the size is taken from the images
_CACHED_FROM = 256  # images; fewer decode faster than they would be looked up
_THREADED_FROM = 4096  # bytes in a file
_GREY = ("1", "L", "LA", "I", "I;16", "I;16L", "I;16B", "F")


@contextmanager
def _opened(file: str) -> Iterator[Image.Image]:
    try:
        # These formats decode in this process; EPS, for one, would start Ghostscript.
        with Image.open(file, formats=("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")) as image:
            yield image
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise Refusal(
            "unreadable-file", f"cannot read the image `{file}`: {error}", help="remove or replace it"
        ) from None


def survey(files: Sequence[str]) -> tuple[Shape, bool]:
    """The usual shape in a sample of the files, and whether they all have its size."""
    sizes, channels = [], 1
    for file in files[:: max(1, len(files) // 100)]:
        with _opened(file) as image:
            is_turned = image.getexif().get(0x0112, 1) in (5, 6, 7, 8)
            sizes.append(image.size if is_turned else image.size[::-1])
            channels = channels if image.mode in _GREY else 3
    height, width = (statistics.median_low(sides) for sides in zip(*sizes, strict=True))
    return (channels, height, width), len(set(sizes)) == 1


def _decode(file: str, shape: Shape, steps: Sequence[Transform]) -> Array:
    """Upright, on white where it is transparent, and as bytes `[channels, height, width]`."""
    channels, height, width = shape
    with _opened(file) as image:
        if not steps:
            image.draft(
                None, (2 * max(height, width),) * 2
            )  # a large JPEG decodes faster at a fraction of its size
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode[0] in "IF":  # Pillow would clip these at 255
            full = 1.0 if image.mode == "F" else 65535.0
            image = Image.fromarray((np.asarray(image) * (255 / full)).round().clip(0, 255).astype(np.uint8))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        mode = "L" if channels == 1 else "RGB"
        image = image if image.mode == mode else image.convert(mode)
        if not steps and image.size != (width, height):
            image = image.resize((width, height), Image.Resampling.BILINEAR)
        pixels = np.asarray(image).reshape(image.height, image.width, channels).transpose(2, 0, 1)
    if steps:
        batch = geometry.transformed(torch.from_numpy(pixels.copy())[None], steps)
        return geometry.center_crop(batch, (height, width))[0].numpy()
    return pixels


def decode(
    files: Sequence[str], shape: Shape, steps: Sequence[Transform], progress: Progress | None
) -> Store:
    """With `progress`, the work is long enough to be shown and cached."""
    if progress is None or len(files) * math.prod(shape) < _CACHED_FROM * 32 * 32:
        return torch.from_numpy(np.concatenate(list(_blocks(files, shape, steps))))
    # The first part of the name says which images these are, and the second which version of them.
    identity = _digest([os.path.commonpath([files[0], files[-1]]), shape, steps])
    version = _digest([(file, *_stamp(file)) for file in files])
    path = user_cache_path("nnspec") / "decoded" / f"{identity}-{version}.npy"
    if not path.exists():
        try:
            _write_cache(path, files, shape, steps, progress)
        except OSError as error:
            message = f"cannot write decoded images to `{path.parent}`: {error.strerror}"
            raise RunError(f"{message}; free some space, or point XDG_CACHE_HOME elsewhere") from None
        for stale in set(path.parent.glob(f"{identity}-*.npy")) - {path}:
            stale.unlink(missing_ok=True)
    return torch.from_numpy(np.load(path)) if fits_in_memory(path.stat().st_size) else Mapped(path)


def _stamp(file: str) -> tuple[int, ...]:
    try:
        status = os.stat(file)  # noqa: PTH116
    except OSError as error:
        raise Refusal("unreadable-file", f"cannot read the image `{file}`: {error.strerror}") from None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _digest(value: Any) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]


def _write_cache(
    path: Path, files: Sequence[str], shape: Shape, steps: Sequence[Transform], progress: Progress
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        partial, done = Path(scratch, path.name), 0
        with partial.open("wb") as file:
            header = {"descr": "|u1", "fortran_order": False, "shape": (len(files), *shape)}
            np.lib.format.write_array_header_1_0(file, header)
            for block in _blocks(files, shape, steps):
                file.write(block.tobytes())
                progress(done := done + len(block), len(files))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)


def _blocks(files: Sequence[str], shape: Shape, steps: Sequence[Transform]) -> Iterator[Array]:
    def work(start: int) -> Array:
        return np.stack([_decode(file, shape, steps) for file in files[start : start + size]])

    # A tiny file's time goes to Python, where threads would only take turns.
    threads = 1 if _stamp(files[len(files) // 2])[0] < _THREADED_FROM else os.cpu_count() or 1
    size = max(1, min(64, PIECE_BYTES // math.prod(shape), len(files) // threads))
    starts = range(0, len(files), size)
    with ThreadPoolExecutor(threads) as pool:
        for first in range(
            0, len(starts), 4 * threads
        ):  # a few at a time, so that errors and Ctrl-C come at once
            yield from pool.map(work, starts[first : first + 4 * threads])
