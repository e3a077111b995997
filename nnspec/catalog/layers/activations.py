"""Activations."""

import math
from typing import ClassVar, Literal

from nnspec.catalog.choice import Index, NonNegative, Positive, Real, Size, optional, required
from nnspec.catalog.layers.base import Inputs, Layer, Parameters, on_axis
from nnspec.catalog.sizes import differ
from nnspec.catalog.tensor import OWN, Op, Tensor
from nnspec.diagnostics import Refusal


class Activation(Layer, family="activation"):
    keeps_shape = True
    bounded: ClassVar[bool] = True  # whether some real numbers are out of its reach

    def slope(self) -> float | None:
        """For a rectifier, its slope below zero, from which Kaiming init takes its gain."""
        return None


class _Rectifier(Activation):
    def slope(self) -> float:
        return 0.0


class Relu(_Rectifier, name="relu", target="ReLU"):
    """`max(0, x)`."""


class Relu6(_Rectifier, name="relu6", target="ReLU6"):
    """`min(max(0, x), 6)`."""


class LeakyRelu(Activation, name="leaky_relu", target="LeakyReLU"):
    """A ReLU that keeps a small slope below zero."""

    short = "negative_slope"
    bounded = False

    negative_slope: Real = optional(0.01, "The slope below zero.")

    def slope(self) -> float:
        return self.negative_slope


class Prelu(Activation, name="prelu", target="PReLU"):
    """A leaky ReLU whose slope is learned. It starts at 0.25, or at what the layer's `init` gives."""

    short = "num_parameters"
    bounded = False

    num_parameters: Size = optional(1, "One slope in all, or `$in_channels` for one in each channel.")

    def slope(self) -> float:
        return 0.25

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        if self.num_parameters > 1 and differ(self.num_parameters, x.channels):
            message = f"has {self.num_parameters} slopes for the {x.channels} channels of {x}"
            raise Refusal("shape-mismatch", message, at="num_parameters", help=f"write 1 or {x.channels}")
        return x

    def parameters(self) -> Parameters:
        return {"weight": (self.num_parameters,)}

    def call(self, inputs: Inputs) -> Op:
        return on_axis(inputs[0], 0) if self.num_parameters > 1 else Op(OWN, inputs[0])


class Rrelu(Activation, name="rrelu", target="RReLU"):
    """A leaky ReLU whose slope is random in training."""

    bounded = False

    lower: Real = optional(1 / 8, "The smallest slope.")
    upper: Real = optional(1 / 3, "The largest slope.")

    def check(self) -> None:
        if self.lower > self.upper:
            raise Refusal("conflict", "has `lower` above `upper`", at="lower", help="swap them")

    def slope(self) -> float:
        return (self.lower + self.upper) / 2


class Elu(_Rectifier, name="elu", target="ELU"):
    """`x` above zero, `alpha * (exp(x) - 1)` below."""

    short = "alpha"

    alpha: Real = optional(1.0, "How far below zero it levels off.")


class Celu(_Rectifier, name="celu", target="CELU"):
    """An ELU with a continuous derivative for any `alpha`."""

    short = "alpha"

    alpha: Positive = optional(1.0, "How far below zero it levels off.")


class Selu(Activation, name="selu", target="SELU"):
    """A scaled ELU that keeps activations near mean 0 and variance 1."""

    def slope(self) -> float:
        return 1.0  # self-normalisation needs a gain of 1


class Gelu(_Rectifier, name="gelu", target="GELU"):
    """A smooth ReLU: `x` times the normal distribution function of `x`."""

    short = "approximate"

    approximate: Literal["none", "tanh"] = optional("none", "`tanh` is the approximation of GPT-2.")


class Silu(_Rectifier, name="silu", target="SiLU"):
    """`x * sigmoid(x)`, also called swish."""


class Mish(_Rectifier, name="mish", target="Mish"):
    """`x * tanh(softplus(x))`."""


class Hardswish(_Rectifier, name="hardswish", target="Hardswish"):
    """A piecewise approximation of SiLU."""


class Softplus(_Rectifier, name="softplus", target="Softplus"):
    """`log(1 + exp(x))`: always positive."""

    short = "beta"

    beta: Positive = optional(1.0, "Sharpness of the bend.")
    threshold: Real = optional(20.0, "Where `beta * x` exceeds this, the output is `x`.")


class Threshold(_Rectifier, name="threshold", target="Threshold"):
    """`x` above a threshold, and a fixed value elsewhere."""

    threshold: Real = required("Inputs above this pass.")
    value: Real = required("What the others become.")


class Sigmoid(Activation, name="sigmoid", target="Sigmoid"):
    """Squashes to between 0 and 1."""


class Hardsigmoid(Activation, name="hardsigmoid", target="Hardsigmoid"):
    """A piecewise linear sigmoid."""


class LogSigmoid(Activation, name="log_sigmoid", target="LogSigmoid"):
    """The logarithm of the sigmoid."""


class Tanh(Activation, name="tanh", target="Tanh"):
    """Squashes to between -1 and 1."""


class Hardtanh(Activation, name="hardtanh", target="Hardtanh"):
    """Clips to a range."""

    min_val: Real = optional(-1.0, "The smallest output.")
    max_val: Real = optional(1.0, "The largest output.")

    def check(self) -> None:
        if self.min_val >= self.max_val:
            raise Refusal("conflict", "needs `min_val` below `max_val`", at="min_val", help="swap them")


class Softsign(Activation, name="softsign", target="Softsign"):
    """`x / (1 + abs(x))`."""


class Tanhshrink(Activation, name="tanhshrink", target="Tanhshrink"):
    """`x - tanh(x)`."""

    bounded = False


class _Shrink(Activation):
    short = "lambd"
    bounded = False

    lambd: NonNegative = optional(0.5, "Inputs within this of zero become zero.")


class Softshrink(_Shrink, name="softshrink", target="Softshrink"):
    """Moves every value towards zero by `lambd`."""


class Hardshrink(_Shrink, name="hardshrink", target="Hardshrink"):
    """Zeroes small values."""


class AlongAxis(Activation):
    short = "dim"

    dim: Index | None = optional(None, "The axis to work along; by default, the channels or features.")

    def axis(self, x: Tensor) -> int:
        return x.axis if self.dim is None else x.axis_of(self.dim)

    def module(self, inputs: Inputs) -> Op:
        return self.torch_module(dim=self.axis(inputs[0]) + 1)


class Glu(AlongAxis, name="glu", target="GLU"):
    """Halves an axis: the first half, gated by the sigmoid of the second."""

    keeps_shape = False
    bounded = False

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        axis = self.axis(x)
        if x.shape[axis] % 2:
            help = "give the layer before it an even width"
            raise Refusal("shape-mismatch", f"cannot halve dim {axis + 1} of {x}", help=help)
        return x.mixed([axis]).resized(axis, x.shape[axis] // 2)


class Normalizing(AlongAxis):
    padding_score: ClassVar[float] = -1e30  # what gives a padded step no weight

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        return x.looking(math.inf) if x.runs_along([self.axis(x)]) else x

    def call(self, inputs: Inputs) -> Op:
        x = inputs[0]
        return Op(OWN, x.filled(self.padding_score) if x.runs_along([self.axis(x)]) else x)


class Softmax(Normalizing, name="softmax", target="Softmax"):
    """Turns scores into probabilities that sum to 1."""


class LogSoftmax(Normalizing, name="log_softmax", target="LogSoftmax"):
    """The logarithm of the softmax."""


class Softmin(Normalizing, name="softmin", target="Softmin"):
    """The softmax of `-x`."""

    padding_score = 1e30
