"""Text for people and JSON for programs."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from nnspec.diagnostics import Problem, plural
from nnspec.diagnostics.render import printable, render
from nnspec.diagnostics.wording import number
from nnspec.outputs import finite

if TYPE_CHECKING:
    from nnspec.graph.graph import Graph

_STYLES: dict[str, dict[str, Any]] = {
    "error": {"fg": "red", "bold": True},
    "warning": {"fg": "yellow", "bold": True},
    "frame": {"fg": "blue"},
    "headline": {"bold": True},
}
_MOST_SHOWN = 50


def show_json(value: Any) -> None:
    click.echo(json.dumps(finite(value), indent=2))


def tell(text: str = "") -> None:
    """Progress and remarks, which never mix with a command's result."""
    click.echo(printable(text), err=True)


def error_line(message: str) -> None:
    click.echo(f"{click.style('error', **_STYLES['error'])}: {printable(message)}", err=True)


def rendered(problem: Problem) -> str:
    return render(problem, lambda text, role: click.style(text, **_STYLES[role]))


def show_problems(problems: Sequence[Problem], as_json: bool = False) -> None:
    for problem in problems[:_MOST_SHOWN]:
        click.echo(rendered(problem) + "\n", err=True)
    if len(problems) > _MOST_SHOWN:
        tell(f"... and {plural(len(problems) - _MOST_SHOWN, 'more problem')}")
    if as_json:
        show_json([problem.as_json() for problem in problems])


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


def layers_table(graph: Graph, most: int | None = None) -> str:
    from nnspec.reports.layers import HEADER, layer_rows, totals

    return f"{table(HEADER, layer_rows(graph, most), left=3)}\n{totals(graph)}"
