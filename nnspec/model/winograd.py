"""A 3x3 convolution with half the multiplications: Winograd's F(4, 3) down the rows.

Six combinations of six input rows are each convolved with one row of taps, and combine into four output
rows. Once compiled, doing the same across the columns gains no more, and takes three times as long to build.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_PADDING = [1, 0]


def _rows(x: Tensor) -> Sequence[Tensor]:
    """Every fourth row, four times, as `[groups, width, images, tiles, channels]`.

    oneDNN is fast on long lines of pixels, so the tiles of many images are laid side by side.
    """
    grouped = x.unflatten(2, (-1, 4)).unflatten(0, (math.gcd(len(x), 8), -1))
    return grouped.permute(4, 0, 5, 1, 3, 2).unbind()


def _lines(rows: Tensor) -> Tensor:
    return rows.contiguous().flatten(2, 3).permute(0, 3, 1, 2)


def _interleaved(lines: Sequence[Tensor], height: int) -> Tensor:
    rows = [each.unflatten(3, (-1, height // 4)).permute(0, 3, 4, 2, 1) for each in lines]
    return torch.stack(rows, 3).flatten(2, 3).flatten(0, 1).permute(0, 3, 1, 2)


def _spread_input(x: Tensor) -> list[Tensor]:
    b, c, d, e = _rows(x)
    a, f = F.pad(e[..., :-1, :], (0, 0, 1, 0)), F.pad(b[..., 1:, :], (0, 0, 0, 1))
    p, q, r, s = e - 4 * c, d - 4 * b, e - c, d - b
    return [*map(_lines, (4 * a + p - c, p + q, p - q, r + 2 * s, r - 2 * s, f - d - 4 * s))]


def _spread_taps(weight: Tensor) -> list[Tensor]:
    a, b, c = weight.transpose(2, 3).split(1, dim=3)
    p, q = (a + c) / -6, a / 24 + c / 6
    taps = (a / 4, p - b / 6, p + b / 6, q + b / 12, q - b / 12, c)
    return [each.contiguous(memory_format=torch.channels_last) for each in taps]


def _convolved(spread: Sequence[Tensor], weight: Tensor, height: int) -> Tensor:
    m = [torch.conv2d(*pair, None, 1, _PADDING) for pair in zip(spread, _spread_taps(weight), strict=True)]
    p, q, r, s = m[1] + m[2], m[1] - m[2], m[3] + m[4], m[3] - m[4]
    return _interleaved([m[0] + p + r, q + 2 * s, p + 4 * r, m[5] + q + 8 * s], height)


def _taps_by_onednn(gradient: Tensor, x: Tensor) -> Tensor:
    like = x.new_empty(gradient.shape[1], 3, 1, x.shape[1]).permute(0, 3, 1, 2)
    return torch.ops.aten.convolution_backward(
        gradient, x, like, None, [1, 1], _PADDING, [1, 1], False, [0, 0], 1, [False, True, False]
    )[1]


def _taps_by_products(gradient: Tensor, x: Tensor) -> Tensor:
    """Twice as fast, where torch's matrix products run at the processor's full speed."""
    gradient, x = gradient.permute(0, 2, 3, 1), x.permute(0, 2, 3, 1)
    shifts = (gradient[:, 1:], x[:, :-1]), (gradient, x), (gradient[:, :-1], x[:, 1:])
    return torch.stack([(a.flatten(1, 2).mT @ b.flatten(1, 2)).sum(0) for a, b in shifts], 2)[..., None]


def _weight_gradient(spread: Sequence[Tensor], gradient: Tensor, by_onednn: bool) -> Tensor:
    a, b, c, d = _rows(gradient)
    p, q, r, s = a + c, b + d, a + 4 * c, b + 4 * d
    lines = map(_lines, (a, p + q, p - q, r + 2 * s, r - 2 * s, d))
    u = list(map(_taps_by_onednn if by_onednn else _taps_by_products, lines, spread, strict=True))
    p, r = (u[1] + u[2]) / -6, u[3] + u[4]
    rows = [u[0] / 4 + p + r / 24, (u[2] - u[1]) / 6 + (u[3] - u[4]) / 12, p + r / 6 + u[5]]
    return torch.cat(rows, 3).transpose(2, 3)


class Winograd(torch.autograd.Function):
    """`conv2d(x, weight, padding=1)` for images whose height is a multiple of 4. It is fast only once compiled."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, by_onednn: bool) -> Tensor:
        spread, context.by_onednn = _spread_input(x), by_onednn
        context.save_for_backward(weight, *spread)
        return _convolved(spread, weight, x.shape[2])

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        weight, *spread = context.saved_tensors
        for_input, for_weight, _ = context.needs_input_grad
        turned = weight.flip(2, 3).transpose(0, 1)
        return (
            _convolved(_spread_input(gradient), turned, gradient.shape[2]) if for_input else None,
            _weight_gradient(spread, gradient, context.by_onednn) if for_weight else None,
            None,
        )
