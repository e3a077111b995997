"""Convolutions."""

import math
from dataclasses import replace
from typing import Any, Literal

from nnspec.catalog.choice import Size, inferred, optional, required
from nnspec.catalog.layers.base import Inputs, Parameters, affine
from nnspec.catalog.layers.spatial import Counts, Sizes, Spatial, require_room, resampled, spans
from nnspec.catalog.sizes import differ
from nnspec.catalog.tensor import OWN, Op, Tensor
from nnspec.diagnostics import Refusal


class _Kernel(Spatial):
    inherits_init = True

    out_channels: Size = required("Number of filters.")
    kernel_size: Sizes = required("Size of the filter, for all axes or for each.")
    in_channels: Size = inferred("Channels of the input.")
    stride: Sizes = optional(1, "Step between positions.")
    dilation: Sizes = optional(1, "Spacing of the filter's taps.")
    groups: Size = optional(1, "Number of channel groups that are convolved apart.")
    bias: bool = optional(True, "Whether to add a learned offset.")

    def sizes(self, inputs: Inputs) -> dict[str, Any]:
        channels = self.accept(inputs).shape[0]
        if channels % self.groups or self.out_channels % self.groups:
            raise Refusal(
                "shape-mismatch",
                f"cannot split {channels} input and {self.out_channels} output channels into {self.groups} groups",
                at="groups",
                help="`groups` must divide both",
            )
        return {"in_channels": channels}

    def _parameters(self, first: int, second: int) -> Parameters:
        weight = (first, second // self.groups, *self.each_axis("kernel_size"))
        return affine(weight, self.out_channels if self.bias else None)

    def _spans(self) -> tuple[int, ...]:
        return spans(self.each_axis("kernel_size"), self.each_axis("dilation"))


class _Conv(_Kernel):
    padding: Counts | Literal["same", "valid"] = optional(0, "Border on both sides; `same` keeps the size.")
    padding_mode: Literal["zeros", "reflect", "replicate", "circular"] = optional(
        "zeros", "What the border is filled with."
    )

    def check(self) -> None:
        super().check()
        if self.padding == "same" and any(stride > 1 for stride in self.each_axis("stride")):
            help = "write the padding as a number, such as 1 for a kernel of 3"
            raise Refusal("conflict", "cannot have `padding: same` with a stride", at="padding", help=help)

    def infer(self, inputs: Inputs) -> Tensor:
        x = self.accept(inputs)
        windows, borders, strides = self._spans(), self._borders(), self.each_axis("stride")
        space = []
        for size, window, (before, after), stride in zip(x.shape[1:], windows, borders, strides, strict=True):
            require_border(self.padding_mode, size, after, "padding")
            space.append((size + before + after - window) // stride + 1)
        require_room(x, space, windows)
        if self.dims > 1 or not x.runs_along([1]):
            return resampled(x, self.out_channels, space)
        same = not differ(strides[0], 1) and not differ(sum(borders[0]), windows[0] - 1)
        if x.mask and not (same and self.padding_mode == "zeros"):
            help = "use `padding: same`, with no stride and no `padding_mode`"
            raise Refusal("padding-leak", "would mix padding into its result", help=help)
        shifts = strides[0] > 1 or self.padding_mode in ("reflect", "circular")
        ahead = math.inf if shifts else windows[0] - 1 - borders[0][0]
        return replace(x, shape=(self.out_channels, *space)).looking(ahead)

    def _borders(self) -> list[tuple[int, int]]:
        if self.padding == "same":
            return [((window - 1) // 2, window // 2) for window in self._spans()]
        sizes = (0,) * self.dims if self.padding == "valid" else self.each_axis("padding")
        return [(size, size) for size in sizes]

    def parameters(self) -> Parameters:
        return self._parameters(self.out_channels, self.in_channels)

    def mult_adds(self, inputs: Inputs, output: Tensor) -> int:
        return math.prod(self.parameters()["weight"]) * math.prod(output.shape[1:])

    def call(self, inputs: Inputs) -> Op:
        return Op(OWN, inputs[0].filled(0.0))


def require_border(mode: str, size: int, border: int, argument: str) -> None:
    most = {"reflect": size - 1, "circular": size}.get(mode)
    if most is not None and border > most:
        message = f"cannot take a {mode} border of {border} from an axis of size {size}"
        raise Refusal("shape-mismatch", message, at=argument, help=f"pad by at most {most}")


class _ConvTranspose(_Kernel):
    padding: Counts = optional(0, "Border cut from both sides of the output.")
    output_padding: Counts = optional(0, "Size added to one side of the output.")

    def check(self) -> None:
        super().check()
        steps = map(self.each_axis, ("output_padding", "stride", "dilation"))
        if any(extra >= stride and extra >= dilation for extra, stride, dilation in zip(*steps, strict=True)):
            message = "needs an `output_padding` below its `stride` or its `dilation`"
            raise Refusal("conflict", message, at="output_padding", help="lower `output_padding`")

    def infer(self, inputs: Inputs) -> Tensor:
        x = self.accept(inputs)
        steps = map(self.each_axis, ("stride", "padding", "output_padding"))
        space = [
            (size - 1) * stride - 2 * padding + window + extra
            for size, window, stride, padding, extra in zip(x.shape[1:], self._spans(), *steps, strict=True)
        ]
        if any(size < 1 for size in space):
            raise Refusal("shape-mismatch", f"leaves nothing of {x}", at="padding", help="lower `padding`")
        return resampled(x, self.out_channels, space)

    def parameters(self) -> Parameters:
        return self._parameters(self.in_channels, self.out_channels)

    def mult_adds(self, inputs: Inputs, output: Tensor) -> int:
        return math.prod(self.parameters()["weight"]) * math.prod(inputs[0].shape[1:])


class Conv1d(_Conv, name="conv1d", target="Conv1d", dims=1):
    """Slides learned filters along `[channels, length]`."""


class Conv2d(_Conv, name="conv2d", target="Conv2d", dims=2):
    """Slides learned filters over `[channels, height, width]`."""


class Conv3d(_Conv, name="conv3d", target="Conv3d", dims=3):
    """Slides learned filters through `[channels, depth, height, width]`."""


class ConvTranspose1d(_ConvTranspose, name="conv_transpose1d", target="ConvTranspose1d", dims=1):
    """Learned upsampling of `[channels, length]`."""


class ConvTranspose2d(_ConvTranspose, name="conv_transpose2d", target="ConvTranspose2d", dims=2):
    """Learned upsampling of `[channels, height, width]`."""


class ConvTranspose3d(_ConvTranspose, name="conv_transpose3d", target="ConvTranspose3d", dims=3):
    """Learned upsampling of `[channels, depth, height, width]`."""
