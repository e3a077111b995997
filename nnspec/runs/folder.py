"""The files of a run folder. `docs/runs.md` describes the format."""

import csv
import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout
from safetensors import SafetensorError, safe_open

from nnspec.diagnostics import Problems, Refusal, RunError
from nnspec.graph.graph import Graph
from nnspec.outputs import finite
from nnspec.reports.evidence import Evidence
from nnspec.reports.runs import report
from nnspec.spec.loading import Spec, read_spec
from nnspec.spec.long_form import to_yaml
from nnspec.training.progress import Progress

if TYPE_CHECKING:  # records and histories are read without torch
    from torch import Tensor

    from nnspec.data.preprocessing import Preprocessing
    from nnspec.training.meters import Figures

FORMAT = 1
SPEC, RECORD, HISTORY, PREPROCESSING = "spec.yaml", "run.json", "history.csv", "preprocessing.json"
CHECKPOINT, EVIDENCE, REPORT, LOCK = "checkpoint.safetensors", "evidence.json", "report.html", ".lock"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.kept_epoch: int | None = None  # of the weights in the model's file

    @staticmethod
    @contextmanager
    def create(out: Path | None, name: str) -> Iterator[RunFolder]:
        """Claims `out`, or the next free `runs/NAME-NNN`."""
        path = new_folder(out, name)
        with RunFolder(path).claimed() as folder:
            require_unused(path)
            yield folder

    @contextmanager
    def claimed(self) -> Iterator[RunFolder]:
        """The system releases the lock however the process ends."""
        lock = FileLock(self.path / LOCK)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise Refusal(
                "invalid-run", f"`{self.path}` is in use by another process", help="wait for it, or stop it"
            ) from None
        except OSError as error:
            raise Refusal("invalid-run", f"cannot write in `{self.path}`: {error.strerror}") from None
        try:
            yield self
        finally:
            lock.release()

    @contextmanager
    def _writing(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except OSError as error:
            raise RunError(
                f"cannot write `{self.path / name}`: {error.strerror}; the last checkpoint is whole"
            ) from None

    def write(self, name: str, content: str | bytes) -> None:
        """A reader sees the old file or the new one, whatever happens in between."""
        with self._writing(name) as path:
            partial = path.with_name(f".{name}.partial")
            try:
                with partial.open("wb") as file:
                    file.write(
                        content.encode(errors="backslashreplace") if isinstance(content, str) else content
                    )
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)

    @contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.path / name
        except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
            cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            raise Refusal(
                "invalid-run",
                f"cannot read `{self.path / name}`: {cause}",
                help="a run folder is what `nnspec run` made",
            ) from None

    def record(self) -> dict[str, Any]:
        with self.reading(RECORD) as path:
            record = json.loads(path.read_bytes())
            if record["format"] > FORMAT:
                message = f"`{self.path}` has format {record['format']}, and this nnspec reads up to {FORMAT}"
                raise Refusal("invalid-run", message, help="upgrade nnspec")
            return {
                key: record[key] for key in ("status", "results", "decisions", "fingerprint", "epochs")
            } | record

    def write_record(self, record: Mapping[str, Any]) -> None:
        self.write(RECORD, json.dumps(finite(record), indent=2) + "\n")

    def spec(self, overrides: dict[str, Any]) -> Spec:
        problems = Problems()
        spec = read_spec(self.path / SPEC, overrides, problems)
        problems.raise_errors()
        return spec

    def preprocessing(self) -> Preprocessing:
        from nnspec.data.preprocessing import Preprocessing

        with self.reading(PREPROCESSING) as path:
            return Preprocessing.model_validate_json(path.read_bytes())

    def evidence(self) -> Evidence | None:
        """It holds some of the user's rows, so they may have deleted it."""
        with self.reading(EVIDENCE) as path:
            return Evidence.model_validate_json(path.read_bytes()) if path.exists() else None

    def page(self, spec: Spec, graph: Graph) -> str:
        """The report."""
        record = self.record()
        evidence = self.evidence() if record["status"] == "finished" else None
        with self.reading(RECORD):
            return report(spec, to_yaml(spec), graph, record, self.history(), evidence)

    def history(self) -> list[Figures]:
        with self.reading(HISTORY) as path:
            lines = path.read_text(encoding="utf-8").splitlines(keepends=True)
            rows = csv.DictReader(
                line for line in lines if line.endswith("\n")
            )  # a kill can cut the last one short
            return [
                {name: int(value) if name == "epoch" else float(value) for name, value in row.items()}
                for row in rows
            ]

    def add_epoch(self, row: Figures) -> None:
        with self._writing(HISTORY) as path, path.open("a", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(
                [row.values()] if file.tell() else [row, row.values()]
            )
            file.flush()
            os.fsync(file.fileno())

    def rewind_history(self, epochs: int) -> None:
        """Drops the rows that came after the checkpoint."""
        with self.reading(HISTORY) as path:
            lines = path.read_bytes().splitlines(keepends=True)
        self.write(HISTORY, b"".join(lines[: epochs + 1] if epochs else []))

    def save(self, tensors: Mapping[str, Tensor], progress: Progress) -> None:
        from safetensors.torch import save

        from nnspec.model.weights import storable

        tensors = storable(tensors)
        if progress.best_epoch and progress.best_epoch != self.kept_epoch:
            self.write_weights(
                {
                    name.removeprefix("kept/"): value
                    for name, value in tensors.items()
                    if name.startswith("kept/")
                }
            )
            self.kept_epoch = progress.best_epoch
        self.write(CHECKPOINT, save(tensors, {"progress": json.dumps(asdict(progress))}))

    def write_weights(self, tensors: dict[str, Tensor]) -> None:
        from safetensors.torch import save

        from nnspec.model.weights import FILE_NAME

        self.write(FILE_NAME, save(tensors))

    def checkpoint(self) -> tuple[dict[str, Tensor], Progress]:
        with self.reading(CHECKPOINT) as path, safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return tensors, Progress(**json.loads(file.metadata()["progress"]))


def new_folder(out: Path | None, name: str) -> Path:
    try:
        path = out or _next_free(name)
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        message = f"cannot make the folder `{out or 'runs'}`: {error.strerror}"
        raise Refusal("invalid-run", message, help="choose another with `--out`") from None
    require_unused(path)
    return path


def _next_free(name: str) -> Path:
    stem = re.sub(r"[^\w.-]+", "_", name).strip("._-")[:100] or "run"
    Path("runs").mkdir(exist_ok=True)
    taken = [
        match[1]
        for each in Path("runs").iterdir()
        if (match := re.fullmatch(rf"{re.escape(stem)}-(\d+)", each.name))
    ]
    number = max(map(int, taken), default=0)
    while True:
        path = Path("runs", f"{stem}-{(number := number + 1):03d}")
        try:
            path.mkdir()
        except FileExistsError:
            continue
        return path


def require_unused(path: Path) -> None:
    """A lock with no record beside it is left from a run that was killed before it began."""
    names = {each.name for each in path.iterdir()} if path.is_dir() else set()
    if path.is_file() or RECORD in names or (names and LOCK not in names):
        help = (
            f"go on with `nnspec resume {path}`, or choose another folder"
            if RECORD in names
            else "choose a new or empty folder"
        )
        raise Refusal("invalid-run", f"`{path}` is already there, and nothing is ever overwritten", help=help)
