"""Steps on images: `transform` for every row, `augment` for training rows only."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from nnspec.catalog.choice import Choice, Count, NonNegative, Positive, Probability, Real, optional, required
from nnspec.catalog.sizes import Shape, known, show
from nnspec.catalog.sources import ImageSize, pair
from nnspec.diagnostics import Refusal

Range = Annotated[list[Positive], Field(min_length=2, max_length=2)]


class Transform(Choice, family="transform"):
    short = "size"

    size: ImageSize = required("A side, or `[height, width]`.")

    def infer(self, shape: Shape) -> Shape:
        return (shape[0], *pair(self.size))


class Resize(Transform, name="resize"):
    """Scales the image. One number is the new length of the shorter side, as in torchvision."""

    def infer(self, shape: Shape) -> Shape:
        if isinstance(self.size, list):
            return super().infer(shape)
        shorter = min(shape[1:])
        return (shape[0], *(self.size * side // shorter for side in shape[1:]))


class CenterCrop(Transform, name="center_crop"):
    """Keeps the middle of the image."""

    def infer(self, shape: Shape) -> Shape:
        if any(new > old for new, old in zip(pair(self.size), shape[1:], strict=True)):
            message = f"cannot cut {show(pair(self.size))} out of {show(shape)}"
            raise Refusal("shape-mismatch", message, help="`resize` the images first, or crop less")
        return super().infer(shape)


class Augmentation(Choice, family="augmentation"):
    """Every image draws its own random numbers, and keeps its size."""

    aliases: ClassVar[dict[str, str]] = {
        "random_horizontal_flip": "horizontal_flip",
        "random_vertical_flip": "vertical_flip",
        "flip": "horizontal_flip",
        "rotation": "random_rotation",
        "rotate": "random_rotation",
        "erasing": "random_erasing",
        "cutout": "random_erasing",
        "resized_crop": "random_resized_crop",
    }

    def check(self) -> None:
        for name in ("scale", "ratio", "degrees"):
            bounds = getattr(self, name, None)
            if isinstance(bounds, list) and bounds[0] > bounds[1]:
                raise Refusal(
                    "conflict", f"needs the lower bound of `{name}` first", at=name, help="swap them"
                )


class _Flip(Augmentation):
    short = "p"

    p: Probability = optional(0.5, "The probability of flipping.")


class HorizontalFlip(_Flip, name="horizontal_flip"):
    """Mirrors left and right."""


class VerticalFlip(_Flip, name="vertical_flip"):
    """Mirrors top and bottom."""


class Cropping(Augmentation):
    size: ImageSize | None = optional(
        None, "The size of the result; by default, the image's. Held-out rows are brought to it too."
    )

    def infer(self, shape: Shape, path: str) -> Shape:
        return shape if self.size is None else (shape[0], *pair(self.size))


class RandomCrop(Cropping, name="random_crop"):
    """Adds a border, then cuts the image out at a random place."""

    padding: Count = optional(0, "Pixels of border on each side.")
    padding_mode: Literal["constant", "edge", "reflect"] = optional("constant", "Black, or from the image.")

    def check(self) -> None:
        if self.size is None and self.padding == 0:
            raise Refusal("no-effect", "has no room to move", help="write `random_crop: {padding: 4}`, say")

    def infer(self, shape: Shape, path: str) -> Shape:
        result = super().infer(shape, path)
        if any(new > old + 2 * self.padding for new, old in zip(result[1:], shape[1:], strict=True)):
            message = f"`random_crop` cannot cut {show(result)} out of {show(shape)}"
            raise Refusal("shape-mismatch", message, at=path, help="add `padding`, or crop less")
        if self.padding_mode == "reflect" and any(side <= self.padding for side in shape[1:]):
            message = f"`random_crop` cannot reflect a border of {self.padding} from {show(shape)}"
            raise Refusal("shape-mismatch", message, at=path, help="lower `padding`")
        if not self.padding and known(shape) and result == shape:
            raise Refusal(
                "no-effect", "`random_crop` has no room to move", at=path, help="add `padding: 4`, say"
            )
        return result


class RandomResizedCrop(Cropping, name="random_resized_crop"):
    """Cuts out a random rectangle and scales it up."""

    short = "size"

    scale: Range = optional([0.08, 1.0], "Bounds of its share of the area.")
    ratio: Range = optional([3 / 4, 4 / 3], "Bounds of its width over its height.")


class RandomRotation(Augmentation, name="random_rotation"):
    """Rotates about the centre; the corners become black."""

    short = "degrees"

    degrees: Positive | Annotated[list[Real], Field(min_length=2, max_length=2)] = required(
        "The largest angle either way, or its bounds; positive is anticlockwise."
    )


class ColorJitter(Augmentation, name="color_jitter"):
    """Changes brightness, contrast, saturation and hue, in that order."""

    brightness: NonNegative = optional(0.0, "The factor is within this of 1.")
    contrast: NonNegative = optional(0.0, "The factor is within this of 1.")
    saturation: NonNegative = optional(0.0, "The factor is within this of 1.")
    hue: float = optional(0.0, "The largest shift, as a share of the colour circle.", ge=0, le=0.5)

    def check(self) -> None:
        if not self.changed("brightness", "contrast", "saturation", "hue"):
            raise Refusal("no-effect", "changes nothing", help="write `color_jitter: {brightness: 0.2}`, say")


class RandomErasing(Augmentation, name="random_erasing"):
    """Blanks a random rectangle."""

    short = "p"

    p: Probability = optional(0.5, "The probability of erasing.")
    scale: Range = optional([0.02, 0.33], "Bounds of its share of the area.")
    ratio: Range = optional([0.3, 3.3], "Bounds of its height over its width.")
    value: Probability = optional(0.0, "What it is filled with, from 0 (black) to 1 (white).")


class Mixing(Augmentation):
    """Blends each row, and its target, with another row. It comes after the other steps."""

    short = "alpha"

    alpha: Positive = optional(1.0, "The other row's share is drawn from Beta(alpha, alpha).")


class Mixup(Mixing, name="mixup"):
    """Blends two rows and their targets. It also works on numbers that are not images."""


class Cutmix(Mixing, name="cutmix"):
    """Pastes in a rectangle of another image, and blends the targets by area."""
