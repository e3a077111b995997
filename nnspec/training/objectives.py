"""A head's loss, as a sum and the weight to divide it by. Sums add up over batches and processes; means do not."""

import torch
from torch import Tensor
from torch.nn import functional as F

from nnspec.catalog.losses import BinaryCrossEntropy, CrossEntropy, Distance, KlDiv, OverClasses
from nnspec.data.preprocessing import TargetCodec
from nnspec.data.targets import Amounts, Classes
from nnspec.graph.graph import Graph, Head


class Reader:
    """How a head's scores are read."""

    def __init__(self, head: Head, graph: Graph) -> None:
        output = graph.tensor(head.output)
        assert output
        self.head, self.loss, self.units = head, head.loss, output.channels if output.rank else 1
        self.has_classes = head.task in ("classification", "next_token")
        self.has_chances = self.has_classes or head.task == "multilabel"

    def flat(self, scores: Tensor) -> Tensor:
        """`[answers, classes]` where there are classes, or else `[rows, values]`."""
        if scores.dtype != torch.float32:
            scores = scores.float()
        if scores.dim() == 2:
            return scores
        if self.has_classes and scores.dim() > 2:
            return scores.movedim(self.head.axis + 1, -1).reshape(-1, self.units)
        return scores.reshape(scores.shape[0], -1)

    def linked(self, scores: Tensor) -> Tensor:
        return (
            scores
            if self.head.link is None
            else scores.softmax(1)
            if self.head.link == "softmax"
            else scores.sigmoid()
        )

    def predictions(self, scores: Tensor) -> Tensor:
        """Probabilities, one for each class or label; or values, still standardised."""
        if self.head.link == "sigmoid" and isinstance(self.loss, Distance) and not self.head.bypass:
            values = scores.clamp(1e-7, 1 - 1e-7)  # they were trained towards 0 and 1 as they are
        else:
            values = self.linked(scores)
        if not self.has_classes or self.head.link == "softmax":
            return values
        return (
            torch.cat([1 - values, values], dim=1)
            if self.units == 1
            else values / values.sum(1, keepdim=True).clamp(min=1e-30)
        )


class Objective(Reader):
    def __init__(self, head: Head, graph: Graph, codec: TargetCodec, device: torch.device) -> None:
        super().__init__(head, graph)
        self.weights = _weights(head, codec, self.units, device)

    def answers(self, target: Tensor) -> Tensor:
        """The target in the rows of `flat`: a class each, or the values that the scores are compared with."""
        if not self.has_classes:
            return target if target.dim() == 2 else target.reshape(len(target), -1)
        if target.is_floating_point():  # blended
            return target.movedim(1, -1).flatten(0, -2)
        return target if target.dim() == 1 else target.flatten()

    def total(self, scores: Tensor, target: Tensor) -> Tensor:
        """Both are flat."""
        loss = self.loss
        if isinstance(loss, OverClasses):  # log_softmax changes nothing the second time, so nll is this too
            smoothing = loss.label_smoothing if isinstance(loss, CrossEntropy) else 0.0
            return F.cross_entropy(scores, target, self.weights, reduction="sum", label_smoothing=smoothing)
        if self.has_classes:
            if not target.is_floating_point():  # `one_hot` looks at the values, which no fixed graph can
                target = (target[:, None] == torch.arange(max(2, self.units), device=target.device)).float()
            target = target[:, -self.units :]
        if isinstance(loss, BinaryCrossEntropy):
            return F.binary_cross_entropy_with_logits(
                scores, target, reduction="sum", pos_weight=self.weights
            )
        if isinstance(loss, KlDiv):
            return F.kl_div(scores.log_softmax(1), target, reduction="sum")
        assert isinstance(loss, Distance)
        outputs = self.linked(scores) if self.head.bypass else scores
        return getattr(F, f"{loss.kind}_loss")(outputs, target, reduction="sum", **loss.arguments())

    def weight(self, target: Tensor) -> float | Tensor:
        """What the total over these flat targets is divided by."""
        if not isinstance(self.loss, OverClasses | KlDiv):
            return len(target) * (self.units if self.has_classes else target.shape[1])
        if self.weights is None:
            return len(target)
        return (
            target @ self.weights if target.is_floating_point() else self.weights.index_select(0, target)
        ).sum()


def _weights(head: Head, codec: TargetCodec, units: int, device: torch.device) -> Tensor | None:
    given = getattr(head.loss, "weight" if isinstance(head.loss, OverClasses) else "pos_weight", None)
    if given != "balanced":
        return None if given is None else torch.tensor(given, dtype=torch.float32, device=device)
    if isinstance(codec, Classes):
        shares = torch.tensor(codec.counts, dtype=torch.float64) / sum(codec.counts)
    else:
        assert isinstance(codec, Amounts)
        shares = torch.tensor(codec.shares, dtype=torch.float64)
    shares = shares[1:] if isinstance(codec, Classes) and units == 1 else shares
    weights = 1 / (len(shares) * shares) if isinstance(head.loss, OverClasses) else (1 - shares) / shares
    return weights.nan_to_num(posinf=1).float().to(device)
