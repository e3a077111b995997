"""Faster ways to compute torch's functions on a CPU. They change rounding and random draws, and nothing else."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from nnspec.model.fusible import BatchNorm, HalvingMaxPool
from nnspec.model.tiles import Tiled
from nnspec.model.winograd import Winograd

LEAST_PRODUCT = 2**22  # mult-adds; below this, setting up oneDNN costs more than it saves
LEAST_DROPPED = 2**16  # values
_LEAST_CHANNELS = 32  # with fewer, Winograd's transforms cost more than they save
_MOST_KEYS = 128  # with more, the scores outweigh the other activations
TRACED = ("attention", "fusible", "winograd")  # these are faster only once compiled


@cache
def prefers_onednn() -> bool:
    """torch multiplies matrices with MKL, which uses AVX-512 on Intel's processors alone."""
    return (
        torch.backends.mkldnn.is_available()
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and "AMD" in torch.cpu.get_capabilities()["cpu_name"]
    )


def _product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias`."""
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        x = x.contiguous()
        context.save_for_backward(x, weight)
        return _product(x, weight, bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = context.saved_tensors
        for_input, for_weight, for_bias = context.needs_input_grad
        x, flat = x.flatten(0, -2), gradient.contiguous().flatten(0, -2)
        of_weight = None
        if for_weight:  # oneDNN copies its first operand to transpose it, so that is the narrower
            of_weight = (
                _product(flat.t(), x.t()) if flat.shape[1] <= x.shape[1] else _product(x.t(), flat.t()).t()
            )
        return (
            _product(flat, weight.t()).view(*gradient.shape[:-1], -1) if for_input else None,
            of_weight,
            flat.sum(0) if for_bias else None,
        )


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor | None:
    suits = x.numel() * len(weight) >= LEAST_PRODUCT and x.dim() > 1 and weight.is_contiguous()
    if not suits or x.dtype != torch.float32:
        return None
    return _Linear.apply(x, weight, bias) if torch.is_grad_enabled() else _product(x, weight, bias)


class _BiasGradient(torch.autograd.Function):
    """For an output that already has the bias in it. oneDNN sums this gradient several times slower."""

    @staticmethod
    def forward(context: Any, output: Tensor, bias: Tensor) -> Tensor:
        context.mark_dirty(output)
        return output

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, gradient.sum((2, 3)).sum(0)


def _conv2d(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor | None:
    if bias is None or x.dim() != 4:
        return None
    return _BiasGradient.apply(F.conv2d(x, weight, bias.detach(), *settings), bias)


def _is_3x3(x: Tensor, weight: Tensor, settings: tuple[Any, ...]) -> bool:
    usual = ((1, 1), (1, 1), (1, 1), 1), ((1, 1), "same", (1, 1), 1)
    return x.dim() == 4 and weight.shape[2:] == (3, 3) and settings in usual


def _biased(output: Tensor, bias: Tensor | None) -> Tensor:
    return output if bias is None else _BiasGradient.apply(output + bias.detach()[:, None, None], bias)


def _winograd(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor | None:
    suits = (
        _is_3x3(x, weight, settings)
        and min(weight.shape[:2]) >= _LEAST_CHANNELS
        and x.shape[2] % 4 == 0
        and x.shape[2] > 4
    )
    if not suits:
        return _conv2d(x, weight, bias, *settings)
    return _biased(Winograd.apply(x, weight, prefers_onednn()), bias)


def _tiled(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> Tensor | None:
    """The tiles must be wide, nearly full, and many enough to repay transforming the weights."""
    channels, pixels = weight.shape[:2], math.prod(x.shape[2:])
    suits = (
        _is_3x3(x, weight, settings)
        and math.prod(channels) >= _LEAST_CHANNELS * sum(channels)
        and math.prod(size + -size % 4 for size in x.shape[2:]) <= pixels * 4 / 3
        and len(x) * pixels >= max(1024, 4 * max(channels))
        and x.is_contiguous(memory_format=torch.channels_last)
    )
    return _biased(Tiled.apply(x, weight), bias) if suits else _conv2d(x, weight, bias, *settings)


def _dropout(x: Tensor, p: float, training: bool, inplace: bool) -> Tensor | None:
    """torch draws a number for each value. Here one draw serves four, so `p` is rounded to 16 bits."""
    dropped = round(p * 2**16)
    if not training or inplace or x.numel() < LEAST_DROPPED or not 2**8 < dropped < 2**16 - 2**8:
        return None
    bits = torch.empty(math.ceil(x.numel() / 4), dtype=torch.int64).random_(-(2**63), None)
    mask = torch.empty_like(x)
    torch.ge(bits.view(torch.int16).as_strided(mask.shape, mask.stride()), dropped - 2**15, out=mask)
    return x * mask.mul_(2**16 / (2**16 - dropped))


def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    is_traced: bool,
    **more: Any,
) -> Tensor | None:
    """Two batched products. Once compiled, they beat the fused kernel's many small ones on a short sequence.

    The fused kernel has no dropout, so there torch takes this way too, with its slower draws.
    """
    suits = not dropout_p and key.shape[-2] <= _MOST_KEYS if is_traced else dropout_p > 0
    if not suits or more or (attn_mask is not None and attn_mask.dtype != torch.bool):
        return None
    scores = query * query.shape[-1] ** -0.5 @ key.mT
    allowed = torch.ones(scores.shape[-2:], dtype=torch.bool).tril() if is_causal else attn_mask
    if allowed is None:
        shares = scores.softmax(-1)
    else:
        shares = scores.where(allowed, torch.finfo(scores.dtype).min).softmax(-1).where(allowed, 0)
    thinned = _dropout(shares, dropout_p, True, False)
    return (F.dropout(shares, dropout_p) if thinned is None else thinned) @ value


def _batch_norm(
    x: Tensor, running_mean: Tensor | None, running_var: Tensor | None, **settings: Any
) -> Tensor | None:
    weight, bias, momentum = settings["weight"], settings["bias"], settings["momentum"]
    if x.dim() != 4 or not settings["training"] or weight is None or bias is None:
        return None
    output, mean, variance = BatchNorm.apply(x, weight, bias, settings["eps"])
    if running_mean is not None and running_var is not None:
        count = x.numel() // x.shape[1]
        running_mean.lerp_(mean, momentum)
        running_var.lerp_(variance * (count / (count - 1)), momentum)
    return output


def _max_pool2d(x: Tensor, kernel_size: Any, **settings: Any) -> Tensor | None:
    suits = (
        x.dim() == 4
        and x.shape[2] % 2 == x.shape[3] % 2 == 0
        and all(each in (2, (2, 2)) for each in (kernel_size, settings["stride"] or 2))
        and (settings["padding"], settings["dilation"], settings["return_indices"]) == (0, 1, False)
    )
    return HalvingMaxPool.apply(x) if suits else None


# Each takes the arguments of torch's function, and returns None for a call that it does not suit.
Kernel = Callable[..., Tensor | None]
_KERNELS: dict[str, dict[Any, Kernel]] = {
    "onednn_products": {F.linear: _linear},
    "bias_gradients": {F.conv2d: _conv2d},
    "tiles": {F.conv2d: _tiled},
    "dropout": {F.dropout: _dropout, F.scaled_dot_product_attention: partial(_attention, is_traced=False)},
    "attention": {F.scaled_dot_product_attention: partial(_attention, is_traced=True)},
    "fusible": {F.batch_norm: _batch_norm, F.max_pool2d: _max_pool2d},
    "winograd": {F.conv2d: _winograd},
}


class _StandIns(TorchFunctionMode):
    def __init__(self, kernels: dict[Any, Kernel]) -> None:
        super().__init__()
        self.kernels = kernels

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kernel, kwargs = self.kernels.get(func), kwargs or {}
        # torch's modules pass these two their arguments by position; a user's code may not.
        is_usual = kernel and not (func in (F.linear, F.conv2d) and (kwargs or len(args) < 3))
        result = kernel(*args, **kwargs) if kernel and is_usual else None
        return func(*args, **kwargs) if result is None else result


def with_kernels(view: nn.Module, names: Sequence[str]) -> Callable[..., tuple[Tensor, ...]]:
    """The view's `forward`, with the named kernels standing in for torch's, however deep in the model."""
    if not names:
        return view.forward
    stand_ins = _StandIns({function: each for name in names for function, each in _KERNELS[name].items()})

    def forward(*inputs: Tensor) -> tuple[Tensor, ...]:
        with stand_ins:
            return view.forward(*inputs)

    return forward
