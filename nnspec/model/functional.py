"""Functions over padded sequences. A mask is `[batch, time]`, true at real tokens."""

import torch
from torch import Tensor


def _aligned(mask: Tensor, x: Tensor, dim: int) -> Tensor:
    """The mask with the axes of `x`, whose time runs along `dim`."""
    return mask[(slice(None), *[None] * (dim - 1), slice(None), *[None] * (x.dim() - dim - 1))]


def fill_padding(x: Tensor, mask: Tensor, dim: int, value: float) -> Tensor:
    if x.is_floating_point():
        value = max(torch.finfo(x.dtype).min, min(value, torch.finfo(x.dtype).max))
    return x.masked_fill(~_aligned(mask, x, dim), value)


def masked_mean(x: Tensor, mask: Tensor, time_dim: int, dims: tuple[int, ...], keepdim: bool) -> Tensor:
    count = _aligned(mask, x, time_dim).expand_as(x).sum(dims, keepdim)
    return fill_padding(x, mask, time_dim, 0.0).sum(dims, keepdim) / count.clamp(min=1)


def masked_amax(x: Tensor, mask: Tensor, time_dim: int, dims: tuple[int, ...], keepdim: bool) -> Tensor:
    """Zero for a row that is all padding."""
    largest = fill_padding(x, mask, time_dim, -torch.inf).amax(dims, keepdim)
    return largest.masked_fill(~_aligned(mask, x, time_dim).any(dims, keepdim), 0.0)


def select_token(x: Tensor, mask: Tensor, dim: int, index: int) -> Tensor:
    """The real token number `index`; zero for a row with too few."""
    position = mask.cumsum(1) - 1 - (mask.sum(1, keepdim=True) if index < 0 else 0)
    return fill_padding(x, mask & (position == index), dim, 0).sum(dim)
