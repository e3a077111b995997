"""Carrying out the catalogue's `Op`s: to construct a module, to write an fx graph, or to measure a layer."""

from collections.abc import Callable
from contextlib import nullcontext
from pkgutil import resolve_name
from typing import Any

import torch
from torch import nn

from nnspec.catalog.layers.base import Inputs, Layer, Parameters
from nnspec.catalog.layers.pretrained import Pretrained
from nnspec.catalog.sizes import Shape
from nnspec.catalog.tensor import OWN, Op, Tensor
from nnspec.diagnostics import Refusal
from nnspec.model.backbones import fetching

Apply = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]  # (OWN or a function, args, kwargs)


def carry_out(op: Any, values: dict[Any, Any], apply: Apply) -> Any:
    """`values` holds each tensor under its name. It also keeps each `Op`'s result, so a mask is made once."""
    if isinstance(op, Tensor):
        return values[op.name]
    if isinstance(op, list):
        return [carry_out(each, values, apply) for each in op]
    if not isinstance(op, Op):
        return op
    if op not in values:
        args = tuple(carry_out(each, values, apply) for each in op.args)
        kwargs = {key: carry_out(each, values, apply) for key, each in op.kwargs.items()}
        values[op] = apply(OWN if op.target == OWN else target_of(op), args, kwargs)
    return values[op]


def target_of(op: Op) -> Any:
    # Names come from the catalogue alone, never from a spec.
    return resolve_name(":".join(op.target.rsplit(".", 1))) if isinstance(op.target, str) else op.target


def module_of(layer: Layer, inputs: Inputs, download: bool) -> Op | None:
    if isinstance(layer, Pretrained) and not download:
        layer = layer.model_copy(update={"weights": False})
    return layer.module(inputs)


def construct(layer: Layer, inputs: Inputs, download: bool) -> nn.Module | None:
    op = module_of(layer, inputs, download)
    with fetching(layer.model) if isinstance(layer, Pretrained) else nullcontext():
        return target_of(op)(*op.args, **op.kwargs) if op else None


def example(x: Tensor, rows: int, device: str) -> torch.Tensor:
    return torch.ones(rows, *x.shape, dtype=torch.float32 if x.tokens is None else torch.int64, device=device)


def measure(layer: Layer, inputs: Inputs) -> tuple[Shape, Parameters]:
    """A plugin's or a backbone's output and parameters, from a throwaway copy."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        try:
            return _run(layer, inputs, "meta")
        except NotImplementedError, RuntimeError:  # it looks at values, which the meta device lacks
            pass
        except Refusal:
            raise
        except Exception as error:  # whatever a user's code raises
            raise _failure(layer, inputs, error) from error
        try:
            return _run(layer, inputs, "cpu")
        except Exception as error:
            raise _failure(layer, inputs, error) from error


def _failure(layer: Layer, inputs: Inputs, error: Exception) -> Refusal:
    message = (
        f"fails on {', '.join(map(str, inputs))}: {type(error).__name__}: {str(error).partition(chr(10))[0]}"
    )
    if isinstance(layer, Pretrained):
        return Refusal("shape-mismatch", message, help="give it images of the size that it was made for")
    return Refusal(
        "invalid-plugin", message, help="check its arguments, and that `forward` returns one tensor"
    )


def _run(layer: Layer, inputs: Inputs, device: str) -> tuple[Shape, Parameters]:
    rows = 3
    with torch.device(device):
        module = construct(layer, inputs, download=False)
        assert module is not None
        if any(map(nn.parameter.is_lazy, module.parameters())):
            raise Refusal(
                "invalid-plugin",
                "has a lazy module",
                help="give its constructor `in_features` or `in_channels`, which are inferred",
            )
        values: dict[Any, Any] = {x.name: example(x, rows, device) for x in inputs}
        values |= {
            x.mask: torch.ones(rows, x.shape[x.time.axis], dtype=torch.bool)
            for x in inputs
            if x.time and x.mask
        }
        output = carry_out(layer.call(inputs), values, lambda _, args, kwargs: module.eval()(*args, **kwargs))
    if not isinstance(output, torch.Tensor) or output.shape[:1] != (rows,):
        raise TypeError("`forward` must return one tensor, with the batch axis first")
    return tuple(output.shape[1:]), {name: tuple(each.shape) for name, each in module.named_parameters()}
