"""Showing a run's events: a bar with the time left on a terminal, and plain lines elsewhere."""

import ctypes
import sys
import time
from collections.abc import Iterator
from datetime import timedelta
from functools import cache
from typing import TYPE_CHECKING, Any

import click

from nnspec.cli.curves import Curves
from nnspec.cli.printing import layers_table, show_problems, tell
from nnspec.diagnostics.wording import number
from nnspec.reports.experiments import shown
from nnspec.training.events import (
    Decoding,
    EpochEnded,
    Event,
    Noted,
    Planned,
    RunEnded,
    Stalled,
    Stepped,
    TrialEnded,
)

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 30  # between plain lines within one long task


class Watching:
    def __init__(self) -> None:
        self.bar: Progress | None = None
        self.task: Any = None
        self.told_at = time.monotonic()
        self.first: tuple[float, int] | None = None  # when the task was first seen, and how far it was
        self.left = ""
        self.curves = Curves()

    def __enter__(self) -> Watching:
        keep_freed_memory()
        return self

    def __exit__(self, *error: object) -> None:
        self._end_task()

    def __call__(self, event: Event) -> None:
        match event:
            case Decoding(done, total):
                self._advance("decoding images", done, total, f"{done:,}/{total:,}")
                if done == total:
                    self._end_task()
            case Planned(folder, graph, notes, decisions):
                show_problems(graph.warnings)
                click.echo(layers_table(graph, most=60), err=True)
                processes = f" in {decisions['processes']} processes" if decisions["processes"] > 1 else ""
                for line in ("", *notes, f"training on {decisions['device']}{processes}, into {folder}", ""):
                    tell(line)
            case Stepped(epoch, epochs, step, steps, loss):
                keep_freed_memory(of_any_size=True)
                self.curves.add({"loss": loss})
                self._advance(f"epoch {epoch}/{epochs}", step, steps, f"loss {number(loss)}")
            case EpochEnded(row, epochs, is_best):
                self.curves.add(row)
                figures = "  ".join(
                    f"{name} {number(value)}"
                    for name, value in row.items()
                    if name not in ("epoch", "lr", "train_seconds")
                )
                left = (
                    f"  {self.left} left"
                    if self.left.strip("0:") and not self.bar and row["epoch"] < epochs
                    else ""
                )
                self._line(
                    f"epoch {row['epoch']:>{len(str(epochs))}}/{epochs}  {figures} "
                    f" {row['train_seconds']:.1f}s{left}{'  *' if is_best else ''}"
                )
            case RunEnded(folder, results):
                self._end_task()
                part = next(name for name in ("test", "validation", "train") if results[name])
                tell(
                    f"{folder}  "
                    + "  ".join(
                        f"{part}_{name} {number(each)}" for name, each in (results[part] or {}).items()
                    )
                )
            case TrialEnded(trial, monitor, done, total):
                values = "  ".join(f"{path} {shown(each)}" for path, each in trial.values.items())
                outcome = f"{trial.status}: {trial.cause}" if trial.cause else trial.status
                outcome = outcome if trial.value is None else f"{monitor} {number(trial.value)}"
                self._line(f"trial {trial.number:>{len(str(total))}}  {values}  {outcome}")
                self._advance("trials", done, total, f"{done}/{total}")
            case Stalled(text):
                self._end_task()
                click.echo(f"\n{click.style('warning', fg='yellow', bold=True)}: {text}", err=True)
            case Noted(text):
                self._line(text)

    def _line(self, text: str) -> None:
        self.told_at = time.monotonic()
        if self.bar:
            self.bar.console.print(text, markup=False, highlight=False, soft_wrap=True)
        else:
            tell(text)

    def _advance(self, title: str, done: int, total: int, detail: str) -> None:
        now = time.monotonic()
        self.first = self.first or (now, done)
        if done > self.first[1]:
            self.left = str(
                timedelta(seconds=round((now - self.first[0]) * (total - done) / (done - self.first[1])))
            )
        left = f"{self.left} left" if self.left else ""
        if sys.stderr.isatty():
            self._bar().update(
                self.task, description=title, completed=done, total=total, detail=f"{detail}  {left}"
            )
        elif now - self.told_at >= _QUIET_SECONDS:
            self._line(f"{title}  {done / total:.0%} of all  {detail}  {left}")

    def _bar(self) -> Progress:
        if self.bar is None:
            from rich.console import Console
            from rich.progress import BarColumn, Progress, TaskProgressColumn

            curves, console = self.curves, Console(stderr=True)

            class Bar(Progress):
                def get_renderables(self) -> Iterator[Any]:
                    yield from curves.lines(console.width) if curves.values else ()
                    yield from super().get_renderables()

            columns = ("{task.description}", BarColumn(), TaskProgressColumn(), "{task.fields[detail]}")
            self.bar = Bar(
                *columns,
                console=console,
                transient=True,
                refresh_per_second=4,
                redirect_stdout=False,
            )
            self.task = self.bar.add_task("", detail="")
            self.bar.start()
        return self.bar

    def _end_task(self) -> None:
        if self.bar:
            self.bar.stop()
        self.bar, self.first, self.left, self.curves = None, None, "", Curves()


@cache
def keep_freed_memory(of_any_size: bool = False) -> None:
    """glibc returns large blocks to the system at once, so every step would fault its activations in again.

    The largest are kept only once training has begun, because those of the data's loading are not used again.
    """
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(-1, -1)  # M_TRIM_THRESHOLD: never
        libc.mallopt(-3, 2**25)  # M_MMAP_THRESHOLD, at its largest
        if of_any_size:
            libc.mallopt(-4, 0)  # M_MMAP_MAX
