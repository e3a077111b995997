"""Choosing and fitting the encoding of each input."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from nnspec.catalog.sections import Data
from nnspec.catalog.signature import INPUT
from nnspec.catalog.sizes import Shape, show
from nnspec.catalog.sources import DataSource, ImageFolder, TableInput, Torchvision, pair
from nnspec.catalog.tensor import Tensor
from nnspec.data import images
from nnspec.data.columns import Category, Sentence, Vector, values_of
from nnspec.data.dense import Dense, Ids, Normalize
from nnspec.data.preprocessing import InputCodec
from nnspec.data.rows import Array, Rows
from nnspec.data.stores import Store
from nnspec.diagnostics import Refusal, listing, plural

MOST_CATEGORIES = 1000  # in a one-hot column


@dataclass
class Fitter:
    """It sees the values of the training rows only."""

    rows: Rows
    train: Array
    data: Data
    declared: dict[str, Tensor]
    pretrained: bool  # whether images go to a backbone, which normalises them itself
    progress: images.Progress
    notes: list[str]

    def arrays(self, source: DataSource | None) -> dict[str, tuple[InputCodec, Store]]:
        names = list(self.declared) if len(self.declared) > 1 else [INPUT]
        fitted = {}
        for name in names:
            declared = self.declared.get(name) or next(iter(self.declared.values()), None)
            wanted = (
                declared.name
                if declared and (len(names) > 1 or not self.rows.has("x")) and declared.name != INPUT
                else "x"
            )
            column = self.rows.column(wanted, "data.source")
            if isinstance(source, ImageFolder):
                fitted[name] = self._files(column, source.size, source.channels, declared)
            elif isinstance(source, Torchvision) and self.rows.files(column):
                fitted[name] = self._files(column, list(source.shape[1:]), source.shape[0], None)
            else:
                fitted[name] = self._array(column, declared)
        return fitted

    def _array(self, column: str, declared: Tensor | None) -> tuple[InputCodec, Store]:
        store = self.rows.array(column)
        shape = list(store.shape[1:])
        if declared and declared.tokens is not None:
            ids = Ids(column=column, shape=shape, tokens=declared.tokens)
            return ids, ids.encode(self.rows, self.data, None)
        if 0 in shape:
            raise Refusal("invalid-data", f"the rows of `{column}` in {self.rows.origin} are empty")
        is_bytes, as_declared = store.dtype == torch.uint8, bool(declared and list(declared.shape) == shape)
        turn = len(shape) == 3 and shape[2] in (1, 3, 4) and shape[0] > 4 and not as_declared
        arranged = [shape[2], *shape[:2]] if turn else shape or [1]
        if (
            len(shape) == 2
            and not as_declared
            and (is_bytes or (declared and list(declared.shape) == [1, *shape]))
        ):
            arranged = [1, *shape]
        if shape and arranged != shape:
            self.notes.append(f"`{column}` holds images of {show(shape)}, which are read as {show(arranged)}")
        axis = declared.axis if declared and as_declared else Tensor.of(arranged).axis
        full_range = 255.0 if is_bytes and len(shape) > 1 else self.rows.full_range
        is_image = len(arranged) == 3 and axis == 0
        codec = Dense(
            column=column,
            shape=arranged,
            axis=axis,
            is_image=is_image,
            from_channels_last=turn,
            full_range=full_range,
        )
        return self._normalized(codec, store)

    def _files(
        self, column: str, size: int | list[int] | None, channels: int | None, declared: Tensor | None
    ) -> tuple[InputCodec, Store]:
        files = self.rows.files(column)
        assert files is not None
        data, early = self.data, False
        if declared and declared.rank == 3 and declared.shape[0] in (1, 3):
            channels = channels or declared.shape[0]
            size = size or (
                None if data.image_shape((3, 4096, 4096)) != (3, 4096, 4096) else list(declared.shape[1:])
            )
        shape: Shape = (channels or 0, *pair(size or 0))
        if not (size and channels):
            usual, is_uniform = images.survey([files[row] for row in self.train])
            shape = (channels or usual[0], *(shape if size else usual)[1:])
            early = not size and bool(data.transform) and (not is_uniform or max(shape) > images.LARGEST_SIDE)
            if early:
                shape = data.model_copy(update={"augment": []}).image_shape(shape)
            elif not size and max(shape) > images.LARGEST_SIDE:
                shape = (shape[0], *(max(1, side * images.LARGEST_SIDE // max(shape)) for side in shape[1:]))
            self.notes.append(f"images are read as {show(shape)}")
        codec = Dense(
            column=column, shape=list(shape), is_image=True, transformed_on_decoding=early, full_range=255
        )
        return self._normalized(codec, codec.encode(self.rows, data, self.progress))

    def _normalized(self, codec: Dense, store: Store) -> tuple[InputCodec, Store]:
        normalize: Normalize = self.data.normalize
        if codec.is_image and self.pretrained:
            normalize = "none"
        return codec.fitted(store, torch.from_numpy(self.train), self.data, normalize), store

    def table(
        self, inputs: dict[str, TableInput] | None, excluded: Sequence[str]
    ) -> dict[str, tuple[InputCodec, Store]]:
        if inputs is None:
            return {
                INPUT: self._encoded(
                    self.vector([name for name in self.rows.names if name not in excluded], False)
                )
            }
        fitted = {}
        for name, written in inputs.items():
            given = written.columns or [
                next(each for each in (written.category, written.text, written.image) if each is not None)
            ]
            at = f"data.source.inputs.{name}"
            columns = [self.rows.column(each, at) for each in given]
            if leaked := [column for column in columns if column in excluded]:
                raise Refusal(
                    "conflict",
                    f"{listing(leaked)} is both an input and the target",
                    at=at,
                    help="remove it here",
                )
            if written.image is not None:
                fitted[name] = self._files(
                    columns[0], written.size, written.channels, self.declared.get(name)
                )
            elif written.text is not None:
                sentence = Sentence(column=columns[0], tokens=written.tokens, length=written.length)
                fitted[name] = self._encoded(
                    sentence := sentence.fitted(self.rows, self.train, written.vocabulary)
                )
                self.notes.append(f"text: `{columns[0]}`, with {plural(len(sentence.vocabulary), 'token')}")
            elif written.category is not None:
                values = values_of(self.rows, columns[0], self.train)[: written.vocabulary]
                fitted[name] = self._encoded(Category(column=columns[0], values=values))
                self.notes.append(f"ids: `{columns[0]}`, with {plural(len(values), 'value')}")
            else:
                fitted[name] = self._encoded(
                    self.vector(columns, True, any(each.image is not None for each in inputs.values()))
                )
        return fitted

    def _encoded(self, codec: InputCodec) -> tuple[InputCodec, Store]:
        return codec, codec.encode(self.rows, self.data, self.progress)

    def vector(self, columns: list[str], are_named: bool, beside_images: bool = False) -> Vector:
        types = {}
        for column in columns:
            kind = role_of(self.rows, column, self.train)
            if kind in ("id", "text") and not (
                are_named and kind == "id" and self.rows.type_of(column) == "number"
            ):
                raise _unusable(column, kind, self.rows)
            if kind == "empty":
                self.notes.append(f"left out `{column}`, which tells nothing")
            else:
                types[column] = self.rows.type_of(column)
        if not types:
            raise Refusal(
                "invalid-data",
                f"{self.rows.origin} has no column to learn from",
                help="check the file's separator",
            )
        for kind in ("number", "boolean", "category", "date"):
            if names := [column for column in types if types[column] == kind]:
                self.notes.append(f"{kind}: {listing(names)}")
        normalize = self.data.normalize  # beside images, given statistics are theirs
        return Vector.fit(
            self.rows, types, self.train, "auto" if beside_images and normalize != "none" else normalize
        )


def role_of(rows: Rows, column: str, train: Array) -> str:
    """The column's type; or `empty`, or `id` if it tells rows apart and nothing else."""
    kind = rows.type_of(column)
    if rows.is_stated(column) and kind != "category":
        return kind
    if kind in ("number", "boolean", "date"):
        values = (rows.dates if kind == "date" else rows.numbers)(column)
        if not np.isfinite(values[train[0]]) and not np.isfinite(values[train]).any():
            return "empty"
        # A row number would give away the label of a sorted file.
        is_counter = (
            kind == "number"
            and rows.count >= 20
            and values[1] - values[0] == 1
            and bool((np.diff(values) == 1).all())
        )
        is_named = (
            column.lower() in ("id", "index")
            or column.lower().endswith(("_id", " id"))
            or column.endswith(("Id", "ID"))
        )
        is_unique = (
            is_named
            and rows.count >= 20
            and rows.is_whole(column)
            and len(np.unique(values[train])) == len(train)
        )
        if is_counter and re.fullmatch(r"column_\d+|Unnamed: \d+", column):
            return "empty"  # the index that pandas and R write
        return (
            "id"
            if kind == "number"
            and (is_unique or (is_counter and values[0] in (0, 1) and len(rows.names) > 2))
            else kind
        )
    labels = rows.labels(column)
    counts = labels.counts(train)
    distinct = np.count_nonzero(counts)
    if distinct == 0:
        return "empty"
    if rows.is_stated(column) and distinct <= 10 * MOST_CATEGORIES:
        return kind
    if distinct <= MOST_CATEGORIES and (distinct <= counts.sum() / 2 or distinct < 15):
        return "category"
    words = np.mean(
        [len(str(value).split()) + len(str(value).encode()) // 40 for value in labels.values[:1000]]
    )
    return "text" if words >= 3 else "id"


def _unusable(column: str, kind: str, rows: Rows) -> Refusal:
    if kind == "text":
        message, use = f"`{column}` holds free text", f"`inputs: {{words: {{text: {column}}}}}`"
    else:
        example = str(rows.texts(column).values[0])[:40]
        message = f"`{column}` has a different value in too many rows, like an id: `{example}`"
        if re.match(r"[-+]?[\d.,]+\D+$", example):
            return Refusal(
                "invalid-data",
                message,
                at="data.source",
                help="if these are numbers, write them without units, and any sign first",
            )
        use = (
            f"`types: {{{column}: number}}`"
            if rows.type_of(column) == "number"
            else f"`inputs: {{NAME: {{category: {column}}}}}`"
        )
    return Refusal(
        "invalid-data",
        message,
        at="data.source",
        help=f"leave it out with `drop: [{column}]`, or use it with {use}",
    )
