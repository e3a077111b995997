"""Watching a run's last scoring pass, and keeping what its report shows."""

import math
from collections import Counter
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from nnspec.data.columns import Corpus, Sentence, Vector
from nnspec.data.dense import Dense
from nnspec.data.preprocessing import Part
from nnspec.data.targets import Amounts, Classes
from nnspec.diagnostics.text import legible
from nnspec.model.pictures import image, stretched
from nnspec.reports import evidence
from nnspec.reports.evidence import Answers, Example
from nnspec.reports.markup import png_uri
from nnspec.runs.predictions import continuation, value_names
from nnspec.training.objectives import Objective
from nnspec.training.scoring import Scorer

_SHOWN, _DOTS, _STEPS, _VALUES, _TOKENS = 12, 1000, 200, 3, 160


class Witness:
    """It keeps a few numbers for each row, however wide the output is."""

    def __init__(self, scorer: Scorer, part: Part) -> None:
        self.scorer, self.part, self.fitted = scorer, part, scorer.feeder.preprocessing
        self.kept: list[list[Tensor]] = [[] for _ in scorer.objectives]
        self.confusions: list[Counter[int]] = [Counter() for _ in scorer.objectives]

    def __call__(self, scores: list[Tensor], targets: list[Tensor]) -> None:
        for objective, kept, confusion, score, target in zip(
            self.scorer.objectives, self.kept, self.confusions, scores, targets, strict=True
        ):
            codec = self.fitted.targets[objective.head.name]
            if objective.head.task == "next_token":
                continue
            values, target = objective.predictions(score).cpu(), target.cpu()
            if isinstance(codec, Classes):
                guess = (score.cpu() if objective.units > 1 else values).argmax(1)
                pairs, counts = (target * len(codec.classes) + guess).unique(return_counts=True)
                confusion.update(dict(zip(pairs.tolist(), counts.tolist(), strict=True)))
                chances = [values.gather(1, each[:, None])[:, 0] for each in (target, guess)]
                kept += [] if codec.shape else [torch.stack([target, guess, *chances], 1)]
            elif objective.head.task == "multilabel":
                truth, guess = target > 0.5, values > 0.5
                kept[:] = [
                    torch.stack([each.sum(0) for each in (truth, guess, truth & guess)], 1) + sum(kept)
                ]
            elif self._rebuilds_pictures(objective):
                kept[:] = [torch.cat([*kept, torch.stack([target[:_SHOWN], values[:_SHOWN]], 1)])[:_SHOWN]]
            else:
                kept.append(torch.stack([target[:, :_VALUES], values[:, :_VALUES]], 1))

    def answers(self) -> dict[str, Answers]:
        return {
            objective.head.name: self._answers(objective, torch.cat(kept or [torch.empty(0, 4)]), confusion)
            for objective, kept, confusion in zip(
                self.scorer.objectives, self.kept, self.confusions, strict=True
            )
        }

    def _rebuilds_pictures(self, objective: Objective) -> bool:
        first = next(iter(self.fitted.inputs.values()))
        return objective.head.task == "reconstruction" and isinstance(first, Dense) and first.is_image

    def _answers(self, objective: Objective, kept: Tensor, confusion: Counter[int]) -> Answers:
        codec = self.fitted.targets[objective.head.name]
        if isinstance(codec, Classes):
            return self._classified([str(each) for each in codec.classes], kept, confusion)
        if objective.head.task == "next_token":
            return self._written()
        if isinstance(codec, Amounts) and codec.task == "multilabel":
            return evidence.Labelled(
                labels=value_names(self.fitted, objective.head.name, len(kept)), counts=kept.tolist()
            )
        if self._rebuilds_pictures(objective):
            shape = next(iter(self.fitted.signature(self.scorer.feeder.data).inputs.values()))
            assert shape
            pairs = kept.view(-1, 2, *shape.shape) / max(1, float(kept[:, 0].max()))
            return evidence.Rebuilt(
                pairs=[(png_uri(image(given)), png_uri(image(made))) for given, made in pairs]
            )
        return self._estimated(objective, kept.double())

    def _classified(self, classes: list[str], kept: Tensor, confusion: Counter[int]) -> Answers:
        def examples(places: Tensor) -> list[Example]:
            return [
                self._example(place, classes[int(truth)], classes[int(guess)], chance)
                for place, (truth, guess, _, chance) in zip(
                    places.tolist(), kept[places].tolist(), strict=True
                )
            ]

        wrong = (kept[:, 0] != kept[:, 1]).nonzero()[:, 0]
        return evidence.Classified(
            classes=classes,
            confusion=[(*divmod(pair, len(classes)), count) for pair, count in sorted(confusion.items())],
            samples=examples(_sample(len(kept), _SHOWN)),
            mistakes=examples(wrong[kept[wrong, 2].argsort(stable=True)[:_SHOWN]]),
        )

    def _estimated(self, objective: Objective, kept: Tensor) -> Answers:
        name, is_series = objective.head.name, self.fitted.windows is not None
        if units := self.fitted.units(name):
            kept = kept * units[1][:_VALUES] + units[0][:_VALUES]
        places = torch.arange(len(kept))[-_STEPS:] if is_series else _sample(len(kept), _DOTS)
        width = self.fitted.signature(self.scorer.feeder.data).targets[name].width
        names = [
            f"value {each}" if each.isdigit() else each for each in value_names(self.fitted, name, width)
        ]
        values = [
            evidence.Measured(name=title, truth=_rounded(truth), guess=_rounded(guess))
            for title, (truth, guess) in zip(names, kept[places].permute(2, 1, 0), strict=False)
        ]
        worst = (kept[:, 0, 0] - kept[:, 1, 0]).abs().argsort(descending=True, stable=True)[:_SHOWN].tolist()
        decimals = max(0, _decimals(kept[:, :, 0]) - 2)
        mistakes = [
            self._example(place, f"{kept[place, 0, 0]:,.{decimals}f}", f"{kept[place, 1, 0]:,.{decimals}f}")
            for place in worst
        ]
        feature = None if is_series else self._feature(places)
        return evidence.Estimated(values=values, feature=feature, is_series=is_series, mistakes=mistakes)

    def _feature(self, places: Tensor) -> tuple[str, list[float]] | None:
        codec, *others = self.fitted.inputs.values()
        if (
            others
            or not isinstance(codec, Dense | Vector)
            or codec.tensor(self.scorer.feeder.data).shape != (1,)
        ):
            return None
        x = self._inputs(places)[0].flatten().double()
        name = codec.features[0].column if isinstance(codec, Vector) else codec.column
        return name, _rounded(x * codec.std[0] + codec.mean[0] if codec.mean else x)

    def _written(self) -> Answers:
        corpus, prompt = next(iter(self.fitted.inputs.values())), ""
        assert isinstance(corpus, Corpus)
        for token in filter(None, self._inputs(torch.tensor([0]))[0][0, :32].tolist()):
            prompt += corpus.joined(prompt, token)
        prompt = prompt if prompt.strip() else corpus.vocabulary[-1]
        return evidence.Written(
            prompt=prompt, continuation="".join(continuation(self.scorer, prompt, _TOKENS, 0.8, 0))
        )

    def _inputs(self, places: Tensor) -> list[Tensor]:
        batch = self.scorer.feeder.batch(replace(self.part, targets=()), self.part.index[places])
        return [each.cpu() for each in batch.inputs]

    def _example(self, place: int, truth: str, guess: str, chance: float | None = None) -> Example:
        shown = {}
        for codec, (x,) in zip(self.fitted.inputs.values(), self._inputs(torch.tensor([place])), strict=True):
            if isinstance(codec, Dense) and codec.is_image:
                shown["picture"] = png_uri(image(pixels(codec, x[None])[0]))
            elif isinstance(codec, Sentence):
                tokens = [codec.vocabulary[each - 2] if each > 1 else "·" for each in x.tolist() if each]
                shown["text"] = (" " if codec.tokens == "word" else "").join(tokens)[:200]
        name = self.part.ids[int(self.part.index[place])]
        name = "/".join(Path(name).parts[-2:]) if isinstance(name, str | Path) else str(name)
        return Example(id=legible(name), truth=truth, guess=guess, chance=chance, **shown)


def pixels(codec: Dense, x: Tensor) -> Tensor:
    """A batch of a model's inputs, back in 0..1."""
    x = x * codec.along_axis(codec.std, x) + codec.along_axis(codec.mean, x) if codec.mean else x
    return x if x.min() > -0.01 and x.max() < 1.01 else stretched(x)


def _sample(count: int, most: int) -> Tensor:
    return torch.randperm(count, generator=torch.Generator().manual_seed(0))[:most]


def _decimals(values: Tensor) -> int:
    """For six digits of the values' range, however far from zero it lies."""
    values = values.nan_to_num(0, 0, 0)
    return 5 - math.floor(math.log10(float(values.max() - values.min()) or 1))


def _rounded(values: Tensor) -> list[float]:
    decimals = _decimals(values)
    return [round(each, decimals) for each in values.tolist()]
