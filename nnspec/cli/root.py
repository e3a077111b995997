"""The `nnspec` command, and its exit statuses."""

import gc
import os
import sys
from typing import Any

import click

from nnspec.cli import editing, exchanging, experiments, looking, specs, training, using
from nnspec.cli.printing import error_line, show_problems
from nnspec.diagnostics import RunError, SpecError
from nnspec.version import __version__


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except SpecError as error:
            show_problems(error.problems, as_json=ctx.meta.get("json", False))
            ctx.exit(2)
        except RunError as error:
            error_line(str(error))
            ctx.exit(1)
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100}
)
@click.version_option(__version__, prog_name="nnspec", message="%(prog)s %(version)s")
def nnspec() -> None:
    """Compile, check and train neural networks written in YAML.

    \b
    Exit status: 0 done, 1 the run failed, 2 a mistake in the spec,
    the data or the call, 130 interrupted.
    """


for _command in (
    training.run,
    training.resume,
    specs.check,
    specs.summary,
    using.evaluate,
    using.predict,
    specs.new,
    looking.explain,
    looking.draw,
    looking.probe,
    looking.report,
    experiments.sweep,
    experiments.cv,
    experiments.compare,
    experiments.find_lr,
    exchanging.export,
    exchanging.import_,
    specs.schema,
    editing.lsp,
):
    nnspec.add_command(_command)


def main() -> None:
    # Importing pydantic and torch makes a million objects that the collector would scan again and again.
    gc.set_threshold(200_000, 50, 100)
    os.environ.setdefault(
        "PYDANTIC_DISABLE_PLUGINS", "__all__"
    )  # looking for them reads every package's metadata
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        nnspec(prog_name="nnspec")
    finally:
        if "torch._dynamo" not in sys.modules:  # or else its extensions would report leaks
            gc.freeze()  # spares the last collection
