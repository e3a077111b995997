"""Bytes to text."""

import os
from pathlib import Path

from nnspec.diagnostics.errors import Refusal


def encoding_of(content: bytes, path: Path) -> str:
    from charset_normalizer import from_bytes

    match = from_bytes(content, preemptive_behaviour=False).best()
    if match is None:
        raise Refusal("unreadable-file", f"`{path}` is not text", help="save it as UTF-8")
    return match.encoding


def decode(content: bytes, path: Path) -> str:
    return content.decode(encoding_of(content, path)).removeprefix("\ufeff")


def legible(name: str) -> str:
    """A file's name can hold bytes that are no UTF-8, which no text file can."""
    return os.fsencode(name).decode(errors="backslashreplace")
