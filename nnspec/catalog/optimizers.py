"""Optimisers."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from nnspec.catalog.choice import Choice, Fraction, NonNegative, Positive, Probability, Real, optional
from nnspec.diagnostics import Refusal

Betas = Annotated[list[Fraction], Field(min_length=2, max_length=2)]
Bounds = Annotated[list[Positive], Field(min_length=2, max_length=2)]


def _rate(default: float) -> Any:
    return optional(default, "The learning rate.")


def _epsilon(default: float) -> Any:
    return optional(default, "Added to the denominator.")


def _decoupled(default: float) -> Any:
    return optional(default, "How much the weights shrink at each step, times `lr`.")


class Optimizer(Choice, family="optimiser"):
    short = "lr"
    target: ClassVar[str]  # the class in torch.optim

    lr: NonNegative = _rate(1e-3)

    def __init_subclass__(cls, target: str = "", **rest: Any) -> None:
        super().__init_subclass__(**rest)
        cls.target = target


class _Decaying(Optimizer):
    weight_decay: NonNegative = optional(0.0, "This times each weight is added to its gradient.")


class Sgd(_Decaying, name="sgd", target="SGD"):
    """Stochastic gradient descent."""

    momentum: NonNegative = optional(0.0, "The share of the last step that carries on.")
    dampening: Probability = optional(0.0, "The share of the gradient that momentum leaves out.")
    nesterov: bool = optional(False, "Whether to look ahead along the momentum.")

    def check(self) -> None:
        if self.nesterov and (self.dampening or not self.momentum):
            message = "needs `momentum`, and no `dampening`, for `nesterov`"
            raise Refusal("conflict", message, at="nesterov", help="add `momentum: 0.9`")
        if self.dampening and not self.momentum:
            raise Refusal("no-effect", "has no momentum to dampen", at="dampening", help="remove it")


class _Moments(_Decaying):
    betas: Betas = optional([0.9, 0.999], "Decay of the running means of the gradient and of its size.")
    eps: NonNegative = _epsilon(1e-8)


class Adam(_Moments, name="adam", target="Adam"):
    """Steps scaled by running means of the gradient and its square."""

    amsgrad: bool = optional(False, "Whether to divide by the largest mean square so far.")


class Adamw(Adam, name="adamw", target="AdamW"):
    """Adam with weight decay kept apart from the gradient."""

    weight_decay: NonNegative = _decoupled(1e-2)


class Adamax(_Moments, name="adamax", target="Adamax"):
    """Adam with the gradient's largest size in place of its mean square."""

    lr: NonNegative = _rate(2e-3)


class Radam(_Moments, name="radam", target="RAdam"):
    """Adam with a built-in warm-up."""

    decoupled_weight_decay: bool = optional(False, "Whether to decay as AdamW does.")


class Nadam(_Moments, name="nadam", target="NAdam"):
    """Adam with Nesterov momentum."""

    lr: NonNegative = _rate(2e-3)
    momentum_decay: NonNegative = optional(4e-3, "How fast the momentum rises.")
    decoupled_weight_decay: bool = optional(False, "Whether to decay as AdamW does.")


class Rmsprop(_Decaying, name="rmsprop", target="RMSprop"):
    """Steps divided by the gradient's running root mean square."""

    lr: NonNegative = _rate(1e-2)
    alpha: Probability = optional(0.99, "Decay of the running mean.")
    eps: NonNegative = _epsilon(1e-8)
    momentum: NonNegative = optional(0.0, "The share of the last step that carries on.")
    centered: bool = optional(False, "Whether to use the variance in place of the mean square.")


class Adagrad(_Decaying, name="adagrad", target="Adagrad"):
    """Steps divided by the root of all squared gradients so far."""

    lr: NonNegative = _rate(1e-2)
    lr_decay: NonNegative = optional(0.0, "How fast the rate falls with each step.")
    initial_accumulator_value: NonNegative = optional(0.0, "Where the sum of squares starts.")
    eps: NonNegative = _epsilon(1e-10)


class Adadelta(_Decaying, name="adadelta", target="Adadelta"):
    """RMSprop, scaled by the size of recent steps."""

    lr: NonNegative = _rate(1.0)
    rho: Probability = optional(0.9, "Decay of the running means.")
    eps: NonNegative = _epsilon(1e-6)


class Adafactor(Optimizer, name="adafactor", target="Adafactor"):
    """Like Adam, with a row and a column of state for each matrix."""

    lr: NonNegative = _rate(1e-2)
    beta2_decay: float = optional(-0.8, "The power of the step that gives the running mean's weight.", le=0)
    d: float = optional(1.0, "Steps are clipped to this root mean square.", ge=1)
    weight_decay: NonNegative = _decoupled(0.0)


class Asgd(_Decaying, name="asgd", target="ASGD"):
    """Gradient descent with a decaying rate. As in torch, the model keeps the last weights; see `ema`."""

    lr: NonNegative = _rate(1e-2)
    lambd: NonNegative = optional(1e-4, "The decay term.")
    alpha: Real = optional(0.75, "The power by which the rate falls.")


class Rprop(Optimizer, name="rprop", target="Rprop"):
    """Steps by the gradient's sign alone; meant for whole-data batches."""

    lr: NonNegative = _rate(1e-2)
    etas: Bounds = optional([0.5, 1.2], "Factors on a step when the sign changes, and when it stays.")
    step_sizes: Bounds = optional([1e-6, 50.0], "The smallest and the largest step.")

    def check(self) -> None:
        if not self.etas[0] < 1 < self.etas[1]:
            raise Refusal(
                "conflict", "needs one of `etas` below 1, then one above", at="etas", help="try [0.5, 1.2]"
            )


class Muon(Optimizer, name="muon", target="Muon"):
    """Orthogonalised momentum for matrices. Other parameters and embeddings get AdamW at the same rate."""

    weight_decay: NonNegative = _decoupled(0.1)
    momentum: NonNegative = optional(0.95, "The share of the last step that carries on.")
    nesterov: bool = optional(True, "Whether to look ahead along the momentum.")
    eps: NonNegative = _epsilon(1e-7)
    ns_steps: int = optional(5, "Number of Newton-Schulz iterations.", ge=1, lt=100)
    adjust_lr_fn: Literal["original", "match_rms_adamw"] | None = optional(
        None, "How the rate is scaled by each matrix's shape; `match_rms_adamw` suits AdamW's rates."
    )
