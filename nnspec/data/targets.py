"""Targets: which task they pose, and how they are encoded."""

import math
from typing import Literal

import numpy as np
import torch

from nnspec.catalog.losses import BinaryCrossEntropy, Distance, KlDiv, Loss, OverClasses
from nnspec.catalog.signature import Target, Task
from nnspec.catalog.sizes import show
from nnspec.data.columns import positions, values_of
from nnspec.data.dense import moments
from nnspec.data.rows import Array, Label, Rows
from nnspec.data.stored import Stored
from nnspec.diagnostics import Refusal, listing

FEW_VALUES = 20  # whole numbers with no more different values than this are classes


class Classes(Stored):
    kind: Literal["classes"] = "classes"
    column: str
    classes: list[Label]
    counts: list[int]  # in the training rows
    are_numbered: bool = False  # whether a label can also be its position, as in a built-in source
    shape: list[int] = []  # of a row's labels, where each position has one

    @property
    def columns(self) -> list[str]:
        return [self.column]

    @staticmethod
    def fit(rows: Rows, column: str, train: Array, keep_order: bool) -> Classes:
        labels = rows.labels(column)
        classes = values_of(rows, column, train)
        if keep_order:  # a built-in source's classes stay whole and in its own order
            classes = labels.values
        elif any(isinstance(label, str) for label in classes):
            classes.sort(key=str)
        else:
            classes.sort()
        if len(classes) < 2:
            message = f"the training rows of {rows.origin} have only the class {listing(classes)}"
            raise Refusal("invalid-data", message, help="a classifier needs at least two classes")
        counts = np.bincount(positions(labels, classes)[train].ravel(), minlength=len(classes))
        return Classes(
            column=column,
            classes=classes,
            counts=counts.tolist(),
            are_numbered=keep_order,
            shape=list(labels.codes.shape[1:]),
        )

    def target(self) -> Target:
        return Target("classification", (len(self.classes), *self.shape), len(self.classes))

    def encode(self, rows: Rows, used: Array) -> torch.Tensor:
        labels = rows.labels(self.column)
        if list(labels.codes.shape[1:]) != self.shape:
            raise Refusal(
                "shape-mismatch", f"a row of `{self.column}` in {rows.origin} must be {show(self.shape)}"
            )
        is_numbered = self.are_numbered and set(labels.values) <= set(range(len(self.classes)))
        found = positions(labels, range(len(self.classes)) if is_numbered else self.classes)
        if len(unseen := np.unique(labels.codes[used][found[used] < 0])):
            message = (
                f"{rows.origin} has the class {listing(labels.values[code] for code in unseen)}, "
                f"which no training row has"
            )
            help = "correct the label, or give the training rows some of that class"
            raise Refusal(
                "invalid-data", message, notes=[f"the classes are {listing(self.classes)}"], help=help
            )
        return torch.from_numpy(found)


class Amounts(Stored):
    """Numbers to predict, or a 0 or 1 for each label."""

    kind: Literal["amounts"] = "amounts"
    task: Literal["regression", "multilabel"]
    columns: list[str]
    shape: list[int]
    mean: list[float] = []  # of each value, if the target is standardised
    std: list[float] = []
    shares: list[float] = []  # of positives in the training rows, for each label
    are_probabilities: bool = False

    @staticmethod
    def fit(
        rows: Rows, columns: list[str], train: Array, task: Task, loss: Loss | None, scale: bool
    ) -> Amounts:
        values = _values(rows, columns)
        mean, std = moments([torch.from_numpy(values[train].reshape(len(train), -1))], 1)
        fitted: dict[str, object] = {
            "are_probabilities": task == "multilabel" or isinstance(loss, KlDiv | BinaryCrossEntropy)
        }
        if fitted["are_probabilities"]:
            fitted["shares"] = mean
        elif scale:
            fitted |= {"mean": mean, "std": std}
        return Amounts.model_validate({"task": task, "columns": columns, "shape": values.shape[1:], **fitted})

    def target(self) -> Target:
        return Target(self.task, tuple(self.shape), math.prod(self.shape), bool(self.mean))

    def encode(self, rows: Rows, used: Array) -> torch.Tensor:
        values = _values(rows, self.columns).reshape(rows.count, -1)
        subject = f"{listing(self.columns)} in {rows.origin}"
        if values.shape[1] != math.prod(self.shape):
            raise Refusal("shape-mismatch", f"a row of {subject} must be {show(self.shape)}")
        if self.are_probabilities and not ((values[used] >= 0) & (values[used] <= 1)).all():
            help = "use `task: regression` with `mse` for other numbers"
            raise Refusal(
                "invalid-data", f"{subject} must be between 0 and 1 for this task and loss", help=help
            )
        return torch.from_numpy((values - self.mean) / self.std if self.mean else values).float()


class Echo(Stored):
    """A target that is made from the input: the input itself, or each next token."""

    kind: Literal["echo"] = "echo"
    task: Literal["reconstruction", "next_token"]

    @property
    def columns(self) -> list[str]:
        return []


def _values(rows: Rows, columns: list[str]) -> Array:
    values = [rows.numbers(column) for column in columns]
    return values[0] if values[0].ndim > 1 else np.stack(values, axis=1)


def has_target(rows: Rows, columns: list[str], task: Task) -> Array:
    """Which rows have a value in all of the columns."""
    present = (
        rows.labels(columns[0]).codes >= 0
        if task == "classification"
        else np.isfinite(_values(rows, columns))
    )
    return np.asarray(present.all(tuple(range(1, present.ndim))))


def infer_task(rows: Rows, columns: list[str], loss: Loss | None) -> Task:
    kinds = {rows.type_of(column) for column in columns}
    if kinds - {"number", "boolean"}:
        if len(columns) > 1 or "date" in kinds:
            help = (
                "give each its own output, with `target: {NAME: COLUMN}`"
                if len(columns) > 1
                else "predict a number"
            )
            raise Refusal(
                "invalid-data", f"{listing(columns)} must hold numbers to be this target", help=help
            )
        return "classification"
    values = _values(rows, columns)
    distinct = np.unique(values[np.isfinite(values)])
    is_binary = set(distinct[:3].tolist()) <= {0, 1}
    if isinstance(loss, Distance) and "boolean" not in kinds:
        return "regression"
    if isinstance(loss, OverClasses):
        if values.ndim == 2 and values.shape[1] > 1 and np.allclose(values.sum(1), 1):
            help = "give each row's class (`y.argmax(1)`), or use `loss: kl_div`"
            raise Refusal(
                "invalid-data", f"`{loss.kind}` takes a class for each row, not one-hot rows", help=help
            )
        return "classification"
    if math.prod(values.shape[1:]) > 1:
        return "multilabel" if is_binary and not isinstance(loss, KlDiv) else "regression"
    if (len(distinct) <= 2 and loss) or (len(distinct) <= FEW_VALUES and not (distinct % 1).any()):
        return "classification"
    if not rows.is_whole(columns[0]):
        return "regression"
    # In an array, 0, 1, 2, ... with several rows each is torch's way to write classes.
    if (
        columns == ["y"]
        and np.array_equal(distinct, np.arange(len(distinct)))
        and rows.count >= 5 * len(distinct)
    ):
        return "classification"
    raise Refusal(
        "invalid-data",
        f"is `{columns[0]}` an amount or a class? It holds {len(distinct):,} different whole numbers",
        at="data.source.target",
        help="set `task: regression` or `task: classification` under `data`",
    )
