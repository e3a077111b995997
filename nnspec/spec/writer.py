"""Plain values to YAML that both YAML 1.1 and 1.2 read back the same."""

import os
import sys
from collections.abc import Mapping
from typing import Any

import yaml

from nnspec.catalog import limits
from nnspec.diagnostics import Refusal
from nnspec.spec.scalars import read_scalar


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        plain = isinstance(read_scalar(text), str) and text.isprintable() and "(" not in text
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if plain else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def dump(value: Any, *, one_line: bool = False) -> str:
    flow, width = (True, sys.maxsize) if one_line else (None, 110)
    text = yaml.dump(
        _plain(value, 0, [limits.VALUES]),
        Dumper=_Dumper,
        default_flow_style=flow,
        width=width,
        sort_keys=False,
        allow_unicode=True,
    )
    return text.removesuffix("...\n")


def _plain(value: Any, depth: int, budget: list[int]) -> Any:
    """Python's near relatives of YAML values (tuples, paths, numpy numbers) as those values."""
    budget[0] -= 1
    if budget[0] < 0 or depth > limits.NESTING:
        raise Refusal(
            "limit", f"the spec is past the limit of {limits.VALUES:,} values or {limits.NESTING} levels"
        )
    if isinstance(value, Mapping):
        return {str(key): _plain(item, depth + 1, budget) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item, depth + 1, budget) for item in value]
    if isinstance(value, os.PathLike):
        return os.fsdecode(value).replace("$", "$$")
    if value is None or type(value) in (str, bool, int, float):
        return value
    if hasattr(value, "tolist"):
        return _plain(value.tolist(), depth, budget)
    help = "use numbers, text, lists and dicts; register a module with `@nnspec.layer`"
    raise Refusal("invalid-value", f"a spec cannot hold a `{type(value).__name__}`", help=help)


def flow(value: Any) -> str:
    """On one line."""
    return dump([value], one_line=True).strip()[1:-1]
