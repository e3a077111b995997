"""Runs side by side. Those that differ only in their seed count as one setting. It reads no weights."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

from nnspec.catalog.layers import Layer
from nnspec.catalog.metrics import Metric
from nnspec.diagnostics import Refusal
from nnspec.experiments.intervals import chance_of, spreads
from nnspec.reference.entries import FAMILIES
from nnspec.reports.experiments import Comparison, Setting
from nnspec.runs.folder import RECORD, RunFolder
from nnspec.spec.long_form import document
from nnspec.spec.writer import flow

_IDLE = (
    "name",
    "description",
    "train.seed",
    "train.log",
    "train.checkpoint_seconds",
    "train.track_test",
    "data.split.fold",
)
_WRITTEN = " as written"  # ends the key of a list of layers with their arguments
_CHOICES = {place for place in FAMILIES.values() if not place.endswith("[]")}


@dataclass
class _Group:
    """Runs of one setting on one version of the data."""

    settings: dict[str, Any]
    folds: int | None
    runs: dict[tuple[int, int], tuple[RunFolder, dict[str, Any]]] = field(
        default_factory=dict
    )  # by fold and seed

    def digests(self, key: str) -> dict[int, str | None]:
        return {fold: record.get(key) for (fold, _), (_, record) in self.runs.items()}


def compare(paths: Sequence[Path]) -> Comparison:
    """A folder of runs, from `--seeds` or `cv`, stands for all of them."""
    notes: list[str] = []
    groups = _grouped(
        [
            each
            for path in paths
            for each in sorted(mark.parent for mark in path.glob(f"*/{RECORD}")) or [path]
        ],
        notes,
    )
    if not groups:
        raise Refusal("invalid-run", "none of these runs is finished", help="go on with `nnspec resume`")
    everything = [each.settings for each in groups]
    differing = [
        path
        for path in dict.fromkeys(key for each in everything for key in each)
        if not path.endswith(_WRITTEN) and _differs(path, everything)
    ]
    found = []
    for group in groups:
        folders, records = zip(*group.runs.values(), strict=True)
        found.append(
            Setting(
                _title([each.path for each in folders]),
                [str(each.path) for each in folders],
                {path: _shown(path, group.settings, everything) for path in differing},
                records[0]["parameters"],
                spreads([each["results"] for each in records]),
                [each.history() for each in folders],
            )
        )
    if len({repr((each.settings, each.folds)) for each in groups}) < len(groups):
        notes.append("the data changed between runs that have the same settings")
    if any(each.digests("held_out") != groups[0].digests("held_out") for each in groups):
        return Comparison(found, [*notes, "these runs were not all scored on the same rows"])
    return Comparison(found, [*notes, *_verdict(found, "test" if groups[0].folds else "validation")])


def _grouped(paths: list[Path], notes: list[str]) -> list[_Group]:
    groups: list[_Group] = []
    for folder in map(RunFolder, paths):
        record = folder.record()
        if record["status"] != "finished":
            notes.append(f"`{folder.path}` is left out, because it is not finished")
            continue
        spec = folder.spec({})
        settings = {
            path: value
            for path, value in _flat(document(spec), "")
            if not f"{path}.".startswith(tuple(f"{each}." for each in _IDLE))
        }
        fold, folds = spec.data.split.fold or (0, None)
        for group in groups:
            is_same_data = group.digests("fingerprint").get(fold) in (None, record["fingerprint"])
            if (group.settings, group.folds) == (settings, folds) and is_same_data:
                break
        else:
            groups.append(group := _Group(settings, folds))
        if (fold, spec.train.seed) in group.runs:
            notes.append(f"`{folder.path}` is left out, because it repeats another run's settings and seed")
        group.runs.setdefault((fold, spec.train.seed), (folder, record))
    return groups


def _shown(path: str, own: dict[str, Any], everything: list[dict[str, Any]]) -> Any:
    """Of lists of layers, only the stretch that differs."""
    lists = [each.get(path + _WRITTEN, []) for each in everything]
    if not (layers := own.get(path + _WRITTEN)):
        return own.get(path)
    start = _shared(lists)
    end = _shared([each[start:][::-1] for each in lists])
    return ", ".join(["..."] * bool(start) + layers[start : len(layers) - end] + ["..."] * bool(end))


def _shared(lists: list[list[str]]) -> int:
    return len(list(takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))))


def _flat(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """By `--set` path. A choice gives its name, and a list of layers their types."""
    if path in _CHOICES and isinstance(value, dict) and len(value) == 1:
        ((name, value),) = value.items()
        yield path, name
    if path.endswith(("layers", "shortcut")) and isinstance(value, list):
        items: list[tuple[str, Any]] = [
            next(iter(each.items())) if isinstance(each, dict) else (each, {}) for each in value
        ]
        yield path, " ".join(kind for kind, _ in items)
        yield path + _WRITTEN, [_written(kind, given) for kind, given in items]
        for place, (kind, given) in enumerate(items):
            fields = Layer.options[kind].model_fields if kind in Layer.options else {}
            defaults = {
                key: each.default
                for key, each in fields.items()
                if not each.is_required() and not each.json_schema_extra
            }
            yield from _flat(defaults | given if isinstance(given, dict) else given, f"{path}.{place}")
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _flat(each, f"{path}.{key}" if path else key)
    elif value is not None:
        yield path, value


def _written(kind: str, given: Any) -> str:
    return re.sub(r"\{(\w+): \{\}\}", r"\1", f"{kind} {flow(given)}") if given else kind


def _differs(path: str, settings: list[dict[str, Any]]) -> bool:
    """The arguments that only one optimiser has say no more than its name does."""
    parents = [path.rsplit(".", cut)[0] for cut in range(1, path.count(".") + 1)]
    if any(len({flow(each.get(parent)) for each in settings}) > 1 for parent in parents):
        return "layers" not in path and len({flow(each[path]) for each in settings if path in each}) > 1
    return len({flow(each.get(path)) for each in settings}) > 1


def _title(paths: list[Path]) -> str:
    if len(paths) == 1:
        return str(paths[0])
    is_whole = len({each.parent for each in paths}) == 1 and paths[0].name.startswith(("seed-", "fold-"))
    return str(paths[0].parent) if is_whole else f"{paths[0]} and {len(paths) - 1} more"


def _verdict(settings: list[Setting], part: str) -> Iterator[str]:
    """On the first metric, of the validation rows; folds have only their held-out rows to go by."""
    names = [
        name
        for name in settings[0].figures.get(part, {})
        if all(name in each.figures.get(part, {}) for each in settings)
    ]
    name = next((each for each in names if not each.endswith("loss")), None)
    if len(settings) < 2 or name is None:
        return
    kind = name.rpartition(".")[2]
    sign = -1 if kind not in Metric.options or Metric.options[kind].maximize else 1
    first, second, *_ = sorted(settings, key=lambda each: sign * each.figures[part][name].mean)
    figures = first.figures[part][name], second.figures[part][name]
    chance, lead = chance_of(*figures), f"{first.title} leads {second.title} in {part} {name}"
    if math.isclose(figures[0].mean, figures[1].mean):
        yield f"{first.title} and {second.title} are level in {part} {name}"
    elif all(each.std == 0 for each in figures):
        yield f"{lead}, by the same margin in every run"
    elif chance is None:
        yield f"{lead}; `run --seeds 5` on each would show whether that is chance"
    else:
        margin = "by more than" if chance < 0.05 else "but by no more than"
        yield f"{lead}, {margin} chance explains (Welch's p = {chance:.2g})"
