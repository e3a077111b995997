"""From a spec's `data` to encoded parts: read, split, fit, encode."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
import torch

from nnspec.catalog.sections import Data, Train
from nnspec.catalog.signature import INPUT, OUTPUT, Signature, Task
from nnspec.catalog.sources import DataSource, Files, Series, Table, Tabular, Text
from nnspec.catalog.tensor import Tensor
from nnspec.data.columns import Corpus, commonest
from nnspec.data.fitting import Fitter
from nnspec.data.images import Progress
from nnspec.data.preprocessing import InputCodec, Part, Preprocessing, TargetCodec, Windows
from nnspec.data.rows import Array, Reading, Rows
from nnspec.data.splits import limited, split_rows
from nnspec.data.stores import DatasetField, Store, pieces
from nnspec.data.targets import Amounts, Classes, Echo, has_target, infer_task
from nnspec.diagnostics import Refusal, listing, plural


@dataclass(frozen=True)
class Prepared:
    preprocessing: Preprocessing
    parts: dict[str, Part]  # `train`, and those of `validation` and `test` that exist
    signature: Signature
    notes: tuple[str, ...]  # what was inferred
    held_out: str  # changes when other rows or other targets are scored

    def fingerprint(self) -> str:
        """Changes when anything that training or its scores depend on does."""
        digest = zlib.crc32(self.preprocessing.model_dump_json().encode())
        stores = {
            id(each): each
            for part in self.parts.values()
            for each in (part.index, *part.inputs, *part.targets)
        }
        for store in stores.values():
            if isinstance(store, torch.Tensor) and self.preprocessing.windows and store._base is not None:
                store = store._base  # overlapping windows are far larger than the rows that they show
            if store is not None and not isinstance(store, DatasetField):
                for piece in [store.contiguous()] if isinstance(store, torch.Tensor) else pieces(store):
                    digest = zlib.crc32(piece.numpy().data, digest)
        return f"{digest:08x}"


@dataclass(frozen=True)
class Request:
    """What the spec says about its data."""

    data: Data
    train: Train
    declared: dict[str, Tensor]
    pretrained: bool


def prepare(
    request: Request,
    source: DataSource | None,
    reading: Reading,
    progress: Progress,
    fitted: Preprocessing | None = None,
) -> Prepared:
    """With `fitted`, nothing is fitted again."""
    data, rows, notes = request.data, reading.rows, list(reading.notes)
    held_out = {
        part: each for part, each in reading.held_out.items() if part != "test" or not data.split.fold
    }
    if not rows.count:
        raise Refusal("invalid-data", f"{rows.origin} has no rows", at="data.source")
    goals = _goals(request, source, rows)
    used = _with_targets(rows, goals, notes)

    first_columns, first_task = next(iter(goals.values()))
    classes = rows.labels(first_columns[0]).codes if first_task == "classification" else None
    classes = classes if classes is not None and classes.ndim == 1 else None
    in_order = isinstance(source, Series | Text)
    if in_order and (data.split.group is not None or data.split.by not in (None, "time")):
        raise Refusal(
            "conflict",
            f"`{source and source.kind}` is split by time",
            at="data.split",
            help="remove `by` and `group`",
        )
    shares = {
        part: share
        for part in ("validation", "test")
        if part not in held_out and (share := getattr(data.split, part))
    }
    chosen = split_rows(rows, used, data.split, shares, classes, in_order)
    labelled = chosen["train"]
    if not in_order:
        chosen["train"] = limited(labelled, data.limit, classes, data.split.seed)

    if fitted is None:
        fitter = Fitter(rows, chosen["train"], data, request.declared, request.pretrained, progress, notes)
        fitted, inputs = _fit(request, source, goals, fitter, labelled)
    else:
        inputs = fitted.encode_inputs(rows, data, progress)
    parts = fitted.parts(rows, inputs, chosen)
    for name, other in held_out.items():
        parts |= fitted.parts(
            other, fitted.encode_inputs(other, data, progress), {name: _with_targets(other, goals, notes)}
        )
    if in_order:
        kept = limited(parts["train"].index.numpy(), data.limit, None, data.split.seed)
        parts["train"] = replace(parts["train"], index=torch.from_numpy(kept))
    parts = {name: parts[name] for name in ("train", "validation", "test") if name in parts}
    for name, part in parts.items():
        if not len(part):
            help = "add data, shorten the window, or change `split`"
            raise Refusal(
                "invalid-data", f"the {name} part is too short for one window", at="data.source", help=help
            )
    notes.append("rows: " + ", ".join(f"{len(part):,} {name}" for name, part in parts.items()))
    signature = fitted.signature(data, frozenset(parts) - {"train"})
    scored = [(rows, each) for name, each in chosen.items() if name != "train"]
    scored += [(each, np.arange(each.count)) for each in held_out.values()]
    return Prepared(fitted, parts, signature, tuple(notes), _digest(scored, goals, signature))


Goals = dict[str, tuple[list[str], Task]]  # each target's columns and task


def _digest(scored: list[tuple[Rows, Array]], goals: Goals, signature: Signature) -> str:
    digest = zlib.crc32(repr([(each.task, each.width) for each in signature.targets.values()]).encode())
    for rows, index in scored:
        digest = zlib.crc32(index.tobytes(), digest)
        for columns, task in goals.values():
            for column in columns if task != "reconstruction" else ():
                values = rows.labels(column).codes if task == "classification" else rows.numbers(column)
                digest = zlib.crc32(values[index].tobytes(), digest)
    return f"{digest:08x}"


def _goals(request: Request, source: DataSource | None, rows: Rows) -> Goals:
    if isinstance(source, Text):
        return {OUTPUT: ([], "next_token")}
    written = source.target if isinstance(source, Table | Series) else "y"
    goals: Goals = {}
    for name, value in written.items() if isinstance(written, dict) else [(OUTPUT, written)]:
        task = request.data.task_of(name) or (source.signature().targets[name].task if source else None)
        if task == "next_token":
            raise Refusal("conflict", "`next_token` needs the `text` source", at="data.task")
        if value is None and task != "reconstruction":
            help = f"name it with `target: COLUMN`; the columns are {listing(rows.names)}"
            raise Refusal("missing-key", "which column is to be predicted?", at="data.source", help=help)
        if task == "reconstruction" and (value is None or not isinstance(source, Table)):
            goals[name] = ([], task)
            continue
        if not isinstance(source, Tabular) and not rows.has("y"):
            help = "give `y` too, or put images in a folder for each class; or set `task: reconstruction`"
            raise Refusal("invalid-data", f"{rows.origin} has no targets", at="data.source", help=help)
        assert value is not None
        columns = [
            rows.column(each, "data.source.target")
            for each in (value if isinstance(value, list) else [value])
        ]
        task = task or infer_task(rows, columns, request.train.loss_of(name))
        if task == "classification" and len(columns) > 1:
            help = "use `task: multilabel`, or `target: {NAME: COLUMN}` for several outputs"
            raise Refusal(
                "conflict", "classification takes one column of labels", at="data.source.target", help=help
            )
        goals[name] = (columns, task)
    return goals


def _with_targets(rows: Rows, goals: Goals, notes: list[str]) -> Array:
    present = np.ones(rows.count, bool)
    for columns, task in goals.values():
        if columns and task != "reconstruction":
            present &= has_target(rows, columns, task)
    if not present.any():
        raise Refusal("invalid-data", f"no row of {rows.origin} has a target", at="data.source")
    if not present.all():
        notes.append(f"dropped {plural(int((~present).sum()), 'row')} of {rows.origin} with no target")
    return np.flatnonzero(present)


def _fit(
    request: Request, source: DataSource | None, goals: Goals, fitter: Fitter, labelled: Array
) -> tuple[Preprocessing, tuple[Store, ...]]:
    rows, data, windows = fitter.rows, request.data, None
    inputs: dict[str, tuple[InputCodec, Store]]
    if isinstance(source, Text):
        corpus = Corpus.fit(rows, fitter.train, source.tokens, source.vocabulary)
        inputs, windows = (
            {INPUT: (corpus, corpus.encode(rows, data, None))},
            Windows(length=source.context, horizon=0),
        )
        fitter.notes.append(f"text: {plural(rows.count, 'token')}, {len(corpus.vocabulary):,} different")
    elif isinstance(source, Tabular):
        drop = [
            rows.column(each, "data.source.drop")
            for each in (source.drop if isinstance(source.drop, list) else [source.drop])
        ]
        if isinstance(source, Series):
            windows = Windows(length=source.window, horizon=source.horizon, time=rows.sorted_by)
            inputs = fitter.table(None, [*drop, rows.sorted_by or ""])
        else:
            assert isinstance(source, Table)
            group = (
                []
                if data.split.group is None or source.inputs
                else [rows.column(data.split.group, "data.split.group")]
            )
            inputs = fitter.table(
                source.inputs,
                [*drop, *group, *(column for columns, _ in goals.values() for column in columns)],
            )
    else:
        inputs = fitter.arrays(source)

    targets: dict[str, TargetCodec] = {}
    for name, (columns, task) in goals.items():
        title = "" if name == OUTPUT else f"`{name}`: "
        if task in ("reconstruction", "next_token"):
            targets[name] = Echo.model_validate({"task": task})
        elif task == "classification":
            is_built_in = (
                source is not None
                and not isinstance(source, Files)
                and source.signature().targets[name].task == task
            )
            targets[name] = classes = Classes.fit(rows, columns[0], labelled, is_built_in)
            fitter.notes.append(f"{title}{len(classes.classes):,} classes: {listing(classes.classes)}")
            if respelled := sorted(
                set(commonest(rows.labels(columns[0]), labelled, True)) - set(classes.classes), key=str
            ):
                fitter.notes.append(f"{title}{listing(respelled)} taken as other spellings of those")
        else:
            targets[name] = Amounts.fit(
                rows, columns, fitter.train, task, request.train.loss_of(name), data.normalize != "none"
            )
            fitter.notes.append(f"{title}{task} of {listing(columns)}")
    preprocessing = Preprocessing(
        inputs={name: codec for name, (codec, _) in inputs.items()},
        targets=targets,
        windows=windows,
        table=rows.layout(),
    )
    return preprocessing, tuple(store for _, store in inputs.values())
