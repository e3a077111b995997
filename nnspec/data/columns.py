"""Inputs that are made from a table's columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import torch

from nnspec.catalog import tensor
from nnspec.catalog.sections import Data, Statistics
from nnspec.data.dense import Normalize, given_statistics, moments
from nnspec.data.images import Progress
from nnspec.data.rows import Array, Coded, Label, Rows, label_key
from nnspec.data.stored import Stored

TokenKind = Literal["word", "char"]
DAY = 86_400.0
PERIODS = {"year": 365.2425 * DAY, "week": 7 * DAY, "day": DAY}


class Feature(Stored):
    """One column's part of a vector."""

    column: str
    type: Literal["number", "boolean", "category", "date"]
    fill: float = 0.0  # for a missing number or date
    values: list[Label] = []  # of a category, one-hot; an unseen or missing one is all zeros
    periods: list[Literal["year", "week", "day"]] = []  # of a date: each gives a sine and a cosine

    @staticmethod
    def fit(rows: Rows, column: str, type: str, train: Array) -> Feature:
        if type == "category":
            return Feature(
                column=column,
                type="category",
                values=sorted(
                    values_of(rows, column, train), key=lambda value: (label_key(value), str(value))
                ),
            )
        values = (rows.dates if type == "date" else rows.numbers)(column).take(train)
        values = values if (is_present := np.isfinite(values)).all() else values[is_present]
        periods = [name for name in PERIODS if type == "date" and (name != "day" or (values % DAY).any())]
        return Feature.model_validate(
            {"column": column, "type": type, "fill": values.mean() if len(values) else 0, "periods": periods}
        )

    def names(self) -> list[str]:
        if self.type == "category":
            return [f"{self.column}={value}" for value in self.values]
        return [
            self.column,
            *(f"{self.column}.{wave}_{period}" for period in self.periods for wave in ("sin", "cos")),
        ]

    def numbers(self, rows: Rows) -> Array:
        values = (rows.dates if self.type == "date" else rows.numbers)(self.column)
        is_present = np.isfinite(values)
        return values if is_present.all() else np.where(is_present, values, self.fill)

    def positions(self, rows: Rows) -> Array:
        return positions(rows.labels(self.column), self.values)

    def expanded(self, values: Array) -> Array:
        """`[len(names), rows]`, from its numbers or its positions."""
        if self.type == "category":
            return values == np.arange(len(self.values))[:, None]
        waves = [
            wave(2 * np.pi * values / PERIODS[period]) for period in self.periods for wave in (np.sin, np.cos)
        ]
        return np.stack([values, *waves]) if waves else values[None]


def commonest(column: Coded, train: Array, exact: bool) -> list[Label]:
    """The values in the training rows, the most frequent first; unless `exact`, in one spelling each."""
    counts = column.counts(train)
    order = sorted(
        np.flatnonzero(counts).tolist(), key=lambda code: (-counts[code], str(column.values[code]))
    )
    kept, usual = [], dict[str, int]()
    for code in order:
        value = column.values[code]
        first = usual.setdefault(label_key(value), code)
        is_letter = len(str(value)) == 1 and 2 * counts[code] >= counts[first]  # `a` beside as many `A`
        if exact or first == code or is_letter:
            kept.append(value)
    return kept


def values_of(rows: Rows, column: str, train: Array) -> list[Label]:
    return commonest(rows.labels(column), train, exact=not rows.is_typed_by_hand(column))


def positions(column: Coded, known: Sequence[Label]) -> Array:
    """Each row's position in `known`, or -1."""
    loosely = {label_key(value): index for index, value in enumerate(known)}
    exactly = {value: index for index, value in enumerate(known) if isinstance(value, str)}
    found = [
        exactly[value] if value in exactly else loosely.get(label_key(value), -1) for value in column.values
    ]
    return column.looked_up(found, -1)


class Vector(Stored):
    kind: Literal["vector"] = "vector"
    features: list[Feature]
    mean: list[float]
    std: list[float]

    @staticmethod
    def fit(rows: Rows, types: dict[str, str], train: Array, normalize: Normalize) -> Vector:
        features = [Feature.fit(rows, column, type, train) for column, type in types.items()]
        mean: list[float] = []
        std: list[float] = []
        for feature in features:
            own = [0.0] * len(feature.names()), [1.0] * len(feature.names())
            # A date's seconds are of no use unscaled.
            if feature.type == "date" or (feature.type == "number" and normalize == "auto"):
                own[0][:1], own[1][:1] = moments(
                    [torch.from_numpy(feature.numbers(rows).take(train)[:, None])], 1
                )
            mean, std = mean + own[0], std + own[1]
        given = (
            given_statistics(normalize, len(mean))
            if isinstance(normalize, Statistics)
            else {"mean": mean, "std": std}
        )
        return Vector(features=features, mean=given["mean"], std=given["std"])

    def tensor(self, data: Data) -> tensor.Tensor:
        return tensor.Tensor((len(self.mean),))

    def fills(self) -> list[float]:
        """What stands at each position, before scaling, when its column's value is missing."""
        missing = [
            each.expanded(np.array([-1 if each.type == "category" else each.fill])) for each in self.features
        ]
        return np.concatenate(missing, dtype=np.float64)[:, 0].tolist()

    def encode(self, rows: Rows, data: Data, progress: Progress | None) -> torch.Tensor:
        columns = [
            each.positions(rows) if each.type == "category" else each.numbers(rows) for each in self.features
        ]
        result = np.empty((rows.count, len(self.mean)), np.float32)
        mean, std = np.array(self.mean)[:, None], np.array(self.std)[:, None]
        size = max(
            256, 2**17 // len(self.mean)
        )  # blocks that stay in the cache, scaled before they are cut to 32 bits

        def fill(start: int) -> None:
            parts = [
                each.expanded(column[start : start + size])
                for each, column in zip(self.features, columns, strict=True)
            ]
            block = np.concatenate(parts, dtype=np.float64)
            block -= mean
            block /= std
            result[start : start + size] = block.T

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(fill, range(0, rows.count, size)))
        return torch.from_numpy(result)


class Category(Stored):
    """One id for each row; 0 is a value that training did not have."""

    kind: Literal["category"] = "category"
    column: str
    values: list[Label]

    def tensor(self, data: Data) -> tensor.Tensor:
        return tensor.Tensor.ids([], len(self.values) + 1, "", padded=False)

    def encode(self, rows: Rows, data: Data, progress: Progress | None) -> torch.Tensor:
        return torch.from_numpy(positions(rows.labels(self.column), self.values) + 1).int()


# Chinese and Japanese put no spaces between words, so each of their characters is a token.
_WORD = r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+(?:'[a-zA-Z]+)?|[^\w\s]"
_STRAIGHT = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


def tokenize(text: str, kind: TokenKind, lines: bool = False) -> list[str]:
    if kind == "char":
        return list(text)
    return re.findall(
        _WORD + r"|\n" if lines else _WORD, unicodedata.normalize("NFKC", text).translate(_STRAIGHT)
    )


class Sentence(Stored):
    """A text as ids: 0 is padding, and 1 a token that is not in the vocabulary."""

    kind: Literal["sentence"] = "sentence"
    column: str
    tokens: TokenKind
    length: int
    vocabulary: list[str] = []

    def _tokens(self, text: Label) -> list[str]:
        return tokenize(str(text).lower() if self.tokens == "word" else str(text), self.tokens)[: self.length]

    def fitted(self, rows: Rows, train: Array, most: int) -> Sentence:
        column = rows.texts(self.column)
        counts: Counter[str] = Counter()
        for code in np.flatnonzero(column.counts(train)):
            counts.update(self._tokens(column.values[code]))
        # Words seen once stay unknown, so that training meets the id that new words will get.
        least = 2 if self.tokens == "word" and max(counts.values(), default=0) > 1 else 1
        kept = sorted(
            (token for token, count in counts.items() if count >= least),
            key=lambda token: (-counts[token], token),
        )
        return self.model_copy(update={"vocabulary": kept[:most]})

    def tensor(self, data: Data) -> tensor.Tensor:
        return tensor.Tensor.ids([self.length], len(self.vocabulary) + 2, "", padded=True)

    def encode(self, rows: Rows, data: Data, progress: Progress | None) -> torch.Tensor:
        column, ids = (
            rows.texts(self.column),
            {token: index for index, token in enumerate(self.vocabulary, 2)},
        )
        table = np.zeros((len(column.values) + 1, self.length), np.int32)
        for row, text in enumerate(column.values):
            tokens = self._tokens(text)
            table[row, : len(tokens)] = [ids.get(token, 1) for token in tokens]
        return torch.from_numpy(table[column.codes])


class Corpus(Stored):
    """A long text as ids; 0 is a token that is not in the vocabulary."""

    kind: Literal["corpus"] = "corpus"
    tokens: TokenKind
    vocabulary: list[str]

    @staticmethod
    def rows(origin: str, text: str, kind: TokenKind) -> Rows:
        text = text.replace("\r\n", "\n")
        if kind == "char":
            points = np.frombuffer(text.encode("utf-32-le", "replace"), np.uint32)
            used = np.flatnonzero(np.bincount(points))
            return Rows(
                origin, {"x": Coded(np.searchsorted(used, points).astype(np.int32), [*map(chr, used)])}
            )
        seen: dict[str, int] = {}
        codes = [
            seen.setdefault(token, len(seen))
            for line in text.splitlines(True)
            for token in tokenize(line, kind, lines=True)
        ]
        return Rows(origin, {"x": Coded(np.array(codes, np.int32), list(seen))})

    @staticmethod
    def fit(rows: Rows, train: Array, kind: TokenKind, most: int) -> Corpus:
        column = rows.labels("x")
        counts = column.counts(train)
        kept = sorted(np.flatnonzero(counts).tolist(), key=lambda code: (-counts[code], column.values[code]))[
            :most
        ]
        return Corpus(tokens=kind, vocabulary=sorted(column.values[code] for code in kept))

    def tensor(self, data: Data) -> tensor.Tensor:
        return tensor.Tensor.ids([], len(self.vocabulary) + 1, "", padded=False)

    def encode(self, rows: Rows, data: Data, progress: Progress | None) -> torch.Tensor:
        column, ids = rows.labels("x"), {token: index for index, token in enumerate(self.vocabulary, 1)}
        return torch.from_numpy(column.looked_up([ids.get(token, 0) for token in column.values], 0)).int()

    def joined(self, text: str, token_id: int) -> str:
        """What the token adds to the end of `text`."""
        token = self.vocabulary[token_id - 1]
        is_spaced = self.tokens == "word" and text[-1:].strip() and token[0].isalnum()
        return f" {token}" if is_spaced else token
