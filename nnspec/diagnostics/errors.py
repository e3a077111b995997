"""How problems travel: raised bare, located by a caller, collected, and raised together."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from nnspec.diagnostics.problem import Problem, Related, Span
from nnspec.diagnostics.render import render


class SpecError(Exception):
    """A mistake in the spec, the data or the call. `problems` holds each one."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n\n".join(render(problem) for problem in self.problems)


class RunError(Exception):
    """A sound run that could not finish: it diverged, or the machine gave out."""


class Refusal(SpecError):
    """One problem, from code that may not know where in the spec it stands.

    `at` is the place, or else a key or dotted path from which a caller finds it.
    """

    def __init__(
        self,
        code: str,
        message: str,
        *,
        at: Span | str | None = None,
        label: str = "",
        notes: Iterable[str] = (),
        help: str | None = None,
        related: Related = (),
    ) -> None:
        self.path = at if isinstance(at, str) else None
        span = at if isinstance(at, Span) else None
        self.problem = Problem(code, message, span, label, tuple(notes), help, related)
        super().__init__([self.problem])

    def __reduce__(self) -> tuple[type[SpecError], tuple[tuple[Problem, ...]]]:
        return SpecError, (self.problems,)

    def located(self, span: Span | None) -> Problem:
        return self.problem if self.problem.span else replace(self.problem, span=span)


class Problems:
    """Collects problems, keeping one for each mistake however often its block is expanded."""

    def __init__(self) -> None:
        self._found: dict[object, Problem] = {}
        self.context: Related = ()  # the block calls under way, innermost first

    def add(self, problem: Problem) -> None:
        # One layer can lack several arguments, and they all point at its name.
        detail = problem.message if problem.code == "missing-key" or not problem.span else None
        key = (problem.code, problem.span, detail)
        if key not in self._found:
            self._found[key] = replace(problem, related=problem.related + self.context)

    def extend(self, error: SpecError) -> None:
        for problem in error.problems:
            self.add(problem)

    def report(
        self, code: str, message: str, span: Span | None, help: str | None = None, related: Related = ()
    ) -> None:
        self.add(Problem(code, message, span, help=help, related=related))

    def __iter__(self) -> Iterator[Problem]:
        return iter(sorted(self._found.values(), key=_position))

    @property
    def failed(self) -> bool:
        return any(problem.severity == "error" for problem in self._found.values())

    def raise_errors(self) -> None:
        if self.failed:
            raise SpecError(self)


def _position(problem: Problem) -> tuple[str, int, int]:
    span = problem.span
    return (span.source.name, span.line, span.column) if span else ("", 0, 0)


def require_extra(extra: str, *modules: str) -> None:
    from importlib.util import find_spec

    for module in modules:
        if not find_spec(module):
            raise Refusal(
                "missing-package",
                f"needs {module}, which is not installed",
                help=f"pip install 'nnspec[{extra}]'",
            )
