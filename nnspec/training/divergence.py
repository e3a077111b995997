"""Why a run fails, and what to do about it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from nnspec.catalog.sections import Data, Train
from nnspec.diagnostics import RunError


class Diverged(RunError):
    """Going on from the last checkpoint would diverge again."""


def likely_cause(train: Train, data: Data, step: int) -> str:
    if train.precision == "fp16":
        return "fp16 probably overflowed; use `precision: bf16`, or lower `lr`"
    if step == 1:
        return (
            "the very first batch overflows, so the inputs or the initial "
            "weights are probably too large; check `normalize` and `init`"
        )
    remedies = [
        "lower it",
        *(["set `normalize: auto`"] if data.normalize == "none" else []),
        *([] if train.clip_grad_norm else ["set `clip_grad_norm: 1`"]),
    ]
    return f"the learning rate of {train.optimizer.lr:g} is probably too high; {', or '.join(remedies)}"


@contextmanager
def memory_guard(train: Train) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        text = str(error).lower()
        if not (
            isinstance(error, MemoryError | torch.OutOfMemoryError)
            or "allocate memory" in text
            or "out of memory" in text
        ):
            raise
        smaller = f"`batch_size: {max(1, train.batch_size // 4)}` with `accumulate: {4 * train.accumulate}`"
        raise RunError(
            f"out of memory; try {smaller}, `precision: bf16`, or a smaller model or input"
        ) from None
