"""Pretrained networks."""

from nnspec.catalog.choice import optional, required
from nnspec.catalog.layers.base import Inputs, Layer
from nnspec.catalog.tensor import Tensor
from nnspec.diagnostics import Refusal


class Opaque(Layer):
    """A layer whose output and parameters only torch can tell. Its `infer` just vets the inputs."""


class Pretrained(Opaque, name="pretrained", target="nnspec.model.backbones.Backbone"):
    """An image classifier from torchvision or timm. It takes pixels in 0..1 and normalises them itself."""

    short = "model"

    model: str = required(
        "A torchvision name such as `resnet18`, or a timm name such as `timm/resnet18.a1_in1k`.",
        pattern=r"^(timm/|torchvision/)?[A-Za-z0-9][A-Za-z0-9_.-]*$",
    )
    head: bool = optional(
        False, "Whether to keep its classifier. Without it, the output is the pooled features."
    )
    weights: bool = optional(True, "Whether to download its weights, or to start from random ones.")

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        if x.rank != 3 or x.axis != 0 or x.shape[0] == 2 or x.shape[0] > 3:
            help = "give it [3, height, width], or [1, height, width] for grey"
            raise Refusal("shape-mismatch", f"needs an image, but gets {x}", help=help)
        return x
