"""Pooling."""

from typing import ClassVar

from nnspec.catalog.choice import Positive, Size, optional, required
from nnspec.catalog.layers.base import Inputs
from nnspec.catalog.layers.spatial import Counts, Sizes, Spatial, require_room, resampled, spans
from nnspec.catalog.sizes import Shape
from nnspec.catalog.tensor import Tensor
from nnspec.diagnostics import Refusal


class _Pool(Spatial):
    short: ClassVar[str | None] = "kernel_size"

    kernel_size: Sizes = required("Size of the window, for all axes or for each.")
    stride: Sizes | None = optional(None, "Step between windows; by default, `kernel_size`.")
    ceil_mode: bool = optional(False, "Whether a partial window at the end counts.")

    def windows(self) -> Shape:
        return self.each_axis("kernel_size")

    def borders(self) -> Shape:
        return self.each_axis("padding")

    def check(self) -> None:
        super().check()
        sizes = zip(self.borders(), self.each_axis("kernel_size"), strict=True)
        if any(border > kernel // 2 for border, kernel in sizes):
            message = "cannot pad by more than half of its `kernel_size`"
            raise Refusal("conflict", message, at="padding", help="lower `padding`")

    def infer(self, inputs: Inputs) -> Tensor:
        x = self.accept(inputs)
        strides = self.each_axis("kernel_size" if self.stride is None else "stride")
        space = []
        for size, window, border, stride in zip(
            x.shape[1:], self.windows(), self.borders(), strides, strict=True
        ):
            steps = (size + 2 * border - window + (stride - 1 if self.ceil_mode else 0)) // stride + 1
            starts_outside = self.ceil_mode and (steps - 1) * stride >= size + border
            space.append(steps - 1 if starts_outside else steps)
        require_room(x, space, self.windows())
        return resampled(x, x.shape[0], space)


class _MaxPool(_Pool):
    padding: Counts = optional(0, "Border on both sides, which never wins.")
    dilation: Sizes = optional(1, "Spacing of the window's taps.")

    def windows(self) -> Shape:
        return spans(self.each_axis("kernel_size"), self.each_axis("dilation"))


class _Averaging(_Pool):
    def infer(self, inputs: Inputs) -> Tensor:
        if self.dims == 3:  # only here does torch want the window inside the unpadded input
            x = self.accept(inputs)
            room = [size - window + 1 for size, window in zip(x.shape[1:], self.windows(), strict=True)]
            require_room(x, room, self.windows())
        return super().infer(inputs)


class _AvgPool(_Averaging):
    padding: Counts = optional(0, "Border of zeros on both sides.")
    count_include_pad: bool = optional(True, "Whether the border counts in the mean.")


class _DividingAvgPool(_AvgPool):
    divisor_override: Size | None = optional(None, "What to divide each sum by, in place of the count.")


class _LpPool(_Averaging):
    short = None

    norm_type: Positive = required("The power: 1 sums, and large values approach the maximum.")

    def borders(self) -> Shape:
        return (0,) * self.dims


class _AdaptivePool(Spatial):
    short = "output_size"

    output_size: Sizes = required("Size of the output, for all axes or for each.")

    def infer(self, inputs: Inputs) -> Tensor:
        x = self.accept(inputs)
        return resampled(x, x.shape[0], self.each_axis("output_size"))


class MaxPool1d(_MaxPool, name="max_pool1d", target="MaxPool1d", dims=1):
    """The largest value of each window along `[channels, length]`."""


class MaxPool2d(_MaxPool, name="max_pool2d", target="MaxPool2d", dims=2):
    """The largest value of each window over `[channels, height, width]`."""


class MaxPool3d(_MaxPool, name="max_pool3d", target="MaxPool3d", dims=3):
    """The largest value of each window through `[channels, depth, height, width]`."""


class AvgPool1d(_AvgPool, name="avg_pool1d", target="AvgPool1d", dims=1):
    """The mean of each window along `[channels, length]`."""


class AvgPool2d(_DividingAvgPool, name="avg_pool2d", target="AvgPool2d", dims=2):
    """The mean of each window over `[channels, height, width]`."""


class AvgPool3d(_DividingAvgPool, name="avg_pool3d", target="AvgPool3d", dims=3):
    """The mean of each window through `[channels, depth, height, width]`."""


class LpPool1d(_LpPool, name="lp_pool1d", target="LPPool1d", dims=1):
    """The p-norm of each window along `[channels, length]`."""


class LpPool2d(_LpPool, name="lp_pool2d", target="LPPool2d", dims=2):
    """The p-norm of each window over `[channels, height, width]`."""


class LpPool3d(_LpPool, name="lp_pool3d", target="LPPool3d", dims=3):
    """The p-norm of each window through `[channels, depth, height, width]`."""


class AdaptiveMaxPool1d(_AdaptivePool, name="adaptive_max_pool1d", target="AdaptiveMaxPool1d", dims=1):
    """Max pooling to a given size along `[channels, length]`."""


class AdaptiveMaxPool2d(_AdaptivePool, name="adaptive_max_pool2d", target="AdaptiveMaxPool2d", dims=2):
    """Max pooling to a given size over `[channels, height, width]`."""


class AdaptiveMaxPool3d(_AdaptivePool, name="adaptive_max_pool3d", target="AdaptiveMaxPool3d", dims=3):
    """Max pooling to a given size through `[channels, depth, height, width]`."""


class AdaptiveAvgPool1d(_AdaptivePool, name="adaptive_avg_pool1d", target="AdaptiveAvgPool1d", dims=1):
    """Average pooling to a given size along `[channels, length]`."""


class AdaptiveAvgPool2d(_AdaptivePool, name="adaptive_avg_pool2d", target="AdaptiveAvgPool2d", dims=2):
    """Average pooling to a given size over `[channels, height, width]`."""


class AdaptiveAvgPool3d(_AdaptivePool, name="adaptive_avg_pool3d", target="AdaptiveAvgPool3d", dims=3):
    """Average pooling to a given size through `[channels, depth, height, width]`."""
