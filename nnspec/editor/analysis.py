"""What the front end makes of a file that is being edited."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nnspec.diagnostics import Problem, Problems, Source, Span, SpecError
from nnspec.graph.compiling import drafted_graph
from nnspec.graph.graph import Graph, Use
from nnspec.spec.loading import Spec, read_spec
from nnspec.spec.nodes import Node
from nnspec.spec.reader import parse

_MOST_REPAIRS = 6


@dataclass(frozen=True)
class Analysis:
    path: Path
    problems: tuple[Problem, ...]  # exactly those of `check`
    spec: Spec | None  # of the lines that could be read
    graph: Graph | None

    def is_here(self, span: Span) -> bool:
        return span.source.name == str(self.path)

    def uses(self) -> dict[Span, list[Use]]:
        """Of each item that is written in this file. One in a block has a use for each call."""
        found: dict[Span, list[Use]] = {}
        for use in self.graph.uses if self.graph else ():
            if self.is_here(use.at):
                found.setdefault(use.at, []).append(use)
        return found


def source_of(path: Path, text: str) -> Source:
    return Source(str(path), text, path.parent)


def analyse(path: Path, text: str) -> Analysis:
    found = _analyse(path, text)
    if found.spec is None and (repaired := readable(path, text)) and repaired[0] != text:
        rest = _analyse(path, repaired[0])
        return Analysis(path, found.problems, rest.spec, rest.graph)
    return found


def _analyse(path: Path, text: str) -> Analysis:
    problems, spec, graph = Problems(), None, None
    try:
        spec = read_spec(source_of(path, text), {}, problems)
        graph = drafted_graph(spec, problems)
    except SpecError as error:
        problems.extend(error)
    return Analysis(path, tuple(problems), spec, graph)


def readable(path: Path, text: str, keep: int | None = None) -> tuple[str, Node] | None:
    """The text as YAML, with open brackets closed and broken lines blanked, but for the line `keep`."""
    lines = text.split("\n")
    for _ in range(_MOST_REPAIRS):
        try:
            return "\n".join(lines), parse(source_of(path, "\n".join(lines)), Problems())
        except SpecError as error:
            problem = error.problems[0]
            spans = [*(span for _, span in problem.related), problem.span]
            is_open = any(word in (problem.help or "") for word in ("bracket", "quotes"))
            numbers = [min(span.line, len(lines)) - 1 for span in (spans if is_open else spans[::-1]) if span]
            if not any(_repair(lines, number, keep) for number in _near(numbers)):
                break
    return None


def _near(numbers: list[int]) -> Iterator[int]:
    """A parser often notices a mistake a line or two after it."""
    yield from numbers
    for number in numbers:
        yield from range(number - 1, max(-1, number - 4), -1)


def _repair(lines: list[str], number: int, keep: int | None) -> bool:
    code = without_comment(lines[number])
    opened: list[str] = []
    for bracket in re.findall(r"[][{}]", code):
        opened[:] = [*opened, {"[": "]", "{": "}"}[bracket]] if bracket in "[{" else opened[:-1]
    quote = '"' * (code.count('"') % 2)
    if opened or quote:
        lines[number] = code + quote + "".join(reversed(opened))
    elif number == keep or not code.strip():
        return False
    else:
        lines[number] = ""
    return True


def without_comment(line: str) -> str:
    return re.sub(r"(^|\s)#.*", "", line).rstrip()
