"""How parameters start."""

from typing import Any, ClassVar, Literal

from nnspec.catalog.choice import Choice, NonNegative, Positive, Real, Settings, optional, required
from nnspec.catalog.sizes import Shape, shapes_differ, show
from nnspec.diagnostics import Refusal


class Initializer(Choice, family="initialiser"):
    """Unless it says otherwise, `torch.nn.init.NAME_` with the same arguments."""

    needs_matrix: ClassVar[bool] = False
    aliases: ClassVar[dict[str, str]] = {
        "he_normal": "kaiming_normal",
        "he_uniform": "kaiming_uniform",
        "glorot_normal": "xavier_normal",
        "glorot_uniform": "xavier_uniform",
    }

    def fit(self, shape: Shape) -> None:
        """Refuse a parameter that this cannot fill."""
        if self.needs_matrix and len(shape) < 2:
            help = "use `zeros`, `ones`, `constant`, `normal` or `uniform`"
            raise Refusal("shape-mismatch", f"`{self.kind}` needs a matrix, not {show(shape)}", help=help)


class Init(Settings):
    weight: Initializer | None = optional(None, "How weights start.")
    bias: Initializer | None = optional(None, "How biases start.")


class Default(Initializer, name="default"):
    """What torch's module does by itself."""


class Auto(Initializer, name="auto"):
    """Kaiming normal before a ReLU or its relatives, Xavier uniform elsewhere; zeros for a bias."""


class _Range(Initializer):
    def check(self) -> None:
        if vars(self)["a"] >= vars(self)["b"]:
            raise Refusal("conflict", "needs `a` below `b`", at="a", help="`a` is the lower bound")


class Uniform(_Range, name="uniform"):
    """Evenly between two bounds."""

    a: Real = optional(0.0, "The lower bound.")
    b: Real = optional(1.0, "The upper bound.")


class _Bell(Initializer):
    mean: Real = optional(0.0, "The mean.")
    std: Positive = optional(1.0, "The standard deviation.")


class Normal(_Bell, name="normal"):
    """From a normal distribution."""


class TruncNormal(_Range, _Bell, name="trunc_normal"):
    """From a normal distribution, within bounds."""

    a: Real = optional(-2.0, "The lower bound, as a value and not in deviations.")
    b: Real = optional(2.0, "The upper bound.")


class Level(Initializer):
    """Gives every element the same value."""


class Zeros(Level, name="zeros"):
    """All 0."""


class Ones(Level, name="ones"):
    """All 1."""


class Constant(Level, name="constant"):
    """All one value."""

    short = "val"

    val: Real = required("The value.")


class _Kaiming(Initializer):
    needs_matrix = True

    a: Real = optional(0.0, "The activation's slope below zero, for `leaky_relu`.")
    mode: Literal["fan_in", "fan_out"] = optional("fan_in", "Keep the variance going forward, or backward.")
    nonlinearity: Literal["leaky_relu", "relu", "linear", "sigmoid", "tanh", "selu"] = optional(
        "leaky_relu", "The activation that follows, which sets the gain."
    )

    def check(self) -> None:
        if self.a and self.nonlinearity != "leaky_relu":
            raise Refusal("no-effect", "uses `a` only with `leaky_relu`", at="a", help="remove one of them")


class KaimingUniform(_Kaiming, name="kaiming_uniform"):
    """Uniform, scaled to keep the variance through ReLU layers (He)."""


class KaimingNormal(_Kaiming, name="kaiming_normal"):
    """Normal, scaled to keep the variance through ReLU layers (He)."""


class _Gain(Initializer):
    short = "gain"
    needs_matrix = True

    gain: NonNegative = optional(1.0, "A factor on the result.")


class XavierUniform(_Gain, name="xavier_uniform"):
    """Uniform, scaled by the numbers of inputs and outputs (Glorot)."""


class XavierNormal(_Gain, name="xavier_normal"):
    """Normal, scaled by the numbers of inputs and outputs (Glorot)."""


class Orthogonal(_Gain, name="orthogonal"):
    """A random matrix with orthonormal rows or columns."""


class Values(Initializer, name="values"):
    """The numbers as written."""

    short = "values"

    values: list[Any] = required("Nested lists in the parameter's shape; axes of size 1 may be left out.")

    def check(self) -> None:
        _shape_of(self.values)

    def fit(self, shape: Shape) -> None:
        given = _shape_of(self.values)
        wanted, written = (tuple(size for size in sizes if size != 1) for sizes in (shape, given))
        if shapes_differ(given, shape) and shapes_differ(written, wanted):
            message = f"`values` is {show(given)}, but the parameter is {show(shape)}"
            raise Refusal("shape-mismatch", message, help="a weight is [outputs, inputs, ...], as in torch")


def _shape_of(values: Any) -> Shape:
    if isinstance(values, int | float) and not isinstance(values, bool) and abs(values) < 1e38:
        return ()
    shapes = {_shape_of(item) for item in values} if isinstance(values, list) else set()
    if len(shapes) != 1:
        help = "write finite numbers, in lists of equal length"
        raise Refusal("invalid-value", "needs a regular array of numbers", at="values", help=help)
    return (len(values), *shapes.pop())
