"""Losses."""

from typing import ClassVar, Literal

from nnspec.catalog.choice import Choice, NonNegative, Positive, Probability, optional


class Loss(Choice, family="loss"):
    aliases: ClassVar[dict[str, str]] = {
        "bce": "binary_cross_entropy",
        "bce_with_logits": "binary_cross_entropy",
        "categorical_crossentropy": "cross_entropy",
        "sparse_categorical_crossentropy": "cross_entropy",
        "mean_squared_error": "mse",
        "mae": "l1",
        "kl_divergence": "kl_div",
    }


class OverClasses(Loss):
    weight: list[NonNegative] | Literal["balanced"] | None = optional(
        None, "A weight for each class; `balanced` is inverse to its share of the training rows."
    )


class CrossEntropy(OverClasses, name="cross_entropy"):
    """For one class out of several. It is computed from the logits, also after a final softmax."""

    label_smoothing: Probability = optional(0.0, "The share of each target that is spread over all classes.")


class Nll(OverClasses, name="nll"):
    """Cross-entropy for a model that ends in `log_softmax`."""


class KlDiv(Loss, name="kl_div"):
    """The divergence of the softmax from a target distribution, summed over classes (`batchmean`)."""


class BinaryCrossEntropy(Loss, name="binary_cross_entropy"):
    """For yes-or-no outputs. It is computed from the logits, also after a final sigmoid."""

    pos_weight: NonNegative | list[NonNegative] | Literal["balanced"] | None = optional(
        None, "The weight of positives, for all outputs or each; `balanced` is negatives over positives."
    )


class Distance(Loss):
    """`torch.nn.functional.NAME_loss`, with the same arguments."""


class Mse(Distance, name="mse"):
    """The mean squared error."""


class L1(Distance, name="l1"):
    """The mean absolute error."""


class Huber(Distance, name="huber"):
    """Squared for small errors and absolute for large ones."""

    short = "delta"

    delta: Positive = optional(1.0, "The error at which it changes over.")


class SmoothL1(Distance, name="smooth_l1"):
    """The Huber loss divided by its threshold."""

    short = "beta"

    beta: NonNegative = optional(1.0, "The error at which it changes over.")
