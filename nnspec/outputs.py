"""What commands write: files for `-o`, and JSON."""

import math
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nnspec.diagnostics import Refusal, RunError


def require_suffix(path: Path, suffixes: Sequence[str]) -> str:
    """Also checks that the file has a place. Returns the suffix in lower case."""
    if (suffix := path.suffix.lower()) not in suffixes:
        help = f"end it in {'one of ' * (len(suffixes) > 1)}{', '.join(suffixes)}"
        raise Refusal("invalid-value", f"cannot tell the format of `{path}`", help=help)
    _require_place(path)
    return suffix


def _require_place(path: Path) -> None:
    if not path.parent.is_dir() or path.is_dir():
        raise Refusal("invalid-value", f"`{path}` is a folder, or its folder does not exist")


def require_absent(path: Path) -> None:
    """For a file that people edit, and that no command could make again."""
    if path.exists():
        raise Refusal("invalid-value", f"`{path}` is already there", help="choose another name, or remove it")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write to. The file appears at `path` whole, or not at all."""
    _require_place(path)
    if path.exists() and not path.is_file():  # /dev/stdout, or a pipe
        yield path
        return
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".nnspec-") as scratch:
            yield (partial := Path(scratch, path.name))
            partial.replace(path)
    except OSError as error:
        raise RunError(f"cannot write `{path}`: {error.strerror}") from None


def write_output(path: Path, content: str | bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(
            content.encode(errors="backslashreplace") if isinstance(content, str) else content
        )


def finite(value: Any) -> Any:
    """JSON has no NaN, so such a figure becomes null."""
    if isinstance(value, Mapping):
        return {key: finite(each) for key, each in value.items()}
    if isinstance(value, list):
        return [finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
