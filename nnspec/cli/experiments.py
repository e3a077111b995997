"""The commands that train many times, and the one that compares."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nnspec.cli import options
from nnspec.cli.printing import figures_table, show_json, table, tell
from nnspec.diagnostics import RunError
from nnspec.diagnostics.render import printable
from nnspec.diagnostics.wording import number
from nnspec.outputs import require_suffix, write_output

if TYPE_CHECKING:
    from nnspec.experiments.repeating import Repeated


@click.command()
@click.argument("path", metavar="SPEC", type=options.PATH)
@options.overrides
@options.folder("The sweep's folder; by default, runs/NAME-sweep-NNN.")
@click.option("--jobs", type=click.IntRange(1, 256), default=1, metavar="N", help="Run N trials at a time.")
@click.option(
    "--storage", metavar="URL", envvar="NNSPEC_STORAGE", help="A database that several machines share."
)
@options.device
@options.plugins
@options.as_json
def sweep(
    path: Path,
    overrides: tuple[str, ...],
    out: Path | None,
    jobs: int,
    storage: str | None,
    device: str | None,
    as_json: bool,
) -> None:
    """Search the spec's `sweep.space`, and test the winner. The same command goes on after a stop."""
    from nnspec import api
    from nnspec.cli.watching import Watching
    from nnspec.reports.experiments import trial_rows

    with Watching() as watch:
        found = api.sweep(
            path,
            options.with_flags(overrides, device=device),
            out=out,
            jobs=jobs,
            storage=storage,
            watch=watch,
        )
    if as_json:
        best = asdict(found.best) | {"run": str(found.run.path), **found.run.metrics}
        show_json(
            {
                "sweep": str(found.path),
                "monitor": found.monitor,
                "best": best,
                "trials": [asdict(each) for each in found.trials],
            }
        )
        return
    header, *rows = trial_rows([found.best], found.monitor)
    click.echo(f"\n{table(header, rows, left=2)}\n\n{figures_table(found.run.metrics)}\n")
    click.echo(
        f"the winner is in {found.run.path}; see {found.path / 'best.yaml'} and {found.path / 'report.html'}"
    )


@click.command()
@click.argument("path", metavar="SPEC", type=options.PATH)
@click.option(
    "--folds",
    type=click.IntRange(2, 1000),
    default=5,
    show_default=True,
    metavar="K",
    help="Number of folds.",
)
@options.overrides
@options.folder("The folder of the folds' runs; by default, runs/NAME-cv-NNN.")
@options.device
@options.plugins
@options.as_json
def cv(
    path: Path, folds: int, overrides: tuple[str, ...], out: Path | None, device: str | None, as_json: bool
) -> None:
    """Cross-validate: stratified, grouped or by time, as the spec's `split` says."""
    from nnspec import api
    from nnspec.cli.watching import Watching

    with Watching() as watch:
        found = api.cross_validate(
            path, options.with_flags(overrides, device=device), folds=folds, out=out, watch=watch
        )
    predictions = found.path / "predictions.csv"
    show_repeated(found, ["test"], as_json, predictions=str(predictions) if predictions.exists() else None)


def show_repeated(found: Repeated, parts: list[str], as_json: bool, **files: str | None) -> None:
    if as_json:
        runs = [
            {"run": str(each.path), "epochs": each.record["epochs"], **each.metrics} for each in found.runs
        ]
        figures = {part: {name: asdict(each) for name, each in found.figures[part].items()} for part in parts}
        show_json({"folder": str(found.path), "runs": runs, **figures, **files})
        return
    rows = [
        [
            f"{part} {name}",
            *map(number, (each.mean, each.std, each.interval, min(each.values), max(each.values))),
        ]
        for part in parts
        for name, each in found.figures[part].items()
    ]
    click.echo(f"\n{table(['', 'mean', 'std', '± (95%)', 'least', 'most'], rows, left=1)}\n")
    click.echo(
        f"{len(found.runs)} runs are in {found.path}"
        + "".join(f"; see {each}" for each in files.values() if each)
    )


@click.command()
@click.argument("paths", metavar="RUN...", nargs=-1, required=True, type=options.PATH)
@options.output("Overlay the curves, in a .svg, .png or .html file.")
@options.as_json
def compare(paths: tuple[Path, ...], output: Path | None, as_json: bool) -> None:
    """Show results beside the settings that differ. Runs that differ only in their seed are averaged."""
    from nnspec.experiments import comparing
    from nnspec.reports import experiments, svg

    suffix = output and require_suffix(output, (*svg.SUFFIXES, ".html"))
    found = comparing.compare(paths)
    if as_json:
        settings = [
            {key: value for key, value in asdict(each).items() if key != "histories"}
            for each in found.settings
        ]
        show_json({"settings": settings, "notes": found.notes})
    else:
        header, *rows = ([printable(cell) for cell in each] for each in experiments.comparison_rows(found))
        click.echo(
            "\n".join(
                [
                    table(header, rows, left=1 + len(found.settings[0].settings)),
                    *([""] if found.notes else []),
                    *map(printable, found.notes),
                ]
            )
        )
    if output and suffix == ".html":
        write_output(output, experiments.comparison_page(found))
    elif output:
        svg.save(experiments.comparison_picture(found), output)


@click.command("find-lr")
@click.argument("path", metavar="SPEC", type=options.PATH)
@options.output("Plot the loss against the rate, into a .svg or .png file.")
@options.overrides
@options.device
@options.plugins
@options.as_json
def find_lr(
    path: Path, output: Path | None, overrides: tuple[str, ...], device: str | None, as_json: bool
) -> None:
    """Raise the learning rate step by step until the loss blows up, and suggest one."""
    from nnspec import api
    from nnspec.cli.watching import Watching
    from nnspec.reports import svg
    from nnspec.reports.experiments import range_picture

    if output:
        require_suffix(output, svg.SUFFIXES)
    with Watching() as watch:
        found = api.find_lr(path, options.with_flags(overrides, device=device), watch=watch)
    if output:
        svg.save(range_picture(found), output)
    if as_json:
        show_json(asdict(found))
        return
    top = min(max(found.losses[10:]), 1.5 * found.losses[10]) or 1
    for rate, loss in list(zip(found.rates, found.losses, strict=True))[:9:-5][::-1]:
        tell(f"{rate:8.1e} {'█' * round(50 * min(1, max(0, loss) / top)):<50} {number(loss)}")
    if found.suggestion is None:
        raise RunError("the loss fell at no rate; `nnspec probe` may show why")
    click.echo(f"suggested: --set train.optimizer.lr={found.suggestion:g}")
