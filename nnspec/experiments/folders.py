"""The folder of an experiment, which the same command finds again after a stop."""

import json
from contextlib import suppress
from pathlib import Path

from nnspec.diagnostics import Refusal
from nnspec.outputs import write_output
from nnspec.runs.execution import go_on, start
from nnspec.runs.folder import RECORD, RunFolder, new_folder
from nnspec.runs.planning import Loader
from nnspec.spec.loading import Spec
from nnspec.training.events import Watcher

STOPPED = "stopped; the same command goes on from here"


def marked_folder(out: Path | None, name: str, mark: str, identity: dict[str, str]) -> Path:
    """The one whose file `mark` holds this identity already, or a new one."""
    text = json.dumps(identity) + "\n"
    for file in [out / mark] if out else sorted(Path("runs").glob(f"*/{mark}")):
        with suppress(OSError, ValueError):
            if file.read_text(encoding="utf-8") == text:
                return file.parent
    if out and (out / mark).exists():
        message = f"`{out}` was started with another spec, or other data"
        raise Refusal("invalid-run", message, help="choose another folder")
    write_output((folder := new_folder(out, name)) / mark, text)
    return folder


def finished_run(spec: Spec, loader: Loader, path: Path, watch: Watcher) -> Path:
    if not (path / RECORD).exists():
        start(spec, loader, path, watch)
    elif RunFolder(path).record()["status"] != "finished":
        go_on(path, None, loader, watch)
    return path
