"""Fixed steps on batches of images, `[rows, channels, height, width]`."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional as F

from nnspec.catalog.sources import pair
from nnspec.catalog.transforms import Resize, Transform


def transformed(images: Tensor, steps: Sequence[Transform]) -> Tensor:
    for step in steps:
        if isinstance(step, Resize):
            images = resize(images, step.infer(images.shape[1:])[1:])
        else:
            images = center_crop(images, pair(step.size))
    return images


def resize(images: Tensor, size: Sequence[int]) -> Tensor:
    return F.interpolate(images, tuple(size), mode="bilinear", antialias=True)


def center_crop(images: Tensor, size: Sequence[int]) -> Tensor:
    """An image that is too small gets a black border, as in torchvision."""
    rows, columns = (old - new for old, new in zip(images.shape[2:], size, strict=True))
    top, left = round(rows / 2), round(columns / 2)
    return F.pad(images, (-left, left - columns, -top, top - rows))
