"""Patterns of parameter names, as in `train.groups` and `weights.skip`."""

from fnmatch import fnmatchcase


def matches(name: str, pattern: str) -> bool:
    """A pattern is a parameter's dotted name or that of a layer around it, with `*` and `?`."""
    return fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")
