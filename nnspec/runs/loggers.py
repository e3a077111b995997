"""Live curves, for `train.log`. A logger that fails is dropped, and training goes on."""

import json
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from PIL.Image import Image, Resampling

from nnspec.catalog.layers.convolutions import Conv2d
from nnspec.catalog.loggers import Logger, Tensorboard, Visdom
from nnspec.data.dense import Dense
from nnspec.graph.graph import Graph
from nnspec.model.pictures import feature_maps, sheet
from nnspec.model.views import open_view
from nnspec.outputs import finite
from nnspec.reports.markup import png_uri
from nnspec.reports.runs import PARTS, figure_names
from nnspec.runs.conclusion import sampled
from nnspec.runs.folder import RunFolder
from nnspec.runs.witness import pixels
from nnspec.training.events import EpochEnded, Event, Noted, Watcher
from nnspec.training.loop import Trainer
from nnspec.training.meters import Figures

_PAUSE = 2.0  # seconds between sendings, where epochs are shorter
_MOST_MAPS = 8  # convolutions


class Board(Protocol):
    def show(self, history: Sequence[Figures], pictures: dict[str, Image]) -> None: ...
    def close(self) -> None: ...


class _Tensorboard:
    def __init__(self, settings: Tensorboard, folder: Path, graph: Graph, epochs: int) -> None:
        try:
            from tensorboard.compat.proto import event_pb2, graph_pb2
        except ImportError:
            raise RuntimeError("it is not installed; pip install 'nnspec[tensorboard]'") from None
        from torch.utils.tensorboard import SummaryWriter

        place = Path(settings.log_dir, folder.absolute().name) if settings.log_dir else folder / "tensorboard"
        writer: Any = SummaryWriter
        self.writer = writer(place, purge_step=epochs + 1 if epochs else None)
        self.written = epochs
        drawn = graph_pb2.GraphDef()
        for name in (*graph.inputs, *graph.vertices):
            vertex, x = graph.vertices.get(name), graph.tensor(name)
            sources = [each.replace(".", "/") for each in vertex.sources] if vertex else []
            node = drawn.node.add(
                name=name.replace(".", "/"), op=vertex.layer.kind if vertex else "input", input=sources
            )
            shape = node.attr["_output_shapes"].list.shape.add()
            for size in (-1, *(x.shape if x else ())):
                shape.dim.add(size=size)
        self.writer.file_writer.add_event(event_pb2.Event(graph_def=drawn.SerializeToString()))

    def show(self, history: Sequence[Figures], pictures: dict[str, Image]) -> None:
        for row in history[self.written :]:
            for column, value in row.items():
                prefix, _, name = column.partition("_")
                if column != "epoch":
                    self.writer.add_scalar(f"{name}/{PARTS[prefix]}" if name else column, value, row["epoch"])
        self.written = len(history)
        for name, each in pictures.items():
            self.writer.add_image(name, np.array(each.convert("RGB")), len(history), dataformats="HWC")
        self.writer.flush()

    def close(self) -> None:
        self.writer.close()


class _Visdom:
    """Visdom's own package no longer builds, and its protocol is one POST for each window."""

    def __init__(self, settings: Visdom, folder: Path) -> None:
        self.url, self.env = f"{settings.server.rstrip('/')}/events", settings.env or folder.absolute().name

    def show(self, history: Sequence[Figures], pictures: dict[str, Image]) -> None:
        epochs = [row["epoch"] for row in history]
        history = [finite(row) for row in history]
        windows = {
            name: {part: f"{prefix}_{name}" for prefix, part in PARTS.items()}
            for name in figure_names(history)
        }
        for title, columns in (windows | {"lr": {"lr": "lr"}}).items():
            lines = [
                {
                    "type": "scatter",
                    "mode": "lines",
                    "name": name,
                    "x": epochs,
                    "y": [row[column] for row in history],
                }
                for name, column in columns.items()
                if column in history[0]
            ]
            self._post(title, lines, layout={"title": title, "showlegend": True, "xaxis": {"title": "epoch"}})
        for title, each in pictures.items():
            zoom = max(1, 256 // max(each.size))
            large = each.resize((each.width * zoom, each.height * zoom), Resampling.NEAREST)
            self._post(title, [{"type": "image", "content": {"src": png_uri(large), "caption": title}}])

    def _post(self, title: str, data: list[Any], **more: Any) -> None:
        from urllib.request import ProxyHandler, build_opener

        body = {"eid": self.env, "win": title, "data": data, "opts": {"title": title}, **more}
        # Training rows go to that server alone, never through a proxy.
        build_opener(ProxyHandler({})).open(self.url, json.dumps(body).encode(), timeout=2).close()

    def close(self) -> None:
        pass


@contextmanager
def logged(
    loggers: Sequence[Logger], trainer: Trainer, folder: RunFolder, watch: Watcher
) -> Iterator[Watcher]:
    """A watcher that also feeds the loggers."""
    if not loggers:
        yield watch
        return
    boards: list[tuple[str, Board]] = []
    history, sent, sent_at = folder.history(), trainer.progress.epoch, -math.inf

    @contextmanager
    def guarded(name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # whatever its library or its server does
            boards[:] = [each for each in boards if each[0] != name]
            watch(Noted(f"training goes on without {name}: {getattr(error, 'reason', error)}"))

    def send() -> None:
        nonlocal sent, sent_at
        for name, board in list(boards):
            with guarded(name):
                board.show(history, _pictures(trainer))
        sent, sent_at = len(history), time.monotonic()

    def watcher(event: Event) -> None:
        if isinstance(event, EpochEnded):
            history.append(event.row)
            if time.monotonic() - sent_at >= _PAUSE:
                send()
        watch(event)

    for each in loggers:
        with guarded(each.kind):
            if isinstance(each, Tensorboard):
                boards.append((each.kind, _Tensorboard(each, folder.path, trainer.graph, sent)))
            elif isinstance(each, Visdom):
                boards.append((each.kind, _Visdom(each, folder.path)))
    opened = list(boards)
    try:
        yield watcher
    finally:
        if len(history) > sent:
            send()
        for _, board in opened:
            with suppress(Exception):
                board.close()


def _pictures(trainer: Trainer) -> dict[str, Image]:
    codecs = trainer.feeder.preprocessing.inputs
    if not any(isinstance(each, Dense) and each.is_image for each in codecs.values()):
        return {}
    part = sampled(trainer.parts["train"], 16)
    inputs = trainer.feeder.batch(part, part.index, np.random.default_rng(0)).inputs
    pictures = {
        f"inputs/{name}": sheet(pixels(codec, x))
        for (name, codec), x in zip(codecs.items(), inputs, strict=True)
        if isinstance(codec, Dense) and codec.is_image
    }
    names = [name for name, each in trainer.graph.vertices.items() if isinstance(each.layer, Conv2d)]
    with torch.no_grad():  # the loop seeds each chunk and sets the mode, so training is as it would have been
        values = open_view(trainer.graph, trainer.model).eval()(*(x[:1] for x in inputs))[1]
    shown = names[:: math.ceil(len(names) / _MOST_MAPS) or 1]
    return pictures | {f"feature_maps/{name}": feature_maps(values[name]) for name in shown}
