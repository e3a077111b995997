"""torch's functions and methods, as rows."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from nnspec.catalog.layers import Layer
from nnspec.catalog.layers.activations import Activation, AlongAxis
from nnspec.catalog.layers.dropout import Dropping
from nnspec.catalog.layers.norms import Norm
from nnspec.catalog.layers.spatial import Spatial
from nnspec.interop.rows import Inexpressible, Row, Rows
from nnspec.interop.tracing import Call, Traced, leaves
from nnspec.model.modules import PositionalEmbedding

_UNCHANGED = ("contiguous", "clone", "float", "long", "to", "type_as", "cpu", "expand_as", "expand", "pos")
_RESHAPING = ("view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "view_as", "reshape_as")
_OTHER_NAMES = {
    "interpolate": "upsample",
    "logsigmoid": "log_sigmoid",
    "stochastic_depth": "drop_path",
    "truediv": "div",
}
_OTHER_NAMES |= dict.fromkeys(("cat", "concatenate"), "concat") | {"swapaxes": "transpose", "multiply": "mul"}
_ON_STEPS = (
    "rnn",
    "gru",
    "lstm",
    "multihead_attention",
    "transformer_encoder_layer",
    "transformer_decoder_layer",
)
_ON_CHANNELS = ("upsample", "pixel_shuffle", "pixel_unshuffle", "feature_alpha_dropout")


def oriented(
    rows: Rows,
    call: Call,
    kind: str,
    sources: list[Row],
    weights: dict[str, torch.Tensor],
    arguments: dict[str, Any],
) -> Row:
    """A layer that works on the axes that torch's would. What the input's layout implies is left unsaid."""
    cls, x = Layer.options[kind], sources[0].output
    if "normalized_shape" in arguments:
        if len(arguments["normalized_shape"]) == 1 and x.axis == x.rank - 1:
            del arguments["normalized_shape"]
    elif kind in _ON_STEPS:
        sources = [rows.facing(call, each, 1) for each in sources]
    elif issubclass(cls, Spatial | Norm) or kind in _ON_CHANNELS or arguments.get("num_parameters", 1) > 1:
        sources = [rows.facing(call, sources[0], 0)]
    elif issubclass(cls, AlongAxis) or kind == "concat":
        dim = 1 if arguments.get("dim") is None else arguments["dim"]
        arguments["dim"] = None if dim % (x.rank + 1) == x.axis + 1 else dim
    if kind == "flatten" and (
        pooled := _globally(rows, call, sources[0], math.prod(x.shape[1:]) == 1 == arguments["start_dim"])
    ):
        return pooled
    row = rows.add(call, kind, sources, weights, **arguments)
    if "ceil_mode" in row.arguments and row.arguments["stride"] == row.arguments["kernel_size"]:
        row.arguments["stride"] = None
    return row


def _globally(rows: Rows, call: Call, row: Row, applies: bool) -> Row | None:
    """Adaptive pooling to one value, and then flattening."""
    if applies and row.kind.startswith("adaptive_"):
        return rows.add(call, f"global_{row.kind.split('_')[1]}_pool", row.sources)
    return None


def from_function(rows: Rows, value: Traced, row_of: Callable[[Traced], Row], is_training: bool) -> Row:
    call = value.call
    name = call.target if isinstance(call.target, str) else call.target.__name__
    name = name.strip("_")
    name = _OTHER_NAMES.get(name, name[1:] if name in ("iadd", "isub", "imul") else name)
    function = _Function(rows, call, value, row_of, name, row_of(leaves(call)[0]))
    if name in _UNCHANGED:
        return function.unchanged()
    if name in _RESHAPING:
        return function.reshaped(function.x)
    for names, convert in _CONVERSIONS.items():
        if name in names.split():
            return convert(function)
    cls = Layer.options.get(name)
    if cls and issubclass(cls, Dropping):
        given = function.given(*(("p", "mode", "training") if name == "drop_path" else ("p", "training")))
        if given.get("mode") == "batch":
            raise Inexpressible("`drop_path` drops rows, not whole batches")
        if is_training and not given.get("training", True):
            return function.x
    if cls and (
        issubclass(cls, Activation | Dropping)
        or "pool" in name
        or name in (*_ON_CHANNELS, "pad", "local_response_norm")
    ):
        return function.layer()
    raise Inexpressible(f"no layer does what `{name}` does")


@dataclass
class _Function:
    rows: Rows
    call: Call
    value: Traced
    row_of: Callable[[Traced], Row]
    name: str
    x: Row  # of its first tensor

    def add(self, kind: str, *sources: Row, **arguments: Any) -> Row:
        return oriented(self.rows, self.call, kind, list(sources), {}, arguments)

    def given(self, *names: str) -> dict[str, Any]:
        """The arguments after the first, by name."""
        return dict(zip(names, self.call.args[1:], strict=False)) | self.call.kwargs

    def unchanged(self) -> Row:
        """An expanded tensor broadcasts to the same."""
        if self.x.output.shape == (self.value.shape[1:] or (1,)):
            return self.x
        return self.rows.keep(
            Row("expanded", {}, [self.x], self.x.output.of(self.value.shape[1:]), self.call)
        )

    def reshaped(self, row: Row) -> Row:
        old, new = row.output.shape, self.value.shape[1:] or (1,)
        if old in (new, ()):
            return row
        for start in range(len(old)):
            if new == (*old[:start], math.prod(old[start:])):
                return self.add("flatten", row, start_dim=start + 1)
        return self.add("reshape", row, shape=new)

    def layer(self) -> Row:
        """A function takes its arguments in the order of the module of the same name."""
        cls = Layer.options[self.name]
        module = getattr(nn, cls.target, None) if cls.target else None
        order = (
            ["p"]
            if issubclass(cls, Dropping)
            else [*inspect.signature(module).parameters]
            if module
            else [*cls.model_fields]
        )
        given = {
            key: each
            for key, each in self.given(*order).items()
            if key in cls.model_fields and each not in (None, [])
        }
        if len(leaves(self.call)) > 1 or leaves(self.call, torch.Tensor) or self.value.place:
            raise Inexpressible(f"`{self.name}` is used with more tensors than its layer has")
        return self.add(self.name, self.x, **given)

    def arithmetic(self) -> Row:
        left, right = (*self.call.args, self.call.kwargs.get("other"), 0)[:2]
        if self.name == "neg":
            return self.add("mul", self.x, other=-1)
        if self.call.kwargs.keys() - {"other"} or (self.name == "div" and isinstance(right, Traced)):
            raise Inexpressible(f"no layer does this `{self.name}`")
        if isinstance(left, Traced) and isinstance(right, Traced):
            both = [self.row_of(each) for each in (left, right)]
            return self.add(
                self.name, *(each.sources[0] if each.kind == "expanded" else each for each in both)
            )
        other: Any = right if (is_first := isinstance(left, Traced)) else left
        if isinstance(other, torch.Tensor) and (other.numel() > 1 or other.requires_grad):
            return self.with_constant(other)
        if self.name == "sub" and not is_first:
            return self.add("add", self.add("mul", self.x, other=-1), other=float(other))
        return (
            self.add("mul", self.x, other=1 / float(other))
            if self.name == "div"
            else self.add(self.name, self.x, other=float(other))
        )

    def with_constant(self, other: torch.Tensor) -> Row:
        shape, whole = self.x.output.shape, _whole(other)
        if (
            self.name == "add"
            and len(shape) == 2
            and other.shape[-2:] == shape
            and whole.shape[-1] == shape[1]
        ):
            whole = (
                other[0] if other.dim() == 3 and len(other) > 1 and torch.equal(other[0], other[1]) else whole
            )
            table, x = whole.reshape(-1, shape[1]), self.rows.facing(self.call, self.x, 1)
            length = None if len(table) == shape[0] else len(table)
            if torch.allclose(
                table, PositionalEmbedding(shape[1], "sinusoidal", len(table)).weight, atol=1e-4
            ):
                return self.rows.add(self.call, "positional_embedding", [x], mode="sinusoidal")
            weights = {"weight": table.detach().requires_grad_(whole.requires_grad)}
            return self.rows.add(self.call, "positional_embedding", [x], weights, max_length=length)
        if (
            self.name == "mul" and len(shape) == 3 and other.shape[-3:] == (shape[0], 1, 1)
        ):  # a scale for each channel
            weights = {"weight": other.reshape(-1, 1, 1, 1).detach().requires_grad_(whole.requires_grad)}
            arguments = {"out_channels": shape[0], "kernel_size": 1, "groups": shape[0], "bias": False}
            return oriented(self.rows, self.call, "conv2d", [self.x], weights, arguments)
        raise Inexpressible(f"no layer does `{self.name}` with a stored tensor of {list(other.shape)}")

    def concat(self) -> Row:
        parts, dim = (self.call.args or [self.call.kwargs["tensors"]])[0], _dim_of(self.call)
        token = parts[0]
        if isinstance(token, torch.Tensor) and len(parts) == 2 and token.shape[1:-1] == (1,) and dim % 3 == 1:
            weights = {"weight": token[0].detach().requires_grad_()}
            return self.rows.add(self.call, "class_token", [self.rows.facing(self.call, self.x, 1)], weights)
        if not all(isinstance(each, Traced) for each in parts):
            raise Inexpressible("no layer joins a stored tensor to its input")
        sources = [self.row_of(each) for each in parts]
        for earlier in reversed(self.rows.all[-200:]):  # as in DenseNet: all of an earlier one, and more
            if earlier.kind == "concat" and earlier.call.args[:1] and dim == _dim_of(earlier.call):
                joined = list(earlier.call.args[0])
                if len(joined) < len(parts) and list(parts[: len(joined)]) == joined:
                    return self.add("concat", earlier, *sources[len(joined) :], dim=dim)
        return self.add("concat", *sources, dim=dim) if sources[1:] else self.x

    def permute(self) -> Row:
        rank, (_, *given) = len(self.value.shape), (*self.call.args, *self.call.kwargs.values())
        order = list(range(rank))
        if self.name == "permute":
            order = [each % rank for each in (given[0] if isinstance(given[0], tuple | list) else given)]
        elif self.name == "movedim":
            order.insert(given[1] % rank, order.pop(given[0] % rank))
        elif self.name == "transpose" or given == ["mT"]:
            first, second = given if self.name == "transpose" else (-1, -2)
            order[first], order[second] = order[second], order[first]
        elif self.name == "getattr":
            raise Inexpressible(f"no layer does what `.{given[0]}` does")
        moved = [place for place, axis in enumerate(order) if place != axis]
        if len(moved) == 2:
            return self.add("transpose", self.x, dim0=moved[0], dim1=moved[1])
        return self.add("permute", self.x, dims=order[1:]) if moved else self.x

    def reduce(self) -> Row:
        given, x = self.given("dim", "keepdim"), self.x.output
        dims = given.get("dim", given.get("axis"))
        if self.value.place or not isinstance(dims, int | tuple | list) or isinstance(dims, Traced):
            raise Inexpressible(f"no layer does this `{self.name}`")
        dims = sorted(each % (x.rank + 1) for each in ([dims] if isinstance(dims, int) else dims))
        is_largest, keepdim = "max" in self.name, given.get("keepdim", False) or len(dims) == x.rank
        if dims == [axis + 1 for axis in range(x.rank) if axis != x.axis]:
            row = self.add("global_max_pool" if is_largest else "global_avg_pool", self.x, keepdim=keepdim)
        else:
            row = self.add("max" if is_largest else "mean", self.x, dim=dims, keepdim=keepdim)
        return (
            self.add("mul", row, other=math.prod(x.shape[each - 1] for each in dims))
            if self.name == "sum"
            else row
        )

    def index(self) -> Row:
        if self.name == "select":
            return self.add("select", self.x, **self.given("dim", "index"))
        steps = list(self.call.args[1]) if type(self.call.args[1]) is tuple else [self.call.args[1]]
        if any(not isinstance(each, int | slice | type(...) | None) for each in steps):
            raise Inexpressible("no layer indexes with a list or a tensor")
        steps = [each for each in steps if each is not None]
        if len(self.call.args[0].shape) == 1:  # only new axes are possible
            return self.reshaped(self.x)
        if ... in steps:
            steps[steps.index(...) : steps.index(...) + 1] = [slice(None)] * (
                self.x.output.rank + 2 - len(steps)
            )
        row = self.x
        for dim, step in reversed(list(enumerate(steps))):
            if isinstance(step, int):
                row = self.add("select", row, index=step, dim=dim)
            elif step != slice(None):
                row = self.add(
                    "slice", row, dim=dim, start=step.start or 0, end=step.stop, step=step.step or 1
                )
        return self.reshaped(row)

    def split(self) -> Row:
        dim = self.given("size", "dim").get("dim", 0)
        start = sum(shape[dim] for shape in self.call.shapes[: self.value.place])
        return self.add("slice", self.x, dim=dim, start=start, end=start + self.value.shape[dim])

    def weighted(self) -> Row:
        is_norm = self.name == "layer_norm"
        given = self.given(
            *(("normalized_shape", "weight", "bias", "eps") if is_norm else ("weight", "bias"))
        )
        weights = {
            key: each for key in ("weight", "bias") if isinstance(each := given.get(key), torch.Tensor)
        }
        if len(leaves(self.call)) > 1:
            raise Inexpressible(f"the weights of `{self.name}` are computed from the input")
        arguments = {"out_features": self.value.shape[-1], "bias": "bias" in weights}
        if is_norm:
            arguments = {key: given[key] for key in ("normalized_shape", "eps") if key in given}
            arguments |= {"elementwise_affine": bool(weights), "bias": "bias" in weights or not weights}
        return oriented(self.rows, self.call, self.name, [self.x], weights, arguments)


def _dim_of(call: Call) -> int:
    return call.args[1] if call.args[1:] else call.kwargs.get("dim", call.kwargs.get("axis", 0))


def _whole(view: torch.Tensor) -> torch.Tensor:
    return view if view._base is None or view._base.data_ptr() != view.data_ptr() else view._base


_CONVERSIONS: dict[str, Callable[[_Function], Row]] = {
    "add sub mul div neg": _Function.arithmetic,
    "concat": _Function.concat,
    "permute transpose movedim getattr": _Function.permute,
    "mean sum amax max": _Function.reduce,
    "getitem select": _Function.index,
    "chunk split": _Function.split,
    "layer_norm linear": _Function.weighted,
}
