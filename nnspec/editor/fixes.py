"""Quick fixes: the repairs that a diagnostic spells out, as edits. Each is tried before it is offered."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nnspec.diagnostics import Problem, Span, closest
from nnspec.editor.analysis import Analysis, analyse


class Fix(NamedTuple):
    title: str
    span: Span  # on one line
    text: str


def fixes(analysis: Analysis, lines: list[str], problem: Problem) -> Iterator[Fix]:
    def count(found: Analysis) -> int:
        return sum((each.code, each.message) == (problem.code, problem.message) for each in found.problems)

    for fix in _candidates(analysis, lines, problem):
        number, start, end = fix.span.line - 1, fix.span.column - 1, fix.span.end_column - 1
        edited = [
            *lines[:number],
            lines[number][:start] + fix.text + lines[number][end:],
            *lines[number + 1 :],
        ]
        after = analyse(analysis.path, "\n".join(edited))
        if count(after) < count(analysis) and all(each.code != "yaml-syntax" for each in after.problems):
            yield fix


def _candidates(analysis: Analysis, lines: list[str], problem: Problem) -> Iterator[Fix]:
    span, help = problem.span, problem.help or ""
    if not span or span.line != span.end_line or span.line > len(lines):
        return
    line = lines[span.line - 1]
    written = line[span.column - 1 : span.end_column - 1]
    if match := re.match(r"did you mean `([^`]+)`", help):
        words = {each[0]: each.span() for each in re.finditer(r"\$?[\w-]+", written)}
        if word := closest(match[1], words.keys() - {match[1]}) or next(iter(words), None):
            start, end = (span.column + offset for offset in words[word])
            yield Fix(
                f"Change `{word}` to `{match[1]}`", span._replace(column=start, end_column=end), match[1]
            )
    elif match := re.search(r"(?:write|after it:) `([^`]+)`(?!, say)", help):
        if "..." not in match[1]:
            braced = re.match(r"\$\{\w+\}", line[span.column - 1 :])
            whole = span._replace(end_column=span.column + braced.end()) if braced else span
            yield Fix(f"Write `{match[1]}`", whole, match[1])
    elif (match := re.match(r"set `(\w+): (\d+)` on `([^`]+)`", help)) and analysis.spec:
        at = analysis.spec.where(f"model.layers.{match[3]}.{match[1]}")
        if analysis.is_here(at) and lines[at.line - 1][at.column - 1 : at.end_column - 1].isdecimal():
            yield Fix(f"S{help[1:]}", at, match[2])
    elif help.startswith("put a `-` before") and line[: span.column - 1].isspace() and span.column > 2:
        yield Fix(f"P{help[1:]}", span._replace(column=span.column - 2, end_column=span.column), "- ")
