"""The commands that train."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nnspec.cli import options
from nnspec.cli.experiments import show_repeated
from nnspec.cli.printing import figures_table, show_json

if TYPE_CHECKING:
    from nnspec.runs.run import Run


@click.command()
@click.argument("path", metavar="SPEC", type=options.PATH)
@options.overrides
@options.folder("The run folder; by default, runs/NAME-NNN.")
@options.device
@click.option(
    "--devices", type=click.IntRange(min=1), metavar="N", help="Share each batch among N processes."
)
@click.option(
    "--seeds", type=click.IntRange(1, 1000), metavar="N", help="Train from N seeds, and show the spread."
)
@options.plugins
@options.as_json
def run(
    path: Path,
    overrides: tuple[str, ...],
    out: Path | None,
    device: str | None,
    devices: int | None,
    seeds: int | None,
    as_json: bool,
) -> None:
    """Check a spec, train it, and test it."""
    from nnspec import api
    from nnspec.cli.watching import Watching

    changes = options.with_flags(overrides, device=device, devices=devices)
    if seeds:
        if "RANK" in os.environ:
            raise click.UsageError("under torchrun, start one run for each seed, with `--set train.seed=N`.")
        with Watching() as watch:
            found = api.run_seeds(path, changes, seeds=seeds, out=out, watch=watch)
        show_repeated(found, list(found.figures), as_json)
        return
    if _follows():
        return
    with Watching() as watch:
        finished = api.run(path, changes, out=out, watch=watch)
    _report(finished, as_json)


@click.command()
@click.argument("path", metavar="RUN", type=options.PATH)
@click.option(
    "--epochs", type=click.IntRange(min=1), metavar="TOTAL", help="Train to this many epochs in all."
)
@options.plugins
@options.as_json
def resume(path: Path, epochs: int | None, as_json: bool) -> None:
    """Go on with a stopped run, or extend a finished one."""
    from nnspec import api
    from nnspec.cli.watching import Watching

    if _follows():
        return
    with Watching() as watch:
        finished = api.resume(path, epochs=epochs, watch=watch)
    _report(finished, as_json)


def _follows() -> bool:
    """Under torchrun, every process but the first only helps to train."""
    if os.environ.get("RANK", "0") == "0":
        return False
    from nnspec.cli.watching import keep_freed_memory
    from nnspec.runs.following import follow
    from nnspec.runs.processes import launched_world

    if world := launched_world():
        keep_freed_memory()
        follow(world)
    return world is not None


def _report(finished: Run, as_json: bool) -> None:
    record = finished.record
    if as_json:
        show_json(
            {
                "run": str(finished.path),
                "parameters": record["parameters"],
                "epochs": record["epochs"],
                **finished.metrics,
            }
        )
    else:
        click.echo(
            f"\n{figures_table(finished.metrics)}\n\nkept the weights "
            f"of epoch {record['kept_epoch']} in {finished.path}; see {finished.path / 'report.html'}"
        )
