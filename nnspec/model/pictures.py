"""Tensors as small pictures."""

import math

import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

_SIDE = 96  # pixels


def image(pixels: Tensor, side: int = _SIDE) -> Image.Image:
    """From `[channels, height, width]` in 0..1. Unless there are three channels, their mean is shown."""
    pixels = pixels.detach().float().cpu().nan_to_num()
    pixels = pixels.movedim(0, -1) if len(pixels) == 3 else pixels.mean(0)
    result = Image.fromarray((pixels.clamp(0, 1) * 255).round().byte().contiguous().numpy())
    factor = min(1, side / max(result.size))
    return result.resize((max(1, round(result.width * factor)), max(1, round(result.height * factor))))


def stretched(values: Tensor) -> Tensor:
    """Each of the first axis's pictures, over the whole of 0..1."""
    low, high = (
        each(values, tuple(range(1, values.dim())), keepdim=True) for each in (torch.amin, torch.amax)
    )
    return (values - low) / (high - low).clamp(min=1e-12)


def sheet(pictures: Tensor) -> Image.Image:
    """The first sixteen of `[count, channels, height, width]`, in a square."""
    pictures = pictures[:16].detach().float().cpu()
    columns = math.ceil(math.sqrt(len(pictures)))
    pictures = F.pad(pictures, (0, 1, 0, 1, 0, 0, 0, -len(pictures) % columns), value=1)
    _, channels, height, width = pictures.shape
    grid = pictures.view(-1, columns, channels, height, width).permute(2, 0, 3, 1, 4)
    return image(grid.reshape(channels, -1, columns * width), 2 * _SIDE + 64)


def feature_maps(output: Tensor) -> Image.Image:
    """The first channels of a convolution's output, for the batch's first row."""
    return sheet(stretched(output[0, :16, None].detach().float()))
