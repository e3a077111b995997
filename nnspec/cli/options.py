"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


def _remember_json(context: click.Context, option: click.Parameter, value: bool) -> bool:
    context.meta["json"] = value  # so that errors are JSON too
    return value


def _load_plugins(context: click.Context, option: click.Parameter, files: tuple[Path, ...]) -> None:
    for file in files:
        from nnspec.catalog.plugins import load_file

        load_file(file)


PATH = click.Path(path_type=Path, readable=False)
as_json = click.option(
    "--json",
    "as_json",
    is_flag=True,
    is_eager=True,
    callback=_remember_json,
    help="Print one JSON value; progress goes to stderr.",
)
overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="PATH=VALUE",
    help="Change a value of the spec, such as train.epochs=3.",
)
plugins = click.option(
    "--plugin",
    multiple=True,
    type=PATH,
    metavar="FILE",
    expose_value=False,
    callback=_load_plugins,
    help="Run a Python file that registers layers.",
)
device = click.option("--device", metavar="DEVICE", help="auto, cpu, cuda, cuda:N or mps.")


def output(help: str, required: bool = False) -> Callable[[Any], Any]:
    return click.option("-o", "--output", type=PATH, metavar="FILE", required=required, help=help)


def folder(help: str) -> Callable[[Any], Any]:
    return click.option("--out", type=PATH, metavar="DIR", help=help)


def with_flags(overrides: tuple[str, ...], **flags: object) -> list[str]:
    """The flags stand for keys of `train`."""
    return [*overrides, *(f"train.{key}={value}" for key, value in flags.items() if value is not None)]
