"""Several updates in a row, on rows that are ready. This is what `compile` compiles."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nnspec.data.batches import Batch
from nnspec.training.step import Average, Step


class Outcome(NamedTuple):
    """For each head, what this process's rows gave."""

    scores: list[Tensor]  # flat
    totals: list[Tensor]  # the summed loss of each batch

    @staticmethod
    def joined(parts: Sequence[Outcome]) -> Outcome:
        if len(parts) == 1:
            return parts[0]
        return Outcome(
            *([torch.cat(each) for each in zip(*field, strict=True)] for field in zip(*parts, strict=True))
        )


class Updates:
    def __init__(self, step: Step, average: Average | None) -> None:
        self.step, self.average = step, average

    def __call__(self, rows: Batch, edges: Sequence[int], rates: Sequence[Sequence[Any]]) -> Outcome:
        """`edges` bound the batches. Each update has a rate for each group, and then one for the average."""
        step, accumulate = self.step, self.step.train.accumulate
        sizes = [end - start for start, end in pairwise(edges)]
        inputs, targets = (
            zip(*(each.split_with_sizes(sizes) for each in side), strict=True) for side in rows
        )
        batches = list(map(Batch, inputs, targets, strict=True))
        scores, totals = [], []
        for start, own_rates in zip(range(0, len(sizes), accumulate), rates, strict=True):
            own_scores, own_totals = step(batches[start : start + accumulate], own_rates[:-1])
            scores += own_scores
            totals += own_totals
            if self.average:
                self.average.update(own_rates[-1])
        return Outcome(
            [torch.cat(each) for each in zip(*scores, strict=True)],
            [torch.stack(each) for each in zip(*totals, strict=True)],
        )
