"""Metrics from running sums, so that they depend on neither the batch size nor the number of processes."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from nnspec.catalog import metrics
from nnspec.training.objectives import Objective

Figures = dict[str, float]
_LISTED = ("scores", "truths")  # AUROC needs the whole split; everything else is a sum


class Meter:
    def __init__(
        self,
        objectives: Sequence[Objective],
        mix: Sequence[float],
        units: Sequence[tuple[Tensor, Tensor] | None],
    ) -> None:
        self.objectives, self.mix, self.units = objectives, mix, units
        self.sums: dict[str, Tensor] = {}
        self.lists: dict[str, list[Tensor]] = {}

    def fresh(self) -> Meter:
        return Meter(self.objectives, self.mix, self.units)

    def add(
        self, rows: int, scores: Sequence[Tensor], targets: Sequence[Tensor], totals: Sequence[Tensor]
    ) -> None:
        """Scores and targets are flat. `totals` are summed losses, of the whole or of its batches."""
        self.merge({"rows": torch.tensor(rows)})
        for index, (objective, *own) in enumerate(zip(self.objectives, scores, targets, totals, strict=True)):
            self.merge({f"{index}.{name}": value for name, value in _statistics(objective, *own).items()})

    def merge(self, state: Mapping[str, Tensor]) -> None:
        for name, value in state.items():
            if name.endswith(_LISTED):
                self.lists.setdefault(name, []).append(value.cpu())
            else:
                self.sums[name] = value.cpu().double() + self.sums.get(name, 0)

    def state(self) -> dict[str, Tensor]:
        return self.sums | {name: torch.cat(values) for name, values in self.lists.items()}

    def losses(self) -> list[float]:
        sums = self.sums
        return [
            float(sums[f"{index}.total"]) / (float(sums[f"{index}.weight"]) or 1) if sums else 0
            for index in range(len(self.mix))
        ]

    def loss(self) -> float:
        return sum(factor * loss for factor, loss in zip(self.mix, self.losses(), strict=True))

    def figures(self) -> Figures:
        state = self.state()
        found: Figures = {"rows": int(state["rows"]), "loss": self.loss()}
        for index, (objective, loss) in enumerate(zip(self.objectives, self.losses(), strict=True)):
            own = {
                name.partition(".")[2]: value for name, value in state.items() if name.startswith(f"{index}.")
            }
            head = objective.head
            prefix = f"{head.name}." if len(self.objectives) > 1 else ""
            found |= {f"{prefix}loss": loss} if prefix else {}
            found |= {
                prefix + metric.figure: float(_figure(metric, own, objective, self.units[index]))
                for metric in head.metrics
            }
        return found


def _statistics(objective: Objective, scores: Tensor, target: Tensor, totals: Tensor) -> dict[str, Tensor]:
    wanted = objective.head.metrics
    found = {
        "total": totals.cpu().double().sum(),
        "weight": torch.as_tensor(objective.weight(target)),
        "count": torch.tensor(len(scores)),
    }
    if objective.head.task in ("regression", "reconstruction"):
        truth = target.cpu().double()
        errors = objective.predictions(scores).cpu().double() - truth
        return found | {
            "absolute": errors.abs().sum(0),
            "square": errors.square().sum(0),
            "sum": truth.sum(0),
            "sum_square": truth.square().sum(0),
        }
    if objective.has_classes:
        truth = target.argmax(1) if target.is_floating_point() else target
        guess = scores.argmax(1) if objective.units > 1 else objective.predictions(scores).argmax(1)
        right = guess == truth
    else:
        truth, guess = target > 0.5, objective.predictions(scores) > 0.5
        right = (guess == truth).all(1)
    found["right"] = right.sum()
    if any(isinstance(metric, metrics.Averaged) for metric in wanted):
        found["counts"] = torch.stack(
            [torch.bincount(each, minlength=max(2, objective.units)) for each in (truth, guess, truth[right])]
            if objective.has_classes
            else [each.sum(0) for each in (truth, guess, truth & guess)]
        )
    for metric in wanted:
        if isinstance(metric, metrics.Auroc):
            # Logits keep the order of scores whose probabilities would round to 1.
            ranks = scores if objective.head.link == "sigmoid" else scores - scores.logsumexp(1, keepdim=True)
            is_pair = objective.has_classes and objective.units == 2
            found |= {"scores": scores[:, 1:] - scores[:, :1] if is_pair else ranks, "truths": truth}
        elif isinstance(metric, metrics.TopK):
            ranked = objective.predictions(scores) if objective.units == 1 else scores
            found[metric.figure] = (
                ranked.topk(min(metric.k, ranked.shape[1])).indices == truth[:, None]
            ).sum()
        elif isinstance(metric, metrics.Perplexity):
            logits = scores if objective.head.link == "softmax" else objective.predictions(scores).log()
            found["surprise"] = F.cross_entropy(logits, truth, reduction="sum")
    return found


def _figure(
    metric: metrics.Metric, sums: dict[str, Tensor], objective: Objective, units: tuple[Tensor, Tensor] | None
) -> Tensor | float:
    count, scale = sums["count"], 1 if units is None else units[1]
    match metric:
        case metrics.Accuracy():
            return sums["right"] / count
        case metrics.TopK():
            return sums[metric.figure] / count
        case metrics.Perplexity():
            return (sums["surprise"] / count).exp()
        case metrics.Averaged():
            return _averaged(metric, sums["counts"], objective.has_classes)
        case metrics.Auroc():
            return _auroc(sums["scores"], sums["truths"])
        case metrics.Rmse():
            return (sums["square"] * scale**2 / count).mean().sqrt()
        case metrics.Mae():
            return (sums["absolute"] * scale / count).mean()
    spread = sums["sum_square"] - sums["sum"].square() / count
    is_constant = spread <= 1e-14 * sums["sum_square"]  # scikit-learn's convention follows
    return torch.where(is_constant, (sums["square"] == 0).double(), 1 - sums["square"] / spread).mean()


def _averaged(metric: metrics.Averaged, counts: Tensor, has_classes: bool) -> Tensor:
    if metric.average == "micro":
        counts = counts.sum(1, keepdim=True)
    elif has_classes:
        is_binary = metric.average is None and counts.shape[1] == 2
        counts = counts[:, 1:] if is_binary else counts[:, counts.sum(0) > 0]
    true, guessed, right = counts
    whole = {"precision": guessed, "recall": true, "f1": (true + guessed) / 2}[metric.kind]
    values = (right / whole).nan_to_num()
    return (values * true).sum() / true.sum().clamp(min=1) if metric.average == "weighted" else values.mean()


def _auroc(scores: Tensor, truths: Tensor) -> float:
    """The mean over the classes or labels that have rows of both kinds."""
    from sklearn.metrics import roc_auc_score

    if truths.dim() == 1:
        truths = F.one_hot(truths, max(2, scores.shape[1]))[:, -scores.shape[1] :].bool()
    columns = [
        index for index in range(scores.shape[1]) if truths[:, index].any() and not truths[:, index].all()
    ]
    if not columns or not scores.isfinite().all():
        return math.nan
    return float(
        sum(roc_auc_score(truths[:, index].numpy(), scores[:, index].numpy()) for index in columns)
        / len(columns)
    )
