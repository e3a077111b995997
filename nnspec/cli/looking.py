"""The commands that show what a model is and how it trained."""

import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nnspec.cli import options
from nnspec.cli.printing import rendered, show_json, show_problems, table, tell
from nnspec.diagnostics import Refusal
from nnspec.diagnostics.wording import number

if TYPE_CHECKING:
    from nnspec.reference.explaining import Explanation
    from nnspec.reports.health import Health

_MERMAID = (".mmd", ".mermaid")


@click.command()
@click.argument("path", metavar="RUN", type=options.PATH)
@options.output("Write it here, not to RUN/report.html.")
@options.plugins
@options.as_json
def report(path: Path, output: Path | None, as_json: bool) -> None:
    """Write a run's report again, from its folder alone."""
    from nnspec.api import open_run

    written = open_run(path, device="cpu").report(output)
    if as_json:
        show_json({"report": str(written)})
    else:
        click.echo(written)


@click.command()
@click.argument("path", metavar="SPEC_OR_RUN", type=options.PATH)
@options.output("A .svg, .png or .mmd file; by default, Mermaid text on stdout.")
@click.option(
    "--depth", type=click.IntRange(min=1), metavar="N", help="Draw blocks below this level as one box."
)
@options.overrides
@options.plugins
def draw(path: Path, output: Path | None, depth: int | None, overrides: tuple[str, ...]) -> None:
    """Draw the layers, with shapes on the arrows and blocks as groups."""
    from nnspec.api import graph_of
    from nnspec.outputs import require_suffix, write_output
    from nnspec.reports import svg
    from nnspec.reports.diagram import diagram
    from nnspec.reports.outline import mermaid, outline

    suffix = output and require_suffix(output, (*svg.SUFFIXES, *_MERMAID))
    graph = graph_of(path, overrides)
    show_problems(graph.warnings)
    drawn = outline(graph, depth=depth)
    if output is None:
        click.echo(mermaid(drawn), nl=False)
    elif suffix in _MERMAID:
        write_output(output, mermaid(drawn))
    else:
        svg.save(diagram(drawn), output)


@click.command()
@click.argument("path", metavar="SPEC_OR_RUN", type=options.PATH)
@options.output("Draw histograms and feature maps, into a .svg or .png file.")
@options.overrides
@options.plugins
@options.as_json
def probe(path: Path, output: Path | None, overrides: tuple[str, ...], as_json: bool) -> None:
    """Run one batch forward and backward, and look for layers that cannot learn."""
    from nnspec import api
    from nnspec.cli.watching import Watching
    from nnspec.outputs import require_suffix
    from nnspec.reports import svg
    from nnspec.reports.health import health_picture

    if output:
        require_suffix(output, svg.SUFFIXES)
    with Watching() as watch:
        health = api.probe(path, overrides, watch=watch)
    if as_json:
        show_json({key: value for key, value in asdict(health).items() if key != "samples"})
    else:
        _show_health(health)
    if output:
        svg.save(health_picture(health), output)


def _show_health(health: Health) -> None:
    rows = [
        [
            each.name,
            each.type,
            *(
                "" if scale is None else number(scale)
                for scale in (each.activation, each.gradient, each.weight_gradient)
            ),
            *("" if share is None else f"{share:.0%}" for share in (each.dead, each.saturated)),
        ]
        for each in health.layers
    ]
    click.echo(
        table(
            ["layer", "type", "activation", "gradient", "weight gradient", "dead", "saturated"], rows, left=2
        )
    )
    click.echo(
        f"\nroot mean squares over {health.rows} {'random' if health.is_random else 'training'} rows\n"
    )
    for each in health.findings:
        click.echo(f"{click.style(each.fault, fg='red', bold=True)}: {each.message}\n  = help: {each.remedy}")
    if not health.findings:
        click.echo(click.style("no fault found", fg="green", bold=True))


def _known_names(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from nnspec.reference.explaining import names

    return [name for name in names() if name.startswith(start)]


@click.command()
@click.argument("name", required=False, shell_complete=_known_names)
@options.output("For an activation: plot it and its derivative, into a .svg or .png file.")
@options.plugins
@options.as_json
def explain(name: str | None, output: Path | None, as_json: bool) -> None:
    """Describe a layer, an optimiser, any other choice, or an error code."""
    from nnspec.reference import explaining

    if name is None:
        if output:
            raise Refusal("missing-key", "`-o` needs the NAME of an activation")
        if as_json:
            show_json(explaining.index())
            return
        for family, names in explaining.index().items():
            click.echo(f"{click.style(family, bold=True)}\n{_filled(', '.join(names))}\n")
        return
    found = explaining.explain(name)
    if output:
        from nnspec.runs.inspection import plot_activation

        plot_activation(name, output)
        tell(f"wrote {output}")
    if as_json:
        show_json(
            [
                vars(each)
                | {
                    "arguments": [row._asdict() for row in each.arguments],
                    "problem": each.problem and each.problem.as_json(),
                }
                for each in found
            ]
        )
    else:
        click.echo("\n\n\n".join(map(_text, found)))


def _filled(text: str, indent: int = 2) -> str:
    return textwrap.fill(
        text, 100, initial_indent=" " * indent, subsequent_indent=" " * indent, break_on_hyphens=False
    )


def _text(found: Explanation) -> str:
    arguments = [
        f"  {click.style(each.name, bold=True)}: "
        + "; ".join(
            filter(
                None,
                [each.takes, each.default.replace("`", "by default `", 1), "the short form" * each.is_short],
            )
        )
        + f"\n{_filled(each.meaning, 6)}".rstrip()
        for each in found.arguments
    ]
    parts = [
        f"{click.style(found.name, bold=True)} ({found.family})\n{_filled(found.summary)}",
        "\n".join(["arguments", *arguments]) if arguments else "",
        "example\n"
        + "\n".join(filter(None, [textwrap.indent(found.example, "  "), _filled(found.remark)])).rstrip(),
        rendered(found.problem) if found.problem else "",
    ]
    return "\n\n".join(filter(None, parts))
