"""The commands that lead out of nnspec and into it."""

import os
import re
import sys
import warnings
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

import click

from nnspec.cli import options
from nnspec.cli.printing import show_json, tell
from nnspec.diagnostics import Refusal, SpecError


@click.command()
@click.argument("path", metavar="RUN_OR_SPEC", type=options.PATH)
@click.option(
    "--to", type=click.Choice(["python", "onnx", "pt2"]), help="By default, what the file's name says."
)
@options.output("A .py, .onnx or .pt2 file.", required=True)
@options.overrides
@options.plugins
@options.as_json
def export(path: Path, to: str | None, output: Path, overrides: tuple[str, ...], as_json: bool) -> None:
    """Write the model in a form that runs without nnspec, and check that it gives the same outputs."""
    from nnspec import api

    api.export(path, output, overrides, to=to)
    tell(f"wrote {output}; it gives the model's outputs")
    if as_json:
        show_json({"file": str(output)})


def _shapes(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[list[int]]:
    if not all(re.fullmatch(r"[\[( ]*\d{1,9}( *[,x] *\d{1,9})*[\]), ]*", each) for each in texts):
        raise click.BadParameter("write the sizes of one row, without the batch: 3,32,32")
    return [[int(size) for size in re.findall(r"\d+", each)] for each in texts]


@click.command("import")
@click.argument("target", metavar="MODULE:CALLABLE")
@click.option(
    "--input",
    "shapes",
    multiple=True,
    required=True,
    metavar="SHAPE",
    callback=_shapes,
    help="One row's sizes, such as 3,32,32; once for each input.",
)
@options.output("The spec; its weights go beside it. By default, CALLABLE.yaml.")
@options.as_json
def import_(target: str, shapes: list[list[int]], output: Path | None, as_json: bool) -> None:
    """Write a spec for an existing torch module. MODULE is a module's name or a Python file."""
    from nnspec import api

    place, _, name = target.rpartition(":")
    if not place or not name:
        raise click.UsageError("write MODULE:CALLABLE, such as torchvision.models:resnet18 or net.py:Net.")
    output = output or Path(f"{name.lower()}.yaml")
    module = _made(place, name)
    with warnings.catch_warnings(record=True) as remarks:
        spec = api.from_module(module, *shapes, out=output)
    for each in remarks:
        tell(f"warning: {each.message}")
    count = api.known_graph(spec)[1].parameter_count
    tell(f"wrote {output}, with {count:,} parameters; it gives the module's outputs")
    if as_json:
        show_json({"file": str(output), "weights": spec.model.weights, "parameters": count})


def _made(place: str, name: str) -> Any:
    from torch import nn

    from nnspec.catalog.plugins import load_file

    sys.path.insert(0, os.fspath(Path.cwd()))
    arguments, sys.argv = sys.argv, [place]  # a script may read them as it is imported
    try:
        found = attrgetter(name)(load_file(Path(place)) if place.endswith(".py") else import_module(place))
        return found if isinstance(found, nn.Module) else found()
    except SpecError:
        raise
    except Exception as error:  # whatever a user's code raises
        help = "name a module, or a class or function that makes one with no arguments"
        raise Refusal(
            "invalid-value", f"`{place}:{name}` failed: {type(error).__name__}: {error}", help=help
        ) from None
    finally:
        sys.argv = arguments
