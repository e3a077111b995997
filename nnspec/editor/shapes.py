"""Shapes and sizes, for hints and hovers."""

from collections import Counter
from collections.abc import Iterator

from nnspec.diagnostics import plural
from nnspec.editor.analysis import Analysis, without_comment
from nnspec.graph.graph import Use

_MOST_LISTED = 16


def described(use: Use) -> str:
    return f"{use.output}" + (f", {plural(use.parameters, 'parameter')}" if use.parameters else "")


def hints(analysis: Analysis, lines: list[str]) -> Iterator[tuple[int, int, str]]:
    """Each with its line and its column, from 0: at the line's end, unless items share the line."""
    uses = analysis.uses()
    on_line = Counter(at.line for at in uses)
    for at, each in uses.items():
        if texts := list(dict.fromkeys(described(use) for use in each if use.output)):
            column = at.end_column - 1 if on_line[at.line] > 1 else len(without_comment(lines[at.line - 1]))
            yield at.line - 1, column, texts[0] + (f" (and {len(texts) - 1} more)" if texts[1:] else "")


def hover(analysis: Analysis, line: int, column: int) -> str:
    """Markdown, for the item whose type starts here."""
    uses = [
        use
        for at, each in analysis.uses().items()
        if at[1:3] == (line + 1, column + 1)
        for use in each
        if use.output
    ]
    rows = [f"- `{use.name}` gives {described(use)}" for use in uses]
    rows[_MOST_LISTED:] = [f"- and {len(rows) - _MOST_LISTED} more"] if rows[_MOST_LISTED:] else []
    return "\n".join(rows)
