"""Normalisation. Each norm takes its rank and its feature axis from the input."""

import math
from typing import Annotated, Any, ClassVar

from pydantic import Field

from nnspec.catalog.choice import Positive, Probability, Real, Size, inferred, optional, required
from nnspec.catalog.layers.base import Inputs, Layer, Parameters, affine, on_axis
from nnspec.catalog.sizes import Shape, shapes_differ, show
from nnspec.catalog.tensor import OWN, Op, Tensor
from nnspec.diagnostics import Refusal


class Norm(Layer):
    keeps_shape = True

    def infer(self, inputs: Inputs) -> Tensor:
        return inputs[0].mixed(range(inputs[0].rank))

    def call(self, inputs: Inputs) -> Op:
        return on_axis(inputs[0], 0)


class _Running(Norm):
    ranks: ClassVar[range]

    num_features: Size = inferred("Channels or features of the input.")
    eps: Positive = optional(1e-5, "Added to the variance.")
    momentum: Probability | None = optional(0.1, "Weight of each batch in the running statistics.")
    affine: bool = optional(True, "Whether to learn a scale and an offset.")
    track_running_stats: bool = optional(True, "Whether evaluation uses statistics kept from training.")

    def sizes(self, inputs: Inputs) -> dict[str, Any]:
        x = inputs[0]
        if x.rank not in self.ranks:
            message = f"needs {self.ranks[0]} to {self.ranks[-1]} axes, but gets {x}"
            raise Refusal("shape-mismatch", message, help="use `layer_norm`")
        return {"num_features": x.channels}

    def parameters(self) -> Parameters:
        return affine((self.num_features,), self.num_features) if self.affine else {}

    def module(self, inputs: Inputs) -> Op:
        return Op(f"torch.nn.{self.target}{max(1, inputs[0].rank - 1)}d", **self.arguments())


class BatchNorm(_Running, name="batch_norm", target="BatchNorm"):
    """Normalises each channel over the batch, and by running statistics in evaluation."""

    ranks = range(1, 5)


class InstanceNorm(_Running, name="instance_norm", target="InstanceNorm"):
    """Normalises each channel of each row over space or time."""

    ranks = range(2, 5)

    affine: bool = optional(False, "Whether to learn a scale and an offset.")
    track_running_stats: bool = optional(False, "Whether evaluation uses statistics kept from training.")

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        if math.prod(x.shape) // x.channels < 2:
            help = "remove it, or put it where the input is larger"
            raise Refusal("shape-mismatch", f"has one value in each channel of {x}", help=help)
        return super().infer(inputs)


class GroupNorm(Norm, name="group_norm", target="GroupNorm"):
    """Normalises groups of channels within each row."""

    short = "num_groups"

    num_groups: Size = required("Number of groups; it must divide the channels.")
    num_channels: Size = inferred("Channels of the input.")
    eps: Positive = optional(1e-5, "Added to the variance.")
    affine: bool = optional(True, "Whether to learn a scale and an offset.")

    def sizes(self, inputs: Inputs) -> dict[str, Any]:
        channels = inputs[0].channels
        if channels % self.num_groups:
            message = f"cannot split {channels} channels into {self.num_groups} groups"
            raise Refusal("shape-mismatch", message, at="num_groups", help=f"use a divisor of {channels}")
        return {"num_channels": channels}

    def parameters(self) -> Parameters:
        return affine((self.num_channels,), self.num_channels) if self.affine else {}


class _Trailing(Norm):
    short = "normalized_shape"

    normalized_shape: Size | Annotated[list[Size], Field(min_length=1)] = inferred(
        "The number of features, or a list of the last axes' sizes to normalise them together."
    )
    elementwise_affine: bool = optional(True, "Whether to learn a scale.")

    def shape(self) -> Shape:
        sizes = self.normalized_shape
        return tuple(sizes) if isinstance(sizes, list) else (sizes,)

    def sizes(self, inputs: Inputs) -> dict[str, Any]:
        return {} if isinstance(self.normalized_shape, list) else {"normalized_shape": inputs[0].channels}

    def infer(self, inputs: Inputs) -> Tensor:
        x, shape = inputs[0], self.shape()
        if not isinstance(self.normalized_shape, list):
            return x.mixed([x.axis])
        if shapes_differ(x.shape[-len(shape) :], shape):
            message = f"normalises {show(shape)}, which is not how {x} ends"
            raise Refusal(
                "shape-mismatch", message, at="normalized_shape", help="leave it out to have it inferred"
            )
        return x.mixed(range(x.rank - len(shape), x.rank))

    def call(self, inputs: Inputs) -> Op:
        x = inputs[0]
        return Op(OWN, x) if isinstance(self.normalized_shape, list) else on_axis(x, x.rank - 1)


class LayerNorm(_Trailing, name="layer_norm", target="LayerNorm"):
    """Normalises the features at each position."""

    eps: Positive = optional(1e-5, "Added to the variance.")
    bias: bool = optional(True, "Whether to learn an offset too.")

    def parameters(self) -> Parameters:
        names = ["weight", "bias"] if self.bias else ["weight"]
        return dict.fromkeys(names if self.elementwise_affine else [], self.shape())


class RmsNorm(_Trailing, name="rms_norm", target="RMSNorm"):
    """Divides the features at each position by their root mean square."""

    eps: Positive | None = optional(None, "Added to the mean square; by default, the type's epsilon.")

    def parameters(self) -> Parameters:
        return {"weight": self.shape()} if self.elementwise_affine else {}


class LocalResponseNorm(Norm, name="local_response_norm", target="LocalResponseNorm"):
    """Divides each value by the activity of neighbouring channels, as in AlexNet."""

    short = "size"

    size: Size = required("Number of neighbouring channels.")
    alpha: Real = optional(1e-4, "Factor on their mean square.")
    beta: Real = optional(0.75, "Exponent of the divisor.")
    k: Real = optional(1.0, "Added to the divisor's base.")

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        if x.rank < 2:
            raise Refusal("shape-mismatch", f"needs [channels, ...], but gets {x}", help="use `layer_norm`")
        return x.mixed([x.axis])
