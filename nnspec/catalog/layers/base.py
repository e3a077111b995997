"""What every layer defines: arguments, a shape rule, parameters, and the torch call."""

from collections.abc import Sequence
from typing import Any, ClassVar

from nnspec.catalog import limits
from nnspec.catalog.choice import Choice
from nnspec.catalog.sizes import Shape
from nnspec.catalog.tensor import OWN, Op, Tensor
from nnspec.diagnostics import Refusal

Inputs = Sequence[Tensor]
Parameters = dict[str, Shape]
ANY_NUMBER = limits.LAYERS


class Layer(Choice, family="layer"):
    """Refusals from these methods read on from the layer's name: "needs ...", "has no ..."."""

    target: ClassVar[str | None] = None  # the module's class: a name in torch.nn, or a dotted path
    arity: ClassVar[tuple[int, int]] = (1, 1)  # the fewest and the most inputs
    takes_ids: ClassVar[bool] = False
    inherits_init: ClassVar[bool] = False
    keeps_shape: ClassVar[bool] = False  # whatever its arguments are
    aliases: ClassVar[dict[str, str]] = {
        "dense": "linear",
        "fc": "linear",
        "cat": "concat",
        "concatenate": "concat",
        "view": "reshape",
        "swish": "silu",
        "attention": "multihead_attention",
        "self_attention": "multihead_attention",
        "transformer": "transformer_encoder_layer",
        "batch_normalization": "batch_norm",
        "max_pooling2d": "max_pool2d",
        "stochastic_depth": "drop_path",
        "zero_pad2d": "pad",
    }

    def __init_subclass__(cls, target: str | None = None, **rest: Any) -> None:
        super().__init_subclass__(**rest)
        if target:
            cls.target = target

    def sizes(self, inputs: Inputs) -> dict[str, Any]:
        """The arguments that follow from the inputs. The other methods see them filled in."""
        return {}

    def infer(self, inputs: Inputs) -> Tensor:
        """The shape rule: the output, or a `Refusal`."""
        return inputs[0]

    def doubt(self, inputs: Inputs) -> Refusal | None:
        """A warning about a use that is legal but probably not meant."""
        return None

    def parameters(self) -> Parameters:
        """The shape of each parameter, under its name in the module."""
        return {}

    def mult_adds(self, inputs: Inputs, output: Tensor) -> int:
        """For one row."""
        return 0

    def module(self, inputs: Inputs) -> Op | None:
        """The call that constructs the layer's module, if it has one."""
        return self.torch_module(**self.arguments()) if self.target else None

    def call(self, inputs: Inputs) -> Op:
        """The call that computes the output."""
        return Op(OWN, *inputs)

    def torch_module(self, **arguments: Any) -> Op:
        assert self.target
        return Op(self.target if "." in self.target else f"torch.nn.{self.target}", **arguments)


def affine(weight: Shape, bias: int | None, prefix: str = "") -> Parameters:
    return {f"{prefix}weight": weight} | ({} if bias is None else {f"{prefix}bias": (bias,)})


def on_axis(x: Tensor, axis: int) -> Op:
    """Call a module that expects the features at `axis`, wherever `x` has them."""
    if x.axis == axis:
        return Op(OWN, x)
    there = Op("torch.movedim", x, x.axis + 1, axis + 1)
    return Op("torch.movedim", Op(OWN, there), axis + 1, x.axis + 1)
