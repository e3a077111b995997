"""The commands that read or write specs."""

import sys
from pathlib import Path

import click

from nnspec.cli import options
from nnspec.cli.printing import layers_table, show_json, show_problems, table, tell
from nnspec.diagnostics import Problem, Problems, SpecError, listing, plural
from nnspec.outputs import require_absent, write_output


@click.command()
@click.argument("paths", metavar="SPEC...", nargs=-1, required=True, type=options.PATH)
@click.option("--data", is_flag=True, help="Read the data too, so that no check waits.")
@options.overrides
@options.plugins
@options.as_json
def check(paths: tuple[Path, ...], data: bool, overrides: tuple[str, ...], as_json: bool) -> None:
    """Show every mistake in specs, at its line."""
    found: list[Problem] = []
    for path in paths:
        try:
            problems, lines = _check(path, overrides, data)
        except SpecError as error:
            problems = error.problems
            lines = [f"{path}: {plural(sum(problem.severity == 'error' for problem in problems), 'error')}"]
        if not as_json:
            show_problems(problems)
        found += problems
        for line in lines:
            click.echo(line, err=as_json)
    if as_json:
        show_json([problem.as_json() for problem in found])
    if any(problem.severity == "error" for problem in found):
        sys.exit(2)


def _check(path: Path, overrides: tuple[str, ...], with_data: bool) -> tuple[tuple[Problem, ...], list[str]]:
    from nnspec.api import front_end
    from nnspec.diagnostics.render import printable

    spec, graph = front_end(path, overrides, with_torch="torch" in sys.modules)
    notes: tuple[str, ...] = ()
    if with_data:
        from nnspec.cli.watching import Watching
        from nnspec.runs.planning import plan

        with Watching() as watch:
            data, graph = plan(spec, watch)
        notes = data.notes
    size = "" if graph.waiting else f", {graph.parameter_count:,} parameters"
    lines = [f"{path}: ok{size}" + (f", {plural(len(graph.warnings), 'warning')}" if graph.warnings else "")]
    if graph.waiting or (spec.data.source and not graph.heads):
        subject = f"the shapes of {listing(graph.waiting)}" if graph.waiting else "the task and the loss"
        remedy = (
            "`--data` or `run` checks them"
            if spec.data.source
            else "`summary` checks them, given `model.input`"
        )
        notes = (f"{subject} wait for {'torch or ' if graph.has_opaque else ''}the data; {remedy}",)
    return graph.warnings, [*lines, *(f"  {printable(note)}" for note in notes)]


@click.command()
@click.argument("path", metavar="SPEC", type=options.PATH)
@click.option("--torchinfo", is_flag=True, help="Print torchinfo's own table.")
@options.overrides
@options.plugins
@options.as_json
def summary(path: Path, torchinfo: bool, overrides: tuple[str, ...], as_json: bool) -> None:
    """List the layers with their shapes, parameters and mult-adds."""
    from nnspec.api import known_graph
    from nnspec.reports.layers import layers_json

    _, graph = known_graph(path, overrides)
    show_problems(graph.warnings)
    if as_json:
        show_json(layers_json(graph))
        return
    if not torchinfo:
        click.echo(layers_table(graph))
    from nnspec.model.summary import statistics

    found = statistics(graph)
    sizes = {
        "input": found.total_input,
        "forward and backward pass": found.total_output_bytes,
        "parameters": 4 * graph.parameter_count,
    }
    estimates = ", ".join(f"{name} {size / 1e6:,.2f} MB" for name, size in sizes.items())
    click.echo(str(found) if torchinfo else f"size estimates for one row: {estimates}")


@click.command()
@click.argument("paths", metavar="[SPEC]...", nargs=-1, type=options.PATH)
@click.option("--validate", is_flag=True, help="Apply the schema to specs, as an editor would.")
@options.plugins
@options.as_json
def schema(paths: tuple[Path, ...], validate: bool, as_json: bool) -> None:
    """Print the JSON Schema for editors."""
    from nnspec.spec.reader import parse, read_file
    from nnspec.spec.schema import json_schema, schema_problems

    if validate != bool(paths):
        raise click.UsageError("`--validate` and SPEC go together.")
    if not validate:
        show_json(json_schema())
        return
    problems = Problems()
    for path in paths:
        try:
            for problem in schema_problems(parse(read_file(path), problems)):
                problems.add(problem)
        except SpecError as error:
            problems.extend(error)
    problems.raise_errors()
    if as_json:
        show_json([])
    else:
        click.echo("\n".join(f"{path}: ok" for path in paths))


def _templates(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from nnspec.starters.templates import templates

    return [name for name in templates() if name.startswith(start)]


@click.command()
@click.argument("template", required=False, shell_complete=_templates)
@click.option(
    "--data", type=options.PATH, help="Fit the spec to this table, text, array file or folder of images."
)
@click.option(
    "--target",
    "targets",
    multiple=True,
    metavar="COLUMN",
    help="The column to predict: a name, or a position from 0.",
)
@options.output("Write the spec here, not to stdout.")
@options.as_json
def new(
    template: str | None, data: Path | None, targets: tuple[str, ...], output: Path | None, as_json: bool
) -> None:
    """List the starter specs, copy one, or write one for your data."""
    from nnspec.starters.templates import template_text, templates

    if len(targets) > 1:
        raise click.UsageError("give one `--target`; for several, edit the spec's `target` and `drop`.")
    target = targets[0] if targets else None
    if target is not None and data is None:
        raise click.UsageError("`--target` needs `--data`.")
    if output:
        require_absent(output)
    if template is None and data is None:
        if output:
            raise click.UsageError("`-o` needs a TEMPLATE or `--data`.")
        if as_json:
            show_json(templates())
        else:
            click.echo(table(["template", ""], templates().items(), left=2))
        return
    if data is None:
        text = template_text(template or "")
    else:
        from nnspec.starters.drafting import draft

        text = draft(template, data, target, output.parent if output else None)
    if output:
        write_output(output, text)
        tell(f"wrote {output}; next: nnspec run {output}")
    if as_json:
        show_json({"file": output and str(output), "spec": text})
    elif not output:
        click.echo(text, nl=False)
