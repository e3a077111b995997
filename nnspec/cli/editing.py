"""The command for editors."""

import gc

import click

from nnspec.cli import options
from nnspec.diagnostics import require_extra


@click.command()
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # clients add it by habit
@options.plugins
def lsp() -> None:
    """Serve an editor over the Language Server Protocol, on stdin and stdout."""
    require_extra("lsp", "pygls")
    from nnspec.editor.server import server

    gc.freeze()  # scanning all that was imported would hold up an answer
    gc.set_threshold(5000)
    server.start_io()
