"""A trained model's answers for new rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from nnspec.catalog.signature import OUTPUT
from nnspec.data.columns import Corpus
from nnspec.data.preprocessing import Part, Preprocessing
from nnspec.data.rows import Array, Rows
from nnspec.data.targets import Amounts, Classes
from nnspec.diagnostics import Refusal
from nnspec.training.objectives import Reader
from nnspec.training.scoring import Scorer

_TABLE_ROWS = 2**15  # converted at a time
_IMAGE_BYTES = 2**24


class Answers(NamedTuple):
    """For some rows, one output's predictions, and its probabilities if it has them."""

    values: Array
    probabilities: Array | None


def answers(scorer: Scorer, rows: Rows) -> Iterator[tuple[Sequence[Any], dict[str, Answers]]]:
    """The ids and the answers of each batch in turn."""
    fitted, data = scorer.feeder.preprocessing, scorer.feeder.data
    _require_rows(fitted)
    pixels = sum(int(np.prod(codec.shape)) for codec in fitted.inputs.values() if codec.kind == "dense")
    size = max(1, min(_TABLE_ROWS, _IMAGE_BYTES // max(1, pixels)))
    for chunk in [rows] if fitted.windows else rows.chunks(size):
        inputs, ids = fitted.encode_inputs(chunk, data, None), chunk.ids
        if fitted.windows:
            inputs, ids = (fitted.windows_of(inputs[0]),), ids[fitted.windows.length - 1 :]
            if not len(ids):
                raise Refusal(
                    "invalid-data",
                    f"{rows.origin} has {rows.count} rows, and one window takes {fitted.windows.length}",
                )
        yield from answers_of_part(scorer, Part(inputs, (), torch.arange(len(ids)), ids))


def answers_of_part(scorer: Scorer, part: Part) -> Iterator[tuple[Sequence[Any], dict[str, Answers]]]:
    _require_rows(scorer.feeder.preprocessing)
    for index in scorer.batches(part.index):
        yield [part.ids[row] for row in index.tolist()], _answers(scorer, replace(part, targets=()), index)


def _require_rows(fitted: Preprocessing) -> None:
    if isinstance(next(iter(fitted.inputs.values())), Corpus):
        raise Refusal(
            "conflict",
            "a text model continues a text",
            help="pass `--prompt TEXT`, or score a file with `eval`",
        )


def _answers(scorer: Scorer, part: Part, index: torch.Tensor) -> dict[str, Answers]:
    fitted, found = scorer.feeder.preprocessing, {}
    for objective, scores in zip(
        scorer.objectives, scorer.scores(scorer.feeder.batch(part, index).inputs), strict=True
    ):
        name = objective.head.name
        codec = fitted.targets[name]
        shape = (
            codec.shape
            if isinstance(codec, Classes)
            else fitted.signature(scorer.feeder.data).targets[name].shape
        )
        values, guess = answered(objective, scores.cpu(), fitted.units(name), shape)
        if isinstance(codec, Classes) and guess is not None:
            labels = np.array(codec.classes, None if len(set(map(type, codec.classes))) == 1 else object)
            found[name] = Answers(labels[guess.numpy()], values.numpy())
        elif objective.has_chances:
            found[name] = Answers((values > 0.5).long().numpy(), values.numpy())
        else:
            found[name] = Answers(values.numpy(), None)
    return found


def answered(
    reader: Reader, scores: Tensor, units: tuple[Tensor, Tensor] | None, shape: Sequence[int] | None
) -> tuple[Tensor, Tensor | None]:
    """From flat scores: probabilities, or amounts in their own units; and the likeliest class, if there are classes.

    `shape` is that of a row's target, where it is known.
    """
    values = reader.predictions(scores)
    if reader.has_classes:
        guess = (scores if reader.units > 1 else values).argmax(1)
        return values.reshape(-1, *shape or (), values.shape[1]), guess.reshape(-1, *shape or ())
    if reader.has_chances:
        return values, None
    if units:
        values = values * units[1] + units[0]
    return values.reshape(-1, *(shape or values.shape[1:] if values.shape[1] > 1 else ())), None


def columns(fitted: Preprocessing, ids: Sequence[Any], found: dict[str, Answers]) -> dict[str, Array]:
    """The answers as the columns of a table."""
    table: dict[str, Array] = {"id": np.array(ids)}
    for name, (values, probabilities) in found.items():
        codec = fitted.targets[name]
        prefix = "" if name == OUTPUT or len(found) == 1 else f"{name}."
        flat = values.reshape(len(values), -1)
        parts = value_names(fitted, name, flat.shape[1])
        if isinstance(codec, Amounts) and codec.task == "multilabel":
            table[f"{prefix}prediction"] = np.array(["|".join(np.array(parts)[row > 0]) for row in flat])
        elif len(parts) == 1:
            table[f"{prefix}prediction"] = flat[:, 0]
        else:
            table |= {f"{prefix}prediction_{part}": flat[:, index] for index, part in enumerate(parts)}
        if probabilities is not None and probabilities.ndim == 2:
            labels = codec.classes if isinstance(codec, Classes) else parts
            table |= {f"{prefix}p_{label}": probabilities[:, index] for index, label in enumerate(labels)}
    return table


def value_names(fitted: Preprocessing, target: str, count: int) -> list[str]:
    """Of the values that an output gives for one row."""
    codec = fitted.targets[target]
    if isinstance(codec, Amounts) and fitted.windows and count > 1:
        return [
            f"{column}_{step}" if len(codec.columns) > 1 else str(step)
            for step in range(1, fitted.windows.horizon + 1)
            for column in codec.columns
        ]
    has_names = isinstance(codec, Amounts) and len(codec.columns) == count
    return codec.columns if has_names else [str(index) for index in range(count)]


def continuation(scorer: Scorer, prompt: str, length: int, temperature: float, seed: int) -> Iterator[str]:
    """The text that follows `prompt`, a token at a time."""
    fitted = scorer.feeder.preprocessing
    corpus = next(iter(fitted.inputs.values()))
    if not isinstance(corpus, Corpus) or fitted.windows is None:
        raise Refusal(
            "conflict", "only a `next_token` model continues a prompt", help="give it a file of rows to label"
        )
    if not prompt.strip(" ") or temperature < 0:
        raise Refusal(
            "invalid-value", "a prompt needs at least one token, and the temperature cannot be negative"
        )
    context, last = fitted.windows.length, prompt
    ids = corpus.encode(Corpus.rows("the prompt", prompt, corpus.tokens), scorer.feeder.data, None).tolist()
    generator = torch.Generator().manual_seed(seed)
    for _ in range(length):
        recent = ids[-context:]
        # The model is causal, so what fills the rest of its window changes nothing.
        window = torch.tensor([recent + [0] * (context - len(recent))], device=scorer.feeder.device)
        logits = scorer.scores((window,))[0][len(recent) - 1, 1:].cpu()  # never the unknown token
        chances = ((logits - logits.max()) / max(temperature, 1e-6)).softmax(0)
        ids.append(int(torch.multinomial(chances, 1, generator=generator)) + 1)
        yield (last := corpus.joined(last, ids[-1]))
