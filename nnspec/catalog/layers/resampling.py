"""Changing the resolution."""

import math
from typing import Annotated, Literal

from pydantic import Field

from nnspec.catalog.choice import Positive, Size, optional, required
from nnspec.catalog.layers.base import Inputs, Layer
from nnspec.catalog.layers.spatial import AXES, Sizes, channels_first, per_axis, resampled
from nnspec.catalog.sizes import UNKNOWN, known
from nnspec.catalog.tensor import Tensor
from nnspec.diagnostics import Refusal

_MODE_DIMS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}


class Upsample(Layer, name="upsample", target="Upsample"):
    """Resizes all axes of space or time by interpolation."""

    short = "scale_factor"

    scale_factor: Positive | Annotated[list[Positive], Field(min_length=1, max_length=3)] | None = optional(
        None, "The factor, for all axes or for each."
    )
    size: Sizes | None = optional(None, "The size of the output, in place of a factor.")
    mode: Literal["nearest", "nearest-exact", "linear", "bilinear", "bicubic", "trilinear", "area"] = (
        optional("nearest", "How to interpolate.")
    )
    align_corners: bool | None = optional(None, "For linear and cubic modes: whether the corners coincide.")

    def check(self) -> None:
        if (self.size is None) == (self.scale_factor is None):
            raise Refusal(
                "conflict", "needs either `scale_factor` or `size`", help="write `upsample: 2`, say"
            )
        if self.align_corners is not None and self.mode not in _MODE_DIMS:
            message = f"has no use for `align_corners` in {self.mode} mode"
            raise Refusal("no-effect", message, at="align_corners", help="remove it")

    def infer(self, inputs: Inputs) -> Tensor:
        dims = _MODE_DIMS.get(self.mode, min(max(inputs[0].rank - 1, 1), 3))
        x = _accept(inputs[0], dims, "mode")
        if self.size is not None:
            return resampled(x, x.shape[0], per_axis(self.size, dims, "size"))
        pairs = zip(x.shape[1:], per_axis(self.scale_factor, dims, "scale_factor"), strict=True)
        space = [math.floor(math.prod(pair)) if known(pair) else UNKNOWN for pair in pairs]
        if any(size < 1 for size in space):
            raise Refusal(
                "shape-mismatch", f"leaves nothing of {x}", at="scale_factor", help="raise the factor"
            )
        return resampled(x, x.shape[0], space)


class PixelShuffle(Layer, name="pixel_shuffle", target="PixelShuffle"):
    """Trades channels for resolution: `[c * r * r, h, w]` becomes `[c, h * r, w * r]`."""

    short = "upscale_factor"

    upscale_factor: Size = required("The factor `r`.")

    def infer(self, inputs: Inputs) -> Tensor:
        x, factor = _accept(inputs[0], 2), self.upscale_factor
        area = factor * factor
        if x.shape[0] % area:
            message = f"needs a multiple of {area} channels, but gets {x}"
            raise Refusal(
                "shape-mismatch", message, at="upscale_factor", help="change the channels before it"
            )
        return resampled(x, x.shape[0] // area, [size * factor for size in x.shape[1:]])


class PixelUnshuffle(Layer, name="pixel_unshuffle", target="PixelUnshuffle"):
    """Trades resolution for channels: `[c, h * r, w * r]` becomes `[c * r * r, h, w]`."""

    short = "downscale_factor"

    downscale_factor: Size = required("The factor `r`.")

    def infer(self, inputs: Inputs) -> Tensor:
        x, factor = _accept(inputs[0], 2), self.downscale_factor
        if any(size % factor for size in x.shape[1:]):
            message = f"needs a height and width that {factor} divides, but gets {x}"
            raise Refusal("shape-mismatch", message, at="downscale_factor", help="`pad` the input")
        return resampled(x, x.shape[0] * factor * factor, [size // factor for size in x.shape[1:]])


def _accept(x: Tensor, dims: int, argument: str | None = None) -> Tensor:
    if x.rank != dims + 1:
        message = f"needs {AXES[dims]}, but gets {x}"
        raise Refusal("shape-mismatch", message, at=argument, help="add a `reshape` before it")
    return channels_first(x)
