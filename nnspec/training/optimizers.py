"""Turning gradients into updates, for each group of parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nnspec.catalog.optimizers import Adam, Adamw, Muon, Optimizer, Sgd
from nnspec.catalog.patterns import matches

_TRACING = torch._C._TorchDispatchModeKey.PROXY
FUSED = (Sgd, Adam)  # and AdamW; these can be compiled into the step


class Group:
    """Parameters that share their settings."""

    def __init__(self, settings: Optimizer, parameters: list[Tensor], places: list[int]) -> None:
        self.settings, self.parameters = settings, parameters
        self.places = places  # of its parameters among all that train

    def update(self, gradients: list[Tensor], lr: float) -> None:
        raise NotImplementedError

    def state(self) -> dict[str, Tensor]:
        raise NotImplementedError

    def load(self, state: Mapping[str, Tensor]) -> None:
        for name, value in self.state().items():
            value.copy_(state[name])


class _Fused(Group):
    """SGD and Adam, straight on torch's fused kernels.

    Constructing a `torch.optim` class imports dynamo, which takes longer than a small run.
    """

    def __init__(self, settings: Optimizer, parameters: list[Tensor], places: list[int]) -> None:
        super().__init__(settings, parameters, places)
        kinds = 2 + settings.amsgrad if isinstance(settings, Adam) else bool(getattr(settings, "momentum", 0))
        self.slots = [
            [torch.zeros_like(each) for each in parameters] if kind < kinds else [] for kind in range(3)
        ]
        self.steps = torch.zeros((), device=parameters[0].device)
        self.is_damped = self.is_first = bool(getattr(settings, "dampening", 0))  # its first step differs

    def update(self, gradients: list[Tensor], lr: float | Tensor) -> None:
        settings = self.settings
        if isinstance(lr, Tensor) and (self.is_damped or torch._C._get_dispatch_mode(_TRACING)):
            self._spelled_out(gradients, lr)
            return
        if isinstance(settings, Sgd):
            self.is_first = self.is_first and not self.steps
            torch._fused_sgd_(
                self.parameters,
                gradients,
                self.slots[0],
                weight_decay=settings.weight_decay,
                momentum=settings.momentum,
                lr=lr,
                dampening=settings.dampening,
                nesterov=settings.nesterov,
                maximize=False,
                is_first_step=self.is_first,
            )
            if self.is_first:
                self.steps.fill_(1)
            return
        assert isinstance(settings, Adam)
        kernel: Any = torch._fused_adamw_ if isinstance(settings, Adamw) else torch._fused_adam_
        kernel(
            self.parameters,
            gradients,
            *self.slots,
            [self.steps.add_(1)] * len(gradients),
            lr=lr,
            beta1=settings.betas[0],
            beta2=settings.betas[1],
            weight_decay=settings.weight_decay,
            eps=settings.eps,
            amsgrad=settings.amsgrad,
            maximize=False,
        )

    def _spelled_out(self, gradients: list[Tensor], lr: Tensor) -> None:
        """The same update for the compiler, which cannot see into the fused kernels."""
        settings = self.settings
        assert isinstance(settings, Sgd | Adam)
        self.steps.add_(1)
        if isinstance(settings, Adam):  # stacked, so that they are computed once and not for each element
            first, second = (1 - beta ** self.steps.double() for beta in settings.betas)
            corrections = torch.stack([1 / first, second.rsqrt()]).float()
        for place, (weight, gradient) in enumerate(zip(self.parameters, gradients, strict=True)):
            slots = [kind[place] for kind in self.slots if kind]
            if isinstance(settings, Adamw):
                weight.mul_(1 - lr * settings.weight_decay)
            elif settings.weight_decay:
                gradient = gradient + settings.weight_decay * weight
            if isinstance(settings, Adam):
                mean = slots[0].lerp_(gradient, 1 - settings.betas[0])
                square = slots[1].lerp_(gradient.square(), 1 - settings.betas[1])
                if settings.amsgrad:
                    square = slots[2].copy_(torch.maximum(slots[2], square))
                gradient = mean * corrections[0] / (square.sqrt() * corrections[1] + settings.eps)
            elif settings.momentum:
                share = torch.where(self.steps == 1, 1, 1 - settings.dampening)
                velocity = slots[0].mul_(settings.momentum).add_(share * gradient)
                gradient = gradient + settings.momentum * velocity if settings.nesterov else velocity
            weight.sub_(lr * gradient)

    def state(self) -> dict[str, Tensor]:
        slots = {
            f"{index}.{kind}": value
            for kind, values in enumerate(self.slots)
            for index, value in enumerate(values)
        }
        return slots | {"steps": self.steps}


class _Standard(Group):
    def __init__(self, settings: Optimizer, parameters: list[Tensor], places: list[int]) -> None:
        super().__init__(settings, parameters, places)
        self.optimizer = getattr(torch.optim, settings.target)(parameters, **settings.arguments())

    def update(self, gradients: list[Tensor], lr: float) -> None:
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient
        self.optimizer.param_groups[0]["lr"] = lr
        self.optimizer.step()
        self.optimizer.zero_grad()

    def state(self) -> dict[str, Tensor]:
        states = self.optimizer.state_dict()["state"]
        return {f"{index}.{name}": value for index, state in states.items() for name, value in state.items()}

    def load(self, state: Mapping[str, Tensor]) -> None:
        states: dict[int, dict[str, Tensor]] = {}
        for key, value in state.items():
            index, name = key.split(".")
            parameter = self.parameters[int(index)]
            is_alike = value.shape == parameter.shape  # the layout decides the order of sums
            states.setdefault(int(index), {})[name] = (
                torch.empty_like(parameter).copy_(value) if is_alike else value.clone()
            )
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": states})


def make_groups(
    model: nn.Module, parameters: Mapping[str, Tensor], default: Optimizer, patterns: Mapping[str, Optimizer]
) -> list[Group]:
    tables = {
        id(module.weight) for module in model.modules() if isinstance(module, nn.Embedding | nn.EmbeddingBag)
    }
    tables |= {
        id(module.weight)
        for module in model.modules()
        if type(module).__name__ in ("PositionalEmbedding", "ClassToken")
    }
    members: dict[tuple[str | None, bool], list[int]] = {}
    for place, (name, parameter) in enumerate(parameters.items()):
        pattern = next((each for each in reversed(list(patterns)) if matches(name, each)), None)
        is_aside = isinstance(default, Muon) and (parameter.dim() != 2 or id(parameter) in tables)
        members.setdefault((pattern, is_aside), []).append(place)
    tensors: Sequence[Tensor] = list(parameters.values())
    groups: list[Group] = []
    for (pattern, is_aside), places in sorted(members.items(), key=lambda member: member[0][0] is not None):
        settings = default if pattern is None else patterns[pattern]
        if is_aside and isinstance(settings, Muon):
            settings = Adamw(lr=settings.lr, weight_decay=settings.weight_decay)
        kind = _Fused if isinstance(settings, FUSED) else _Standard
        groups.append(kind(settings, [tensors[place] for place in places], places))
    return groups
