"""Mistakes as data: where they are, what they are called, and how they read."""

from nnspec.diagnostics.errors import Problems, Refusal, RunError, SpecError, require_extra
from nnspec.diagnostics.problem import Problem, Source, Span
from nnspec.diagnostics.wording import closest, listing, plural, suggest

__all__ = [
    "Problem",
    "Problems",
    "Refusal",
    "RunError",
    "Source",
    "Span",
    "SpecError",
    "closest",
    "listing",
    "plural",
    "require_extra",
    "suggest",
]
