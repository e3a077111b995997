"""Metrics."""

from typing import ClassVar, Literal

from nnspec.catalog.choice import Choice, Size, optional
from nnspec.catalog.signature import Task


class Metric(Choice, family="metric"):
    tasks: ClassVar[tuple[Task, ...]] = ("classification", "multilabel")
    maximize: ClassVar[bool] = True
    aliases: ClassVar[dict[str, str]] = {
        "acc": "accuracy",
        "auc": "auroc",
        "roc_auc": "auroc",
        "f1_score": "f1",
    }

    @property
    def figure(self) -> str:
        """Its name in results."""
        return self.kind


class Accuracy(Metric, name="accuracy"):
    """The share of right answers. With several labels, a row is right when all of them are."""

    tasks = ("classification", "multilabel", "next_token")


class TopK(Metric, name="top_k"):
    """How often the right class is among the `k` likeliest. It is reported as `top_5`, say."""

    short = "k"
    tasks = ("classification", "next_token")

    k: Size = optional(5, "How many guesses count.")

    @property
    def figure(self) -> str:
        return f"top_{self.k}"


class Averaged(Metric):
    short = "average"

    average: Literal["macro", "micro", "weighted"] | None = optional(
        None, "How classes are combined; by default, `macro`, or the second class alone where there are two."
    )

    @property
    def figure(self) -> str:
        return f"{self.kind}_{self.average}" if self.average else self.kind


class Precision(Averaged, name="precision"):
    """Of the rows given a class, the share that have it."""


class Recall(Averaged, name="recall"):
    """Of the rows that have a class, the share given it."""


class F1(Averaged, name="f1"):
    """The harmonic mean of precision and recall."""


class Auroc(Metric, name="auroc"):
    """The area under the ROC curve of the whole split: each class against the rest, averaged."""


class _Error(Metric):
    tasks = ("regression", "reconstruction")
    maximize = False


class Rmse(_Error, name="rmse"):
    """The root of the mean squared error, in the target's units."""


class Mae(_Error, name="mae"):
    """The mean absolute error, in the target's units."""


class R2(_Error, name="r2"):
    """The share of the target's variance that is explained, averaged over its columns."""

    maximize = True


class Perplexity(Metric, name="perplexity"):
    """e to the power of the plain cross-entropy."""

    tasks = ("classification", "next_token")
    maximize = False


DEFAULT_METRICS: dict[Task, tuple[type[Metric], ...]] = {
    "classification": (Accuracy,),
    "multilabel": (Accuracy, F1),
    "regression": (Rmse, Mae, R2),
    "reconstruction": (Rmse, Mae),
    "next_token": (Accuracy, Perplexity),
}
