"""The commands that use a trained model."""

import sys
from itertools import chain
from pathlib import Path

import click

from nnspec.cli import options
from nnspec.cli.printing import figures_table, show_json
from nnspec.diagnostics import Refusal
from nnspec.outputs import write_output


@click.command("eval")
@click.argument("path", metavar="RUN", type=options.PATH)
@click.argument("data", required=False, type=options.PATH)
@options.device
@options.plugins
@options.as_json
def evaluate(path: Path, data: Path | None, device: str | None, as_json: bool) -> None:
    """Score a run on DATA, or on its own test rows."""
    from nnspec.api import open_run

    figures = open_run(path, device=device or "auto").evaluate(data)
    if as_json:
        show_json(figures)
    else:
        click.echo(figures_table({"": figures}))


@click.command()
@click.argument("path", metavar="RUN", type=options.PATH)
@click.argument("inputs", metavar="[INPUT]...", nargs=-1, type=options.PATH)
@options.output("A .csv, .tsv, .jsonl or .parquet file; by default, CSV on stdout.")
@click.option("--prompt", metavar="TEXT", help="For a text model: the text to continue.")
@click.option(
    "--length", type=click.IntRange(min=1), default=400, show_default=True, help="Tokens to generate."
)
@click.option(
    "--temperature",
    type=click.FloatRange(min=0),
    default=0.8,
    show_default=True,
    help="0 takes the likeliest token.",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**32), default=0, show_default=True, help="The seed of the sampling."
)
@options.device
@options.plugins
@options.as_json
def predict(
    path: Path,
    inputs: tuple[Path, ...],
    output: Path | None,
    prompt: str | None,
    length: int,
    temperature: float,
    seed: int,
    device: str | None,
    as_json: bool,
) -> None:
    """Label the rows of tables, images or folders; by default, the run's own test rows."""
    from nnspec.api import open_run
    from nnspec.data.folders import SUFFIXES
    from nnspec.runs import exporting

    if prompt is not None and inputs:
        raise click.UsageError("give either INPUT or `--prompt`.")
    if as_json and output:
        raise click.UsageError("`--json` prints to stdout; for a file of JSON, end `-o` in .jsonl.")
    run = open_run(path, device=device or "auto")
    if output and output.exists():
        sources = [*inputs, *path.iterdir(), *map(Path, run.spec.data.files())]
        if any(each.exists() and output.samefile(each) for each in sources):
            raise Refusal(
                "conflict",
                f"`{output}` is data, or part of the run, and would be lost",
                help="choose another name",
            )
    if prompt is not None:
        _write_text(run.generate(prompt, length=length, temperature=temperature, seed=seed), output, as_json)
        return
    are_images = len(inputs) > 1 and all(each.suffix.lower() in SUFFIXES for each in inputs)
    tables = chain.from_iterable(
        map(run.prediction_tables, [list(inputs)] if are_images else inputs or [None])
    )
    if output:
        exporting.write_file(tables, output)
    elif as_json:
        show_json(list(exporting.records(tables)))
    else:
        exporting.write_csv(tables, sys.stdout)


def _write_text(text: str, output: Path | None, as_json: bool) -> None:
    if as_json:
        show_json({"text": text})
    elif output is None:
        click.echo(text)
    else:
        write_output(output, text)
