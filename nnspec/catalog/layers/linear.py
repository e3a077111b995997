"""Fully connected layers."""

import math
from dataclasses import replace
from typing import Any

from nnspec.catalog.choice import Size, inferred, optional
from nnspec.catalog.layers.base import Inputs, Layer, Parameters, affine
from nnspec.catalog.tensor import Op, Tensor
from nnspec.diagnostics import Refusal


class Linear(Layer, name="linear", target="Linear"):
    """A weighted sum of the last axis for each output unit."""

    short = "out_features"
    inherits_init = True

    out_features: Size = optional(0, "Number of output units. Required, unless `tie` gives it.")
    in_features: Size = inferred("Size of the input's last axis.")
    bias: bool = optional(True, "Whether to add a learned offset.")
    tie: str | None = optional(None, "An earlier `embedding` whose weight this layer shares.")

    def check(self) -> None:
        if self.out_features == 0 and self.tie is None:
            raise Refusal("missing-key", "needs `out_features`", help="write `linear: 10`, say")

    def sizes(self, inputs: Inputs) -> dict[str, Any]:
        return {"in_features": inputs[0].shape[-1]}

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        last = x.rank - 1
        return replace(x.mixed([last]).resized(last, self.out_features), axis=last, assumed=False)

    def doubt(self, inputs: Inputs) -> Refusal | None:
        x = inputs[0]
        if x.rank < 3 or x.axis != 0:
            return None
        help = "add `flatten` or `global_avg_pool` before it"
        return Refusal("suspicious-axis", f"works on the last axis of the image {x} alone", help=help)

    def parameters(self) -> Parameters:
        return affine((self.out_features, self.in_features), self.out_features if self.bias else None)

    def mult_adds(self, inputs: Inputs, output: Tensor) -> int:
        return math.prod(output.shape) * self.in_features

    def module(self, inputs: Inputs) -> Op:
        return self.torch_module(**self.arguments("tie"))


class Identity(Layer, name="identity", target="Identity"):
    """Passes its input on; useful to give a tensor a name."""

    keeps_shape = True
    takes_ids = True
