"""One update: forward, backward, and the optimiser."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import _engine_run_backward

from nnspec.catalog.sections import Train
from nnspec.data.batches import Batch
from nnspec.training.objectives import Objective
from nnspec.training.optimizers import Group
from nnspec.training.world import World

Heads = list[Tensor]  # one for each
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
        self.live = [each for each in (*model.parameters(), *model.buffers()) if each.is_floating_point()]
        self.values = [each.detach().clone() for each in self.live]

    def rate(self, step: int) -> float:
        return 1 - self.decay if step else 1.0

    @torch.no_grad()
    def update(self, rate: Any) -> None:
        torch._foreach_lerp_(self.values, self.live, [rate] * len(self.live))

    @torch.no_grad()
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
        self.forward, self.objectives, self.mix = forward, objectives, mix
        self.parameters = tuple(parameters)
        self.groups, self.train, self.world = groups, train, world
        self.device = parameters[0].device
        self.precision = partial(autocast, train.precision, self.device)
        self.strides = [each.stride() for each in parameters]
        self.scale = LossScale() if train.precision == "fp16" else None
        self.seeds: dict[float, Tensor] = {}

    def __call__(self, batches: Sequence[Batch], rates: Sequence[Any]) -> tuple[list[Heads], list[Heads]]:
        """Returns the flat scores and the summed losses of this process's share of each batch.

        The rates are floats, or tensors while the step is traced.
        """
        objectives = self.objectives
        factor = float(self.scale.state[0]) if self.scale else 1.0
        # Dividing the seed of the backward pass makes each total a mean, with nothing added to the graph.
        seeds = [
            self._seed(
                factor * share, sum(each.weight(each.answers(batch.targets[head])) for batch in batches)
            )
            for head, (each, share) in enumerate(zip(objectives, self.mix, strict=True))
        ]
        gradients, scores, losses = None, [], []
        for batch in batches:
            if self.world.size > 1:
                batch = batch.cut(*self.world.share(0, len(batch.targets[0])))
                if not len(batch.targets[0]):
                    continue
            with self.precision():
                outputs = self.forward(*batch.inputs)
            flat = [each.flat(output) for each, output in zip(objectives, outputs, strict=True)]
            totals = [
                each.total(output, each.answers(target))
                for each, output, target in zip(objectives, flat, batch.targets, strict=True)
            ]
            own = self._gradients(totals, seeds)
            gradients = own if gradients is None else list(torch._foreach_add(gradients, own))
            scores.append([each.detach() for each in flat])
            losses.append([each.detach() for each in totals])
        with torch.no_grad():
            self._update(gradients or [torch.zeros_like(each) for each in self.parameters], rates)
        return scores, losses

    def _gradients(self, totals: Heads, seeds: Heads) -> list[Tensor]:
        """`torch.autograd.grad` would check each seed's shape with sympy, which takes longer than a small step."""
        live = [(total, seed) for total, seed in zip(totals, seeds, strict=True) if total.requires_grad]
        outputs, given = zip(*live, strict=True)
        found = _engine_run_backward(outputs, given, False, False, self.parameters, True, False)
        return [
            torch.zeros_like(value) if gradient is None else gradient
            for gradient, value in zip(found, self.parameters, strict=True)
        ]

    def _seed(self, share: float, weight: float | Tensor) -> Tensor:
        if isinstance(weight, Tensor):
            return torch.where(weight > 0, share / weight, 0)
        if (value := share / weight) not in self.seeds:
            self.seeds[value] = torch.tensor(value, device=self.device)
        return self.seeds[value]

    def _update(self, gradients: list[Tensor], rates: Sequence[Any]) -> None:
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
