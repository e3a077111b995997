"""The command line: the only place that prints or exits."""

from nnspec.cli.root import main

__all__ = ["main"]
