"""Nothing is exported or imported until it has given the same outputs."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

from nnspec.catalog import tensor

_TOLERANCE = 1e-3  # of the largest value


def examples(inputs: Iterable[tensor.Tensor | None], rows: int) -> tuple[Tensor, ...]:
    """Seeded noise. Padded sequences end at different lengths."""
    generator, found = torch.Generator().manual_seed(rows), []
    for x in filter(None, inputs):
        if x.tokens is None:
            found.append(torch.randn(rows, *x.shape, generator=generator))
            continue
        found.append(torch.randint(x.tokens, (rows, *x.shape), generator=generator))
        if x.mask:
            found[-1] *= torch.arange(x.shape[0]) <= torch.randint(x.shape[0], (rows, 1), generator=generator)
    return tuple(found)


def difference(
    original: Callable[..., Any], copy: Callable[..., Any], inputs: tuple[Tensor, ...]
) -> str | None:
    """In words. Positions of largest values are left out, because rounding can break a tie either way."""
    with torch.no_grad():
        ours, theirs = (each(*(x.clone() for x in inputs)) for each in (original, copy))
    ours, theirs = (
        [torch.as_tensor(y) for y in (each if isinstance(each, tuple | list) else [each])]
        for each in (ours, theirs)
    )
    shapes = [[list(y.shape) for y in each] for each in (ours, theirs)]
    if shapes[0] != shapes[1]:
        return f"for a batch of {len(inputs[0])}, it gives {shapes[1]} in place of {shapes[0]}"
    for expected, found in zip(ours, theirs, strict=True):
        largest = float(expected.nan_to_num(0, 0, 0).abs().max())
        if expected.is_floating_point() and not torch.allclose(
            expected, found, 0, _TOLERANCE * largest, equal_nan=True
        ):
            gap = float((expected - found).abs().max())
            return f"its outputs are off by up to {gap:.3g}, among values up to {largest:.3g}"
    return None
