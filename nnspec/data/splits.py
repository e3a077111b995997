"""Which rows are held out."""

import heapq

import numpy as np

from nnspec.catalog.sections import Split
from nnspec.data.rows import Array, Rows
from nnspec.diagnostics import Refusal


def split_rows(
    rows: Rows, used: Array, split: Split, shares: dict[str, float], classes: Array | None, in_order: bool
) -> dict[str, Array]:
    """The rows of each part. `shares` has the parts to hold out, and `classes` each row's class."""
    random = np.random.default_rng(split.seed)
    blocks = None  # rows with one value here stay on one side
    if split.group is not None:
        groups = rows.labels(rows.column(split.group, "data.split.group"))
        alone = len(groups.values) + np.arange(rows.count)  # a row with no group is its own
        blocks = random.permutation(len(groups.values) + rows.count)[
            np.where(groups.codes < 0, alone, groups.codes)
        ]
    elif in_order or split.by not in (None, "random", "stratified"):
        blocks = -_times(rows, split, in_order)
    elif split.by == "stratified" and classes is None:
        raise Refusal("conflict", "only classes can be stratified", at="data.split.by", help="remove `by`")
    parts: dict[str, Array] = {}
    if split.fold:
        is_timed = blocks is not None and split.group is None
        folds = _folds(
            used, split.fold[1], blocks, is_timed, None if split.by == "random" else classes, random
        )
        parts["test"] = used[folds == split.fold[0]]
        used = used[folds < split.fold[0] if is_timed else folds != split.fold[0]]
    counts = {part: max(1, round(share * len(used))) for part, share in shares.items() if part not in parts}
    if blocks is not None:
        order = used[np.argsort(blocks[used], kind="stable")]
    else:
        order = shuffled(used, None if split.by == "random" else classes, random)

    start = 0
    for part in ("test", "validation"):
        end = min(len(order), start + counts.get(part, 0))
        if blocks is not None and end > start:
            end = int(np.searchsorted(blocks[order], blocks[order[end - 1]], side="right"))
        if part in counts:
            parts[part] = np.sort(order[start:end])
        start = end
    parts["train"] = np.sort(order[start:])
    if empty := [part for part, each in parts.items() if not len(each)]:
        unit = (
            f"{len(used):,} rows" if blocks is None else f"{len(np.unique(blocks[used])):,} groups or times"
        )
        message = f"{rows.origin} has {unit}, which leaves none for the {empty[-1]} part"
        raise Refusal(
            "invalid-data",
            message,
            at="data.split",
            help="use fewer folds" if split.fold else "add data, or set `split: {validation: 0, test: 0}`",
        )
    return parts


def _folds(
    used: Array,
    count: int,
    blocks: Array | None,
    is_timed: bool,
    classes: Array | None,
    random: np.random.Generator,
) -> Array:
    """Each row's fold, from 1. In time, the earliest stretch is 0: it has no past to be predicted from."""
    if blocks is None:  # dealt like cards, class by class
        order = random.permutation(len(used))
        order = order if classes is None else order[np.argsort(classes[used][order], kind="stable")]
        return order.argsort() % count + 1
    _, members, sizes = np.unique(-blocks[used], return_inverse=True, return_counts=True)
    if is_timed:
        return ((sizes.cumsum() - sizes) * (count + 1) // len(used))[members]
    folds, loads = np.zeros(len(sizes), int), [(0, fold + 1) for fold in range(count)]
    for group in np.argsort(-sizes, kind="stable").tolist():  # the largest group goes to the smallest fold
        load, folds[group] = loads[0]
        heapq.heapreplace(loads, (load + int(sizes[group]), loads[0][1]))
    return folds[members]


def shuffled(rows: Array, classes: Array | None, random: np.random.Generator) -> Array:
    """A random order. With `classes`, every stretch of it has them in proportion, and each has a row at the end."""
    rows = random.permutation(rows)
    if classes is None:
        return rows
    classes = classes.astype(np.min_scalar_type(classes.max()))  # small integers are sorted by radix
    rows = rows[np.argsort(classes[rows], kind="stable")]
    counts = np.unique(classes[rows], return_counts=True)[1]
    rank = np.arange(len(rows)) - np.repeat(counts.cumsum() - counts, counts)
    size = np.repeat(counts, counts)
    return rows[np.argsort(np.where(rank == size - 1, 2, (rank + 0.5) / size), kind="stable")]


def limited(rows: Array, limit: int | None, classes: Array | None, seed: int) -> Array:
    if limit is None or limit >= len(rows):
        return rows
    return np.sort(shuffled(rows, classes, np.random.default_rng([seed, 1]))[-limit:])


def _times(rows: Rows, split: Split, in_order: bool) -> Array:
    if in_order:
        return np.arange(rows.count)
    column = split.by
    assert column is not None
    if column == "time" and not rows.has("time"):
        dates = [name for name in rows.names if rows.type_of(name) == "date"]
        if len(dates) > 1:
            raise Refusal(
                "invalid-data",
                f"{rows.origin} has several dates",
                at="data.split.by",
                help=f"name one: `by: {dates[0]}`",
            )
        if not dates:
            return np.arange(rows.count)
        column = dates[0]
    return times_of(rows, rows.column(column, "data.split.by"), "data.split.by")


def times_of(rows: Rows, column: str, at: str | None) -> Array:
    times = rows.numbers(column) if rows.type_of(column) == "number" else rows.dates(column)
    if not np.isfinite(times).all():
        row = rows.ids[int(np.isfinite(times).argmin())]
        raise Refusal(
            "invalid-data", f"`{column}` in {rows.origin} has no time in row {row}", at=at, help="fill it in"
        )
    return times
