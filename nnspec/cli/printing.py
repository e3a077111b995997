"""Text for people and JSON for programs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click

from nnspec.diagnostics import Problem, plural
from nnspec.diagnostics.render import printable, render

_STYLES: dict[str, dict[str, Any]] = {
    "error": {"fg": "red", "bold": True},
    "warning": {"fg": "yellow", "bold": True},
    "frame": {"fg": "blue"},
    "headline": {"bold": True},
}
_MOST_SHOWN = 50


def show_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def tell(text: str = "") -> None:
    """Progress and remarks, which never mix with a command's result."""
    click.echo(printable(text), err=True)


def error_line(message: str) -> None:
    click.echo(f"{click.style('error', **_STYLES['error'])}: {printable(message)}", err=True)


def show_problems(problems: Sequence[Problem], as_json: bool = False) -> None:
    for problem in problems[:_MOST_SHOWN]:
        click.echo(render(problem, lambda text, role: click.style(text, **_STYLES[role])) + "\n", err=True)
    if len(problems) > _MOST_SHOWN:
        tell(f"... and {plural(len(problems) - _MOST_SHOWN, 'more problem')}")
    if as_json:
        show_json([problem.as_json() for problem in problems])


def number(value: float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, int) or 1e4 <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:.4f}" if 1e-3 <= abs(value) < 1e4 or value == 0 else f"{value:.3g}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: int) -> str:
    """The first `left` columns are aligned left, and the others right."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = [
        "  ".join(
            cell.ljust(width) if index < left else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(line, widths, strict=True))
        ).rstrip()
        for line in lines
    ]
    return "\n".join([click.style(text[0], bold=True), *text[1:]])


def figures_table(parts: Mapping[str, Mapping[str, float] | None]) -> str:
    present = {name: figures for name, figures in parts.items() if figures}
    names = list(next(iter(present.values())))
    return table(
        ["", *names],
        ([part, *(number(figures[name]) for name in names)] for part, figures in present.items()),
        left=1,
    )
