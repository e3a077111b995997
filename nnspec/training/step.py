"""One update: forward, backward, and the optimiser."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from nnspec.catalog.sections import Train
from nnspec.data.batches import Batch
from nnspec.training.objectives import Objective
from nnspec.training.optimizers import Group
from nnspec.training.world import World

_PRECISIONS = {"bf16": torch.bfloat16, "fp16": torch.float16}


def autocast(precision: str, device: torch.device) -> AbstractContextManager[Any]:
    return (
        nullcontext()
        if precision == "fp32"
        else torch.autocast(device.type, _PRECISIONS[precision], cache_enabled=False)
    )


class LossScale:
    """Keeps fp16 gradients from rounding to zero, by the rule of `torch.amp.GradScaler`."""

    def __init__(self) -> None:
        self.state = torch.tensor([2.0**16, 0.0])  # the factor, and the steps since it changed

    def unscaled(self, gradients: list[Tensor]) -> list[Tensor] | None:
        """None if they overflowed, and the update is to be skipped."""
        factor, quiet = self.state.tolist()
        gradients = list(torch._foreach_div(gradients, factor))
        is_finite = bool(torch.stack(torch._foreach_norm(gradients, torch.inf)).isfinite().all())
        after = (
            (factor / 2, 0)
            if not is_finite
            else (factor * 2, 0)
            if quiet + 1 == 2000
            else (factor, quiet + 1)
        )
        self.state.copy_(torch.tensor(after))
        return gradients if is_finite else None


class Average:
    """An exponential moving average of the weights and statistics. It starts at the first update's."""

    def __init__(self, model: nn.Module, decay: float) -> None:
        self.decay = decay
        self.live = [
            each.detach() for each in (*model.parameters(), *model.buffers()) if each.is_floating_point()
        ]
        self.values = [each.clone() for each in self.live]

    def update(self, is_first: bool) -> None:
        torch._foreach_lerp_(self.values, self.live, 1.0 if is_first else 1 - self.decay)

    def swap(self) -> None:
        for live, value in zip(self.live, self.values, strict=True):
            kept = live.clone()
            live.copy_(value)
            value.copy_(kept)


class Step:
    def __init__(
        self,
        forward: Callable[..., tuple[Tensor, ...]],
        parameters: list[Tensor],
        objectives: Sequence[Objective],
        mix: Sequence[float],
        groups: list[Group],
        train: Train,
        world: World,
    ) -> None:
        self.forward, self.parameters, self.objectives, self.mix = forward, parameters, objectives, mix
        self.groups, self.train, self.world = groups, train, world
        self.device = parameters[0].device
        self.strides = [each.stride() for each in parameters]
        self.scale = LossScale() if train.precision == "fp16" else None
        self.seeds: dict[float, Tensor] = {}

    def __call__(
        self, batches: Sequence[Batch], weights: Sequence[float | Tensor], rates: Sequence[float]
    ) -> list[list[Tensor]]:
        """Returns each batch's flat scores. `weights` are those of the whole update, over all processes."""
        factor = float(self.scale.state[0]) if self.scale else 1.0
        seeds = [self._seed(factor * share, weight) for share, weight in zip(self.mix, weights, strict=True)]
        gradients, scores = None, []
        for batch in batches:
            with autocast(self.train.precision, self.device):
                outputs = self.forward(*batch.inputs)
            flat = [
                objective.flat(output) for objective, output in zip(self.objectives, outputs, strict=True)
            ]
            totals = [
                each.total(output, each.answers(target))
                for each, output, target in zip(self.objectives, flat, batch.targets, strict=True)
            ]
            # Dividing the seed of the backward pass makes each total a mean, with nothing added to the graph.
            live = [index for index, total in enumerate(totals) if total.requires_grad]
            own = torch.autograd.grad(
                [totals[i] for i in live], self.parameters, [seeds[i] for i in live], materialize_grads=True
            )
            gradients = list(own if gradients is None else torch._foreach_add(gradients, own))
            scores.append([each.detach() for each in flat])
        with torch.no_grad():
            self._update(gradients or [torch.zeros_like(each) for each in self.parameters], rates)
        return scores

    def _seed(self, share: float, weight: float | Tensor) -> Tensor:
        if isinstance(weight, Tensor):
            return torch.where(weight > 0, share / weight, 0)
        if (value := share / weight) not in self.seeds:
            self.seeds[value] = torch.tensor(value, device=self.device)
        return self.seeds[value]

    def _update(self, gradients: list[Tensor], rates: Sequence[float]) -> None:
        if self.world.size > 1:
            gradients = self.world.summed(gradients)
        if self.scale:
            if (unscaled := self.scale.unscaled(gradients)) is None:
                return
            gradients = unscaled
        if penalty := self.train.regularize:
            gradients = [
                gradient + penalty.l1 * weight.sign() + 2 * penalty.l2 * weight
                if weight.dim() > 1
                else gradient
                for gradient, weight in zip(gradients, self.parameters, strict=True)
            ]
        if most := self.train.clip_grad_norm:
            norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
            gradients = list(torch._foreach_mul(gradients, (most / (norm + 1e-6)).clamp(max=1)))
        for place, (gradient, strides) in enumerate(zip(gradients, self.strides, strict=True)):
            if gradient.stride() != strides:  # fused kernels pair elements by their place in memory
                gradients[place] = torch.empty_like(self.parameters[place]).copy_(gradient)
        for group, rate in zip(self.groups, rates, strict=True):
            group.update([gradients[place] for place in group.places], rate)
