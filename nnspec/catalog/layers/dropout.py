"""Dropout. These layers act in training only."""

from nnspec.catalog.choice import Probability, optional
from nnspec.catalog.layers.base import Inputs, Layer, on_axis
from nnspec.catalog.layers.spatial import Spatial
from nnspec.catalog.tensor import MODULES, Op, Tensor


class Dropping(Layer):
    short = "p"
    keeps_shape = True

    p: Probability = optional(0.5, "The probability of dropping.")


class Dropout(Dropping, name="dropout", target="Dropout"):
    """Zeroes single values at random, and scales up the rest."""


class AlphaDropout(Dropping, name="alpha_dropout", target="AlphaDropout"):
    """Dropout that keeps the mean and variance of SELU activations."""


class FeatureAlphaDropout(Dropping, name="feature_alpha_dropout", target="FeatureAlphaDropout"):
    """Alpha dropout of whole channels."""

    def call(self, inputs: Inputs) -> Op:
        return on_axis(inputs[0], 0)


class _ChannelDropout(Dropping, Spatial):
    def infer(self, inputs: Inputs) -> Tensor:
        self.accept([Tensor(inputs[0].shape)])  # any layout will do
        return inputs[0]

    def doubt(self, inputs: Inputs) -> None:
        return None

    def call(self, inputs: Inputs) -> Op:
        return on_axis(inputs[0], 0)


class Dropout1d(_ChannelDropout, name="dropout1d", target="Dropout1d", dims=1):
    """Zeroes whole channels of a sequence."""


class Dropout2d(_ChannelDropout, name="dropout2d", target="Dropout2d", dims=2):
    """Zeroes whole channels of an image."""


class Dropout3d(_ChannelDropout, name="dropout3d", target="Dropout3d", dims=3):
    """Zeroes whole channels of a volume."""


class DropPath(Dropping, name="drop_path", target=f"{MODULES}.DropPath"):
    """Zeroes whole rows. At the end of a residual branch, this is stochastic depth."""
