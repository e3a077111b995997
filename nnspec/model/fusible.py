"""Batch norm and max pooling, spelled so that inductor fuses them into fast loops over channels-last images.

Its own versions transpose to pool backward, and stride through all of memory for each few channels.
"""

from typing import Any

import torch
from torch import Tensor


def _sum(pixels: Tensor) -> Tensor:
    """For each channel. One image at a time stays in the processor's cache."""
    return pixels.sum((1, 2)).sum(0)


class BatchNorm(torch.autograd.Function):
    """Training mode. It returns the output, and the batch's mean and biased variance."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> tuple[Tensor, ...]:
        pixels = x.permute(0, 2, 3, 1)
        count = pixels.numel() // len(weight)
        means = pixels.mean((1, 2), keepdim=True)
        mean = means.mean((0, 1, 2))
        variance = _sum((pixels - means).square()) / count + (means - mean).square().mean((0, 1, 2))
        # Stacked, so that it is computed once and not for each pixel.
        scale, slope = torch.stack([(variance + eps).rsqrt(), (variance + eps).rsqrt() * weight])
        context.save_for_backward(pixels, mean, scale, slope)
        context.mark_non_differentiable(mean, variance)
        return ((pixels - mean) * slope + bias).permute(0, 3, 1, 2), mean, variance

    @staticmethod
    def backward(context: Any, gradient: Tensor, *unused: Tensor) -> tuple[Tensor | None, ...]:
        pixels, mean, scale, slope = context.saved_tensors
        count, gradient = pixels.numel() // len(mean), gradient.permute(0, 2, 3, 1)
        of_bias, of_weight = _sum(gradient), _sum(gradient * (pixels - mean)) * scale
        offset, tilt = torch.stack([of_bias, of_weight * scale]) * (1 / count)
        of_pixels = (gradient - offset - (pixels - mean) * tilt) * slope
        return of_pixels.permute(0, 3, 1, 2), of_weight, of_bias, None


class HalvingMaxPool(torch.autograd.Function):
    """`max_pool2d(x, 2)` for even sizes. As in torch, the first of equal values takes the gradient."""

    @staticmethod
    def forward(context: Any, x: Tensor) -> Tensor:
        a, b, c, d = (x[:, :, row::2, column::2].permute(0, 2, 3, 1) for row in (0, 1) for column in (0, 1))
        largest = a.maximum(b).maximum(c.maximum(d))
        places = torch.where(a == largest, 0.0, torch.where(b == largest, 1.0, 3.0 - (c == largest).float()))
        context.save_for_backward(places)
        return largest.permute(0, 3, 1, 2)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> Tensor:
        (places,) = context.saved_tensors
        gradient = gradient.permute(0, 2, 3, 1)
        rows = [
            torch.stack([torch.where(places == 2 * row + column, gradient, 0) for column in (0, 1)], 3)
            for row in (0, 1)
        ]
        return torch.stack(rows, 2).flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)
