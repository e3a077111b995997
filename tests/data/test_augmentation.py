"""Each step against torchvision's, image by image."""

import numpy as np
import pytest
import torch
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as theirs

from nnspec.catalog import transforms as steps
from nnspec.data.augmentation import augmented, mixed
from nnspec.data.geometry import transformed

IMAGE = torch.rand(3, 12, 16, generator=torch.Generator().manual_seed(0))
BATCH = IMAGE.repeat(60, 1, 1, 1)


def apply(step, images=BATCH):
    return augmented(images, [step], np.random.default_rng(0))


def which(images, candidates):
    """For each image, the candidate that it equals."""
    distances = torch.cdist(images.flatten(1), torch.stack(candidates).flatten(1), p=float("inf"))
    assert distances.min(1).values.max() < 1e-5
    return distances.argmin(1).tolist()


@pytest.mark.parametrize(
    ("step", "flip"), [(steps.HorizontalFlip(), theirs.hflip), (steps.VerticalFlip(), theirs.vflip)]
)
def test_flips(step, flip):
    assert 20 < sum(which(apply(step), [IMAGE, flip(IMAGE)])) < 40


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
def test_crops_reach_every_place(mode):
    padded = theirs.pad(IMAGE, [1], padding_mode=mode)
    places = [theirs.crop(padded, top, left, 12, 16) for top in range(3) for left in range(3)]
    assert set(which(apply(steps.RandomCrop(padding=1, padding_mode=mode)), places)) == set(range(9))


def test_resized_crops():
    step = steps.RandomResizedCrop(scale=[0.25, 0.25], ratio=[4 / 3, 4 / 3], size=[6, 8])
    places = [theirs.crop(IMAGE, top, left, 6, 8) for top in range(7) for left in range(9)]
    assert len(set(which(apply(step), places))) > 25
    torch.testing.assert_close(augmented(BATCH, [step], None)[0], theirs.resize(IMAGE, [6, 8]))


def test_rotation():
    expected = theirs.rotate(IMAGE, 30, InterpolationMode.BILINEAR)
    torch.testing.assert_close(apply(steps.RandomRotation(degrees=[30, 30]))[0], expected, atol=1e-4, rtol=0)
    assert len(apply(steps.RandomRotation(degrees=30)).unique(dim=0)) == 60


@pytest.mark.parametrize("name", ["brightness", "contrast", "saturation", "hue"])
def test_colour_jitter(name):
    centre = name != "hue"
    factors = np.random.default_rng(0).uniform(centre - 0.4, centre + 0.4, 60)
    expected = torch.stack([getattr(theirs, f"adjust_{name}")(IMAGE, factor) for factor in factors])
    torch.testing.assert_close(apply(steps.ColorJitter(**{name: 0.4})), expected, atol=1e-5, rtol=0)


def test_erasing_blanks_one_rectangle_in_about_half():
    erased = apply(steps.RandomErasing(scale=[0.2, 0.3]), torch.ones(200, 1, 20, 20))[:, 0] == 0
    areas = erased.sum((1, 2))
    assert torch.equal(areas, erased.any(1).sum(1) * erased.any(2).sum(1))
    assert 80 < (areas > 0).sum() < 120 and areas[areas > 0].min() > 65 and areas.max() < 135


@pytest.mark.parametrize("step", [steps.Mixup(), steps.Cutmix()])
def test_targets_are_blended_as_the_pixels_are(step):
    labels = torch.arange(60) % 2
    images, targets = (
        labels.float().view(-1, 1, 1, 1).repeat(1, 3, 10, 10),
        torch.nn.functional.one_hot(labels).float(),
    )
    (blended,), (shares,) = mixed([images], [targets], step, np.random.default_rng(0))
    torch.testing.assert_close(blended.mean((1, 2, 3)), shares[:, 1])
    assert len(shares.unique(dim=0)) > 10


@pytest.mark.parametrize("size", [5, 7, 8])
def test_transforms(size):
    ours = transformed(BATCH, [steps.Resize(size=9), steps.CenterCrop(size=size)])[0]
    torch.testing.assert_close(ours, theirs.center_crop(theirs.resize(IMAGE, [9]), [size]))
