"""From traced calls to rows. torch's modules are read through the catalogue: their attributes are its arguments."""

import math
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn import functional as F

from nnspec.catalog.layers import Layer
from nnspec.catalog.layers.dropout import Dropping
from nnspec.catalog.layers.pretrained import Opaque
from nnspec.catalog.plugins import Plugin
from nnspec.catalog.tensor import Op, Tensor
from nnspec.diagnostics import Problem
from nnspec.interop.functions import from_function, oriented
from nnspec.interop.rows import Inexpressible, Row, Rows
from nnspec.interop.tracing import Call, Traced, leaves
from nnspec.model.ops import target_of

_TRACED_THROUGH = ("reshape", "positional_embedding", "class_token")


class _State(NamedTuple):
    """A recurrent layer's final states, `[layers * directions, batch, features]`."""

    sequence: Row
    states: int


@cache
def _kinds() -> dict[type, str]:
    found: dict[type, str] = {}
    for kind, cls in Layer.options.items():
        if cls.target and kind not in _TRACED_THROUGH and not issubclass(cls, Opaque | Plugin):
            name = cls.target.rpartition(".")[2]
            found |= {
                getattr(nn, each): kind
                for each in (name, *(f"{name}{n}d" for n in "123"))
                if hasattr(nn, each)
            }
            found |= {target_of(Op(cls.target)): kind} if "." in cls.target else {}
    return found | {nn.SyncBatchNorm: "batch_norm"}


def kind_of(module: nn.Module) -> str | None:
    """A subclass counts, unless it has a `forward` of its own."""
    known = next((each for each in type(module).__mro__ if each in _kinds()), None)
    return _kinds()[known] if known and type(module).forward is known.forward else None  # type: ignore[attr-defined]


class Converter:
    """Few layers take a tensor with no axis but the batch, so a row gives it one of size 1."""

    def __init__(self, inputs: list[Traced], batch: int, is_training: bool) -> None:
        self.rows, self.batch, self.is_training = Rows(), batch, is_training
        self.done: dict[Traced, Row | _State] = {}
        self.owners: dict[int, Row] = {}  # by the id of a module, or the address of a weight
        for each in inputs:
            self.done[each] = self.rows.keep(Row("input", {}, [], Tensor.of(each.shape[1:]), each.call))

    def row(self, value: Traced) -> Row:
        found = self.done[value]
        return (
            found
            if isinstance(found, Row)
            else self._failed(value, "a recurrent layer's state is used whole; take `h[-1]`")
        )

    def convert(self, value: Traced) -> None:
        call = value.call
        try:
            first = call.args[0] if call.args and isinstance(call.args[0], Traced) else None
            if isinstance(state := first and self.done[first], _State):
                found: Row | _State = self._final(call, state, value)
            elif isinstance(call.target, nn.Module):
                found = self._module(value)
            elif value.shape[:1] != (self.batch,):
                raise Inexpressible("this moves or mixes the batch axis, which must stay first")
            else:
                found = from_function(self.rows, value, self.row, self.is_training)
            found = self._settled(found, value) if isinstance(found, Row) else found
        except Inexpressible as error:
            found = self._failed(value, str(error))
        self.done[value] = found

    def _settled(self, row: Row, value: Traced) -> Row:
        call, wanted = value.call, value.shape[1:] or (1,)
        if row.call is call and not row.shares:
            self._share(row)
        if not row.output.shape and row.kind == "select":
            index = row.arguments["index"]
            row = (
                row.sources[0]
                if row.sources[0].output.shape == (1,)
                else self.rows.add(call, "slice", row.sources, start=index, end=index + 1 or None)
            )
        elif not row.output.shape:
            row = self.rows.add(call, row.kind, row.sources, **row.arguments | {"keepdim": True})
        if (
            row.output.shape[1:]
            and row.output.shape[0] == 1
            and wanted in (row.output.shape[1:], (math.prod(row.output.shape),))
        ):
            row = self.rows.add(call, "flatten", [row], end_dim=2 if wanted[1:] else -1)
        if row.output.shape != wanted:
            raise Inexpressible(f"the nearest layer gives {row.output}, not {list(wanted)}")
        return row

    def _share(self, row: Row) -> None:
        """A spec shares whole layers, and the weight of an embedding with a linear layer."""
        for name, weight in row.weights.items():
            first = self.owners.setdefault(weight.data_ptr(), row) if weight.numel() else row
            is_tie = (first.kind, row.kind, name) == (
                "embedding",
                "linear",
                "weight",
            ) and weight.is_contiguous()
            if is_tie:
                row.shares, row.arguments["tie"] = first, ""
            elif first is not row and _places(first) == _places(row) and first.kind == row.kind:
                row.shares, row.weights = first, {}
                return
            elif first is not row and weight.requires_grad:
                raise Inexpressible(
                    f"this uses the `{name}` of another layer; a spec can only reuse the whole layer"
                )

    def _failed(self, value: Traced, message: str) -> Row:
        call = value.call
        sources = [row for each in leaves(call) if isinstance(row := self.done[each], Row)]
        help = "make this part a layer of your own, with `@nnspec.layer`"
        is_knock_on = any(
            each.shape[:1] != (self.batch,) and isinstance(self.done[each], Row) for each in leaves(call)
        )
        problem = None if is_knock_on else Problem("inexpressible", message, call.at, help=help)
        return self.rows.keep(
            Row("identity", {}, sources, Tensor.of(value.shape[1:] or [1]), call, problem=problem)
        )

    def _module(self, value: Traced) -> Row | _State:
        call, module = value.call, value.call.target
        kind = kind_of(module)
        assert kind
        cls: type[Layer] = Layer.options[kind]
        if not getattr(getattr(module, "self_attn", module), "batch_first", True):
            raise Inexpressible(f"`{call.path}` is time-first; give it `batch_first=True`")
        if value.place:
            if not isinstance(module, nn.RNNBase) or value.place > 1:
                raise Inexpressible(f"only the first result of `{call.path}` can be used")
            return _State(self.row(Traced(call, 0, call.shapes[0])), value.shape[0])
        arguments = {
            key: _argument(module, key)
            for key, each in cls.model_fields.items()
            if not each.json_schema_extra
        }
        arguments = {key: each for key, each in arguments.items() if each is not ...} | _options(call)
        tensors = [each for each in (*call.args, *call.kwargs.values()) if isinstance(each, Traced)]
        if len(tensors) != len(leaves(call)) or len(tensors) > cls.arity[1] or not tensors:
            raise Inexpressible(f"`{call.path}` is given a state or a mask that is computed from the input")
        while len(tensors) > cls.arity[0] and tensors[-1] == tensors[-2]:
            tensors.pop()
        sources = [self.row(each) for each in tensors]
        if isinstance(module, nn.Identity) or (
            issubclass(cls, Dropping) and self.is_training and not module.training
        ):
            return sources[0]
        hooks = (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
        if any(getattr(each, "__name__", "") != "_keep_statistics" for each in hooks) or getattr(
            module, "max_norm", None
        ):
            raise Inexpressible(f"`{call.path}` has a hook or a `max_norm`, which no layer has")
        if isinstance(module, nn.Embedding | nn.EmbeddingBag):
            _declare_ids(sources[0], module.num_embeddings)
        if hasattr(module, "normalized_shape"):
            arguments["normalized_shape"] = module.normalized_shape
        owner = self.owners.get(id(module))
        weights = {} if owner else module.state_dict(keep_vars=True)
        row = oriented(self.rows, call, kind, sources, weights, arguments)
        row.shares = owner
        if weights:
            self.owners[id(module)] = row
        return row

    def _final(self, call: Call, state: _State, value: Traced) -> Row:
        sequence, index = state.sequence, call.args[1] if call.args[1:] else 0
        index = index[0] if isinstance(index, tuple) else index
        directions = 1 + sequence.arguments["bidirectional"]
        index = index % state.states if isinstance(index, int) else 0
        if value.shape != call.args[0].shape[1:] or index < state.states - directions:
            raise Inexpressible("only the last layer's final state can be used, as in `h[-1]`")
        is_backward = directions == 2 and index % 2
        row, width = self.rows.add(call, "select", [sequence], index=0 if is_backward else -1), value.shape[1]
        if directions == 1:
            return row
        return self.rows.add(call, "slice", [row], **{"start" if is_backward else "end": width})


def _places(row: Row) -> list[object]:
    return [row.arguments, *((each.data_ptr(), each.shape, each.stride()) for each in row.weights.values())]


def _argument(module: Any, key: str) -> Any:
    """`...` where the module has no such thing."""
    if isinstance(module, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer) and key != "causal":
        activation = {F.relu: "relu", F.gelu: "gelu"}.get(module.activation) or type(
            module.activation
        ).__name__.lower()
        return {
            "nhead": module.self_attn.num_heads,
            "dim_feedforward": module.linear1.out_features,
            "dropout": module.dropout.p,
            "activation": activation,
            "layer_norm_eps": module.norm1.eps,
            "norm_first": module.norm_first,
            "bias": module.linear1.bias is not None,
        }[key]
    value = getattr(module, "in_proj_bias" if key == "bias" and hasattr(module, "in_proj_bias") else key, ...)
    if key == "bias" and value is not ... and not isinstance(value, bool):
        return value is not None or not getattr(module, "elementwise_affine", True)
    return value


def _options(call: Call) -> dict[str, Any]:
    """What a module is given beside its inputs: a causal mask, or a first state of zeros."""
    options = (
        {"causal": True}
        if any(call.kwargs.get(key) is True for key in ("is_causal", "tgt_is_causal"))
        else {}
    )
    for constant in leaves(call, torch.Tensor):
        blocked = constant if constant.dtype == torch.bool else constant < -1e4
        if constant.dim() == 2 and torch.equal(blocked, torch.ones_like(blocked).triu(1)):
            options["causal"] = True
        elif constant.any():
            raise Inexpressible(f"`{call.path}` is given a constant that is neither zeros nor a causal mask")
    return options


def _declare_ids(row: Row, tokens: int) -> None:
    if row.output.tokens not in (None, tokens):
        raise Inexpressible("embeddings of different sizes read one input; give each an input of its own")
    row.output = Tensor(row.output.shape, tokens=tokens)
    for each in row.sources:
        _declare_ids(each, tokens)
