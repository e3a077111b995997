"""A problem as text, with its source line underlined."""

from collections.abc import Callable
from unicodedata import east_asian_width

from nnspec.diagnostics.problem import Problem, Span

Paint = Callable[[str, str], str]  # (text, role) -> text; a role is a severity, "frame" or "headline"
WIDTH = 120


def render(problem: Problem, paint: Paint = lambda text, role: text) -> str:
    places = problem.places
    spans = [span for span in (problem.span, *(span for _, span in places)) if span]
    margin = " " * max([2, *(len(str(span.line)) for span in spans)])
    code = paint(f"{problem.severity}[{problem.code}]", problem.severity)
    lines = [code + paint(f": {printable(problem.message)}", "headline")]

    def excerpt(span: Span, arrow: str, mark: str, label: str, role: str) -> None:
        text, offset, length = _window(span)
        bar = paint(f"{margin} |", "frame")
        lines.append(paint(f"{margin}{arrow} ", "frame") + str(span))
        lines.append(bar)
        lines.append(paint(f"{span.line:>{len(margin)}} |", "frame") + f" {text}".rstrip())
        lines.append(f"{bar} {' ' * offset}" + paint(f"{mark * length} {label}".rstrip(), role))

    if problem.span:
        excerpt(problem.span, "-->", "^", problem.label, problem.severity)
    for role, span in places:
        excerpt(span, ":::", "-", role, "frame")
    remarks = [("note", note) for note in problem.notes] + ([("help", problem.help)] if problem.help else [])
    for kind, remark in remarks:
        lines.append(paint(f"{margin} = ", "frame") + paint(kind, "headline") + f": {printable(remark)}")
    return "\n".join(lines)


def _window(span: Span) -> tuple[str, int, int]:
    """The part of the line to show, and the underline's offset and length in terminal cells."""
    lines = span.source.lines
    text = lines[span.line - 1] if span.line <= len(lines) else ""
    start = span.column - 1
    end = span.end_column - 1 if span.end_line == span.line else len(text)
    skipped = max(0, start - WIDTH // 2) if len(text) > WIDTH else 0
    text = printable(text[skipped : skipped + WIDTH])
    start, end = start - skipped, end - skipped
    return text, cells(text[:start]), max(1, cells(text[start:end]))


def cells(text: str) -> int:
    return sum(2 if east_asian_width(character) in "WF" else 1 for character in text)


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
