"""Bytes to text."""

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
