"""Random steps on whole batches of images in 0..1.

torchvision draws once for a whole batch; these draw once for each image.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from nnspec.catalog import transforms as steps
from nnspec.catalog.sources import pair
from nnspec.data import geometry

Random = np.random.Generator


def augmented(images: Tensor, plan: Sequence[steps.Augmentation], random: Random | None) -> Tensor:
    """Without `random`, the images are only brought to the size that training gives them."""
    for step in plan:
        if random is None:
            images = _held_out(images, step)
        elif isinstance(step, steps.HorizontalFlip | steps.VerticalFlip):
            chosen = _column(random.random(len(images)) < step.p, images).bool()
            images = torch.where(
                chosen, images.flip(3 if isinstance(step, steps.HorizontalFlip) else 2), images
            )
        elif type(step) in _STEPS:
            images = _STEPS[type(step)](images, step, random)
    return images


def _held_out(images: Tensor, step: steps.Augmentation) -> Tensor:
    if not isinstance(step, steps.Cropping) or step.size is None:
        return images
    return (geometry.center_crop if isinstance(step, steps.RandomCrop) else geometry.resize)(
        images, pair(step.size)
    )


def _column(values: Any, like: Tensor) -> Tensor:
    """One number for each row, shaped to broadcast over it."""
    return torch.as_tensor(values, dtype=torch.float32).to(like.device).view(-1, *[1] * (like.dim() - 1))


def _crop(images: Tensor, step: steps.RandomCrop, random: Random) -> Tensor:
    height, width = images.shape[2:] if step.size is None else pair(step.size)
    padded = F.pad(
        images, (step.padding,) * 4, "replicate" if step.padding_mode == "edge" else step.padding_mode
    )
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    top, left = (torch.from_numpy(random.integers(places, size=len(images))) for places in windows.shape[2:4])
    return windows[torch.arange(len(images)), :, top, left]


def _rectangles(
    count: int, size: Sequence[int], scale: list[float], ratio: list[float], random: Random
) -> Any:
    """Heights and widths with a share of the area and a width over height, and whether each fits.

    Like torchvision, this takes the first of ten draws that fits.
    """
    area = size[0] * size[1] * random.uniform(scale[0], scale[1], (count, 10))
    aspect = np.exp(random.uniform(math.log(ratio[0]), math.log(ratio[1]), (count, 10)))
    heights, widths = np.sqrt(area / aspect).round().clip(1), np.sqrt(area * aspect).round().clip(1)
    fits = (heights <= size[0]) & (widths <= size[1])
    first = np.arange(count), fits.argmax(1)
    return (
        np.where(fits[first], heights[first], size[0]),
        np.where(fits[first], widths[first], size[1]),
        fits[first],
    )


def _resized_crop(images: Tensor, step: steps.RandomResizedCrop, random: Random) -> Tensor:
    count, _, full_height, full_width = images.shape
    heights, widths, _ = _rectangles(count, (full_height, full_width), step.scale, step.ratio, random)
    tops, lefts = random.integers(full_height - heights + 1), random.integers(full_width - widths + 1)
    size = (full_height, full_width) if step.size is None else pair(step.size)
    shrink = min(full_height / size[0], full_width / size[1])
    if shrink > 2:  # sampling alone would skip pixels
        images = geometry.resize(images, [round(2 * side / shrink) for side in (full_height, full_width)])
    zeros = np.zeros(count)
    across = [widths / full_width, zeros, (2 * lefts + widths) / full_width - 1]
    down = [zeros, heights / full_height, (2 * tops + heights) / full_height - 1]
    return _sampled(images, [across, down], size, "border")


def _rotation(images: Tensor, step: steps.RandomRotation, random: Random) -> Tensor:
    low, high = step.degrees if isinstance(step.degrees, list) else (-step.degrees, step.degrees)
    angles = np.radians(random.uniform(low, high, len(images)))
    height, width = images.shape[2:]
    cos, sin, zeros = np.cos(angles), np.sin(angles), np.zeros(len(images))
    return _sampled(
        images,
        [[cos, -sin * height / width, zeros], [sin * width / height, cos, zeros]],
        (height, width),
        "zeros",
    )


def _sampled(images: Tensor, matrix: Any, size: Sequence[int], padding: str) -> Tensor:
    theta = torch.from_numpy(np.array(matrix, np.float32)).permute(2, 0, 1).to(images.device)
    grid = F.affine_grid(theta, [*images.shape[:2], *size], align_corners=False)
    return F.grid_sample(images, grid, padding_mode=padding, align_corners=False)


def _grey(images: Tensor) -> Tensor:
    if images.shape[1] != 3:
        return images
    return 0.2989 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]


def _jitter(images: Tensor, step: steps.ColorJitter, random: Random) -> Tensor:
    def blend(base: Tensor, spread: float) -> Tensor:
        factor = _column(random.uniform(max(0, 1 - spread), 1 + spread, len(images)), images)
        return torch.lerp(base, images, factor).clamp_(0, 1)

    if step.brightness:
        images = blend(images.new_zeros(()), step.brightness)
    if step.contrast:
        images = blend(_grey(images).mean((1, 2, 3), keepdim=True), step.contrast)
    if step.saturation:
        images = blend(_grey(images), step.saturation)
    if step.hue and images.shape[1] == 3:
        images = _hue_shifted(images, _column(random.uniform(-step.hue, step.hue, len(images)), images))
    return images


def _hue_shifted(images: Tensor, shift: Tensor) -> Tensor:
    red, green, blue = images.split(1, dim=1)
    value = images.amax(1, keepdim=True)
    chroma = value - images.amin(1, keepdim=True)
    span = chroma.clamp(min=1e-12)
    sixths = torch.where(value == green, (blue - red) / span + 2, (red - green) / span + 4)
    sixths = torch.where(value == red, (green - blue) / span, sixths) + 6 * shift
    position = (sixths + images.new_tensor([5, 3, 1]).view(1, 3, 1, 1)) % 6
    return value - chroma * torch.minimum(position, 4 - position).clamp_(0, 1)


def _inside(images: Tensor, tops: Any, lefts: Any, heights: Any, widths: Any) -> Tensor:
    rows, columns = (torch.arange(side, device=images.device) for side in images.shape[2:])
    down, across = rows[:, None] - _column(tops, images), columns - _column(lefts, images)
    return (
        (down >= 0) & (down < _column(heights, images)) & (across >= 0) & (across < _column(widths, images))
    )


def _erasing(images: Tensor, step: steps.RandomErasing, random: Random) -> Tensor:
    count, _, height, width = images.shape
    heights, widths, fits = _rectangles(
        count, (height, width), step.scale, [1 / each for each in step.ratio[::-1]], random
    )
    tops, lefts = random.integers(height - heights + 1), random.integers(width - widths + 1)
    chosen = fits & (random.random(count) < step.p)
    return images.masked_fill(_inside(images, tops, lefts, heights * chosen, widths), step.value)


_STEPS: dict[type, Any] = {
    steps.RandomCrop: _crop,
    steps.RandomResizedCrop: _resized_crop,
    steps.RandomRotation: _rotation,
    steps.ColorJitter: _jitter,
    steps.RandomErasing: _erasing,
}


def mixed(
    inputs: list[Tensor], targets: list[Tensor], step: steps.Mixing, random: Random
) -> tuple[list[Tensor], list[Tensor]]:
    """Each row takes in some of the row before it. A class target must already be one-hot."""
    count = len(inputs[0])
    share = random.beta(step.alpha, step.alpha, count)
    inside = None
    if isinstance(step, steps.Cutmix):
        height, width = inputs[0].shape[2:]
        heights, widths = ((np.sqrt(share) * size).round().astype(int) for size in (height, width))
        inside = _inside(
            inputs[0],
            random.integers(height - heights + 1),
            random.integers(width - widths + 1),
            heights,
            widths,
        )
        share = heights * widths / (height * width)

    def blend(x: Tensor) -> Tensor:
        if inside is not None and x.dim() == 4 and x.shape[2:] == inside.shape[2:]:
            return torch.where(inside, x.roll(1, 0), x)
        return torch.lerp(x, x.roll(1, 0), _column(share, x))

    return [blend(x) for x in inputs], [blend(y) for y in targets]
