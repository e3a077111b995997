"""A stored run, as Python sees it."""

from collections.abc import Iterator
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from nnspec.data.batches import Feeder
from nnspec.data.preprocessing import Part, Preprocessing
from nnspec.data.reading import read_new
from nnspec.data.rows import Array, Label
from nnspec.data.targets import Classes
from nnspec.diagnostics import Refusal, SpecError
from nnspec.graph.graph import Graph
from nnspec.model import weights
from nnspec.model.building import build, to_device
from nnspec.model.views import scoring_view
from nnspec.outputs import require_suffix, write_output
from nnspec.reports.health import Health
from nnspec.reports.runs import run_cell
from nnspec.runs import predictions
from nnspec.runs.conclusion import examined
from nnspec.runs.folder import REPORT, RunFolder
from nnspec.runs.planning import Loader, final_graph
from nnspec.spec.loading import Spec
from nnspec.training.decisions import find_device
from nnspec.training.meters import Figures
from nnspec.training.probing import probe, random_batch, seeded
from nnspec.training.scoring import Scorer
from nnspec.training.world import World


class Run:
    """A run folder. Its files are read when they are first needed."""

    def __init__(self, path: Path, device: str = "auto", loader: Loader | None = None) -> None:
        self.path, self._loader = path, loader
        self._folder, self._device = RunFolder(path.absolute()), device
        self.record = RunFolder(path).record()

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r}, {self.record['status']}, {self.record['epochs']} epochs)"

    def _repr_html_(self) -> str:
        return run_cell(str(self.path), self.record, self.history)

    @property
    def metrics(self) -> dict[str, Figures | None]:
        """The figures of `train`, `validation` and `test`; None for a part with no rows, or before the end."""
        return self.record["results"]

    @cached_property
    def history(self) -> list[Figures]:
        """A dict for each epoch, as in `history.csv`."""
        return self._folder.history()

    @cached_property
    def spec(self) -> Spec:
        return self._folder.spec({})

    @property
    def classes(self) -> list[Label] | None:
        """The classes of the first output, in the order of its scores."""
        codec = next(iter(self.preprocessing.targets.values()))
        return list(codec.classes) if isinstance(codec, Classes) else None

    @cached_property
    def model(self) -> nn.Module:
        """The module with the kept weights, on the CPU and in evaluation mode. It takes preprocessed inputs."""
        return self._restored()

    @cached_property
    def _feeder(self) -> Feeder:
        device = torch.device(find_device(self._device))
        return Feeder(
            self.preprocessing,
            self.spec.data,
            device,
            bool(self.record["decisions"].get("channels_last")),
        )

    @cached_property
    def graph(self) -> Graph:
        return final_graph(self.spec, self.preprocessing.signature(self.spec.data))

    @cached_property
    def preprocessing(self) -> Preprocessing:
        return self._folder.preprocessing()

    def _restored(self) -> torch.fx.GraphModule:
        path = self._folder.path / weights.FILE_NAME
        if not path.exists() and self.record["status"] != "finished":
            raise Refusal(
                "invalid-run",
                f"`{self.path}` has not finished an epoch",
                help=f"go on with `nnspec resume {self.path}`",
            )
        with torch.random.fork_rng(devices=[]):
            model = build(self.graph, download=False)
        stored = weights.read_weights(path)
        weights.require_fit(model.state_dict(), stored, path)
        model.load_state_dict(stored)
        return model.eval()

    @cached_property
    def _scorer(self) -> Scorer:
        """On a copy of its own, so that nothing done to `model` changes what the run predicts."""
        feeder = self._feeder
        view = scoring_view(self.graph, to_device(self._restored(), feeder.device, feeder.channels_last))
        return Scorer(
            view, self.graph, feeder, self.spec.train, self.record["decisions"].get("evaluation_rows", 64)
        )

    def evaluate(self, data: Any = None) -> Figures:
        """The figures on `data`: a file, a folder, or what `run` takes. By default, on the run's test rows."""
        if data is None:
            return self._scorer.figures(self._held_out(), World())
        fitted = self.preprocessing
        rows = read_new(fitted, self.spec.data.source, data, labelled=True)
        labelled = fitted.labelled(rows)
        if len(labelled):
            inputs = fitted.encode_inputs(rows, self.spec.data, lambda done, total: None)
            if len(part := fitted.parts(rows, inputs, {"new": labelled})["new"]):
                return self._scorer.figures(part, World())
        raise Refusal("invalid-data", f"{rows.origin} has no row, or no whole window, with a target")

    def _parts(self) -> dict[str, Part]:
        if self.record.get("data_from_python") and not self._loader:
            raise Refusal("invalid-data", f"the data of `{self.path}` came from Python", help="give it data")
        data, _ = (self._loader or Loader()).plan(self.spec, lambda event: None, self.preprocessing)
        if data.fingerprint() != self.record["fingerprint"]:
            message = (
                f"the data has changed since `{self.path}` was trained, so its held-out rows are not known"
            )
            raise Refusal("invalid-data", message, help="give it a file of rows that it has not seen")
        return data.parts

    def _held_out(self) -> Part:
        parts = self._parts()
        if (part := parts.get("test") or parts.get("validation")) is None:
            raise Refusal("invalid-data", f"`{self.path}` held out no rows", help="give it data")
        return part

    def report(self, path: str | PathLike[str] | None = None) -> Path:
        """Writes the report again, by default into the run's folder."""
        require_suffix(written := Path(path or self.path / REPORT), (".html", ".htm"))
        write_output(written, self._folder.page(self.spec, self.graph))
        return written

    def probe(self) -> Health:
        """One batch through a copy of the kept weights: training rows if they can still be read, or else noise."""
        model = self._restored()
        with seeded(self.spec.train.seed):
            try:
                part = self._parts()["train"]
            except SpecError:
                return probe(self.graph, model, random_batch(self.graph), ())
            return examined(self.graph, model.to(self._feeder.device), self._scorer, part)

    def _answers(self, data: Any) -> Iterator[tuple[Any, dict[str, predictions.Answers]]]:
        if data is None:
            return predictions.answers_of_part(self._scorer, self._held_out())
        rows = read_new(self.preprocessing, self.spec.data.source, data, labelled=False)
        if not rows.count:
            raise Refusal("invalid-data", f"{rows.origin} has no rows")
        return predictions.answers(self._scorer, rows)

    def predict(self, data: Any = None, *, probabilities: bool = False) -> Array | dict[str, Array]:
        """A class or a value for each row, in the target's own terms; a dict of those for several outputs.

        With `probabilities`, an output that has classes or labels gives one column for each.
        """
        batches: dict[str, list[Array]] = {}
        for _, found in self._answers(data):
            for name, each in found.items():
                batches.setdefault(name, []).append(
                    each.probabilities if probabilities and each.probabilities is not None else each.values
                )
        joined = {name: np.concatenate(parts) for name, parts in batches.items()}
        return joined if len(joined) > 1 else next(iter(joined.values()))

    def prediction_tables(self, data: Any = None) -> Iterator[dict[str, Array]]:
        """The columns that `nnspec predict` writes, a batch of rows at a time."""
        for ids, found in self._answers(data):
            yield predictions.columns(self.preprocessing, ids, found)

    def generate(self, prompt: str, *, length: int = 400, temperature: float = 0.8, seed: int = 0) -> str:
        """`prompt`, and `length` tokens that a text model samples after it. Temperature 0 takes the likeliest."""
        return prompt + "".join(predictions.continuation(self._scorer, prompt, length, temperature, seed))
