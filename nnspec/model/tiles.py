"""A 3x3 convolution with a quarter of the multiplications: Winograd's F(4x4, 3x3), as plain matrix products.

It needs no compiler. Its transforms move so much memory that only wide layers gain.
"""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

_PIECE = 2**19  # values of the images that are transformed at a time
_MATRICES: dict[str, list[list[float]]] = {
    "input": [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    "taps": [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ],
    "output": [[1, 0, 0, 0], [1, 1, 1, 1], [1, -1, 1, -1], [1, 2, 4, 8], [1, -2, 4, -8], [0, 0, 0, 1]],
}


@cache
def _matrix(name: str, dtype: torch.dtype) -> Tensor:
    """For both axes at once. It has a row for each of the 36 products."""
    one = torch.tensor(_MATRICES[name], dtype=torch.float64)
    return torch.kron(one, one).to(dtype)


def _tiles(x: Tensor, name: str) -> Tensor:
    """`[36, tiles, channels]`. An input's tiles overlap by two pixels."""
    edge, pixels = int(name == "input"), x.permute(0, 2, 3, 1)
    padding = (0, 0, edge, edge + -x.shape[3] % 4, edge, edge + -x.shape[2] % 4)
    pixels, side = F.pad(pixels, padding) if any(padding) else pixels, 4 + 2 * edge
    tiles = pixels.unfold(1, side, 4).unfold(2, side, 4).permute(4, 5, 0, 1, 2, 3)
    return (_matrix(name, x.dtype) @ tiles.reshape(side * side, -1)).view(36, -1, x.shape[1])


def _taps(weight: Tensor) -> Tensor:
    """`[36, out_channels, in_channels]`."""
    taps = weight.permute(2, 3, 0, 1).reshape(9, -1)
    return (_matrix("taps", weight.dtype) @ taps).view(36, *weight.shape[:2])


def _canvas(x: Tensor, channels: int) -> Tensor:
    return x.new_empty(len(x), math.ceil(x.shape[2] / 4), 4, math.ceil(x.shape[3] / 4), 4, channels)


def _paint(canvas: Tensor, products: Tensor) -> None:
    tiles = canvas.permute(2, 4, 0, 1, 3, 5)
    tiles.copy_((_matrix("output", canvas.dtype).T @ products.flatten(1)).view(tiles.shape))


def _images(canvas: Tensor, like: Tensor) -> Tensor:
    pixels = canvas.flatten(3, 4).flatten(1, 2)[:, : like.shape[2], : like.shape[3]]
    return pixels.contiguous().permute(0, 3, 1, 2).detach()


def _pieces(*tensors: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """So that no large batch is held in its tiles all at once."""
    count = math.ceil(tensors[0].numel() / _PIECE)
    return zip(*(each.chunk(count) for each in tensors), strict=True)


class Tiled(torch.autograd.Function):
    """`conv2d(x, weight, padding=1)`."""

    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(x, weight)
        taps, canvas = _taps(weight), _canvas(x, len(weight))
        for piece, place in _pieces(x, canvas):
            _paint(place, _tiles(piece, "input") @ taps.mT)
        return _images(canvas, x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """Both gradients are convolutions of the output's, so its tiles serve twice."""
        x, weight = context.saved_tensors
        for_input, for_weight = context.needs_input_grad
        taps, canvas, of_taps = _taps(weight.flip(2, 3)), _canvas(x, x.shape[1]), None
        for piece, given, place in _pieces(x, gradient, canvas):
            tiles = _tiles(given, "input")
            if for_input:
                _paint(place, tiles @ taps)
            if for_weight:
                pair = tiles.mT, _tiles(piece, "output")
                of_taps = torch.bmm(*pair) if of_taps is None else of_taps.baddbmm_(*pair)
        if of_taps is not None:
            turned = _matrix("taps", x.dtype).T.flip(0) @ of_taps.flatten(1)
            of_taps = turned.view(3, 3, *weight.shape[:2]).permute(2, 3, 0, 1)
        return _images(canvas, x) if for_input else None, of_taps
