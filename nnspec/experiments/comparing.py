"""Runs side by side. Those that differ only in their seed count as one setting. It reads no weights."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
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
_CHOICES = {place for place in FAMILIES.values() if not place.endswith("[]")}


def compare(paths: Sequence[Path]) -> Comparison:
    """A folder of runs, from `--seeds` or `cv`, stands for all of them."""
    folders = [
        each for path in paths for each in sorted(mark.parent for mark in path.glob(f"*/{RECORD}")) or [path]
    ]
    groups: dict[str, list[tuple[RunFolder, dict[str, Any], dict[str, Any]]]] = {}
    notes, seen, splits = [], set(), set()
    for folder in map(RunFolder, folders):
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
        fold = spec.data.split.fold
        key = repr((settings, fold and fold[1], None if fold else record["fingerprint"]))
        if (key, spec.train.seed, str(fold)) in seen:
            notes.append(f"`{folder.path}` is left out, because it repeats another run's settings and seed")
            continue
        seen.add((key, spec.train.seed, str(fold)))
        data = repr((spec.data.source, spec.data.split.model_copy(update={"fold": fold and fold[1:]})))
        splits.add((data, None if fold else repr((spec.data, record["fingerprint"]))))
        groups.setdefault(key, []).append((folder, record, settings))
    if not groups:
        raise Refusal("invalid-run", "none of these runs is finished", help="go on with `nnspec resume`")
    if len({data for data, _ in splits}) > 1 or len(groups) > len(
        {repr(each[0][2]) for each in groups.values()}
    ):
        notes.append("these runs were not all scored on the same rows")
    everything = [each[0][2] for each in groups.values()]
    differing = [
        path
        for path in dict.fromkeys(key for each in everything for key in each)
        if _differs(path, everything)
    ]
    found = [
        Setting(
            _title([folder.path for folder, _, _ in runs]),
            [str(folder.path) for folder, _, _ in runs],
            {path: runs[0][2].get(path) for path in differing},
            runs[0][1]["parameters"],
            spreads([record["results"] for _, record, _ in runs]),
            [folder.history() for folder, _, _ in runs],
        )
        for runs in groups.values()
    ]
    return Comparison(
        found, notes + list(_verdict(found) if not any("same rows" in each for each in notes) else ())
    )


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


def _verdict(settings: list[Setting]) -> Iterator[str]:
    """On the first metric, of the validation rows; folds have only their held-out rows to go by."""
    is_folded = all(Path(each.runs[0]).name.startswith("fold-") for each in settings)
    part = "test" if is_folded else "validation"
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
    chance = chance_of(first.figures[part][name], second.figures[part][name])
    lead = f"{first.title} leads {second.title} in {part} {name}"
    if chance is None:
        yield f"{lead}; `run --seeds 5` on each would show whether that is chance"
    else:
        margin = "by more than" if chance < 0.05 else "but by no more than"
        yield f"{lead}, {margin} chance explains (Welch's p = {chance:.2g})"
