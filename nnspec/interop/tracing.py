"""torch.fx's tracer, with real values beside its proxies. So sizes are numbers, and code may branch on them."""

import linecache
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, fx, nn
from torch.utils._pytree import tree_leaves, tree_map

from nnspec.diagnostics import Refusal, Source, Span, SpecError

_INSIDES = (str(Path(torch.__file__).parent) + "/", str(Path(__file__).parent) + "/", "<")
_CONSTANT = ("new_zeros", "new_ones", "new_full", "new_tensor", "zeros_like", "ones_like")
_KNOWN = ("shape", "ndim", "dtype", "device", "is_nested", "is_cuda", "is_meta", "requires_grad", "layout")


class Scope(NamedTuple):
    """One call of a module that was traced through."""

    number: int
    path: str
    type: type


@dataclass(eq=False)
class Call:
    target: Any  # a module, a function, a method's name, or None for an input
    args: tuple[Any, ...]  # these hold `Traced` values
    kwargs: dict[str, Any]
    scopes: tuple[Scope, ...]
    at: Span | None
    path: str = ""  # of a module
    shapes: list[tuple[int, ...]] = field(default_factory=list)  # of the tensors that it gives


@dataclass(frozen=True)
class Traced:
    """One tensor of a call's result."""

    call: Call
    place: int
    shape: tuple[int, ...]


class Trace(NamedTuple):
    inputs: list[Traced]
    values: list[Traced]  # all the others, in order
    outputs: list[Traced]


def leaves(call: Call, kind: type = Traced) -> list[Any]:
    """The arguments of this kind, however deep in lists."""
    return [each for each in tree_leaves((call.args, call.kwargs)) if isinstance(each, kind)]


class WantsIds(Exception):
    """An input reaches an embedding. The argument is its position."""


class _Proxy(fx.Proxy):
    def __init__(self, node: fx.Node, tracer: _Tracer, value: Tensor, traced: Traced) -> None:
        super().__init__(node, tracer)
        self.value, self.traced = value, traced

    def __getattr__(self, name: str) -> Any:
        if name in _KNOWN:
            return getattr(self.value, name)
        if name in ("T", "mT", "data"):
            return self.tracer.create_proxy("call_function", getattr, (self, name), {})
        return super().__getattr__(name)

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Any:
        return (self[place] for place in range(len(self)))  # type: ignore[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        self.tracer.create_proxy("call_function", _assignment, (self, index, value), {})

    def __iadd__(self, other: Any) -> Any:
        return self.tracer.create_proxy("call_method", "add_", (self, other), {})

    def __imul__(self, other: Any) -> Any:
        return self.tracer.create_proxy("call_method", "mul_", (self, other), {})


def _assignment(x: Tensor, index: Any, value: Any) -> Tensor:
    x[index] = value
    return x


class _Tracer(fx.Tracer):
    def __init__(self, inputs: Sequence[Tensor], is_layer: Callable[[nn.Module], bool]) -> None:
        super().__init__()
        self.given, self.is_layer = inputs, is_layer
        self.inputs: list[Traced] = []
        self.values: list[Traced] = []
        self.scopes: tuple[Scope, ...] = ()
        self.count, self.is_running, self.sources = 0, False, dict[str, Source]()

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: Any) -> Any:
        return attr_val

    def call_module(self, m: nn.Module, forward: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if self.is_running:
            return forward(*args, **kwargs)
        path = (self.submodule_paths or {}).get(m, "").removeprefix("module").removeprefix(".")
        if self.is_layer(m) and not any(isinstance(each, _Proxy) for each in tree_leaves((args, kwargs))):
            return forward(*args, **kwargs)  # a constant, such as the embeddings of all positions
        if self.is_layer(m):
            return self.create_proxy("call_module", m, args, kwargs, name=path)
        self.count += 1
        self.scopes += (Scope(self.count, path, type(m)),)
        result = forward(*args, **kwargs)
        self.scopes = self.scopes[:-1]
        return result

    def create_proxy(
        self, kind: str, target: Any, args: Any, kwargs: Any, name: Any = None, *rest: Any, **more: Any
    ) -> Any:
        def mapped(name: str) -> Any:
            return tree_map(
                lambda each: vars(each)[name] if isinstance(each, _Proxy) else each, (args, kwargs)
            )

        first = args[0] if args and isinstance(args[0], _Proxy) else None
        if isinstance(target, nn.Embedding | nn.EmbeddingBag) and first is not None:
            origin = first.traced
            while origin.call.args and isinstance(origin.call.args[0], Traced):
                origin = origin.call.args[0]
            if origin in self.inputs and self.given[self.inputs.index(origin)].is_floating_point():
                raise WantsIds(self.inputs.index(origin))
        values, keywords = mapped("value")
        version = first is not None and first.value._version
        self.is_running = True
        try:
            result = (
                getattr(values[0], target)(*values[1:], **keywords)
                if kind == "call_method"
                else target(*values, **keywords)
            )
        finally:
            self.is_running = False
        if target in ("item", "tolist", "numpy"):
            self.to_bool(first)
        if getattr(target, "__name__", str(target)) in _CONSTANT:
            return result
        traced, named = mapped("traced")
        proxies = self.proxies(
            Call(
                target,
                traced,
                dict(named),
                self.scopes[1:],
                self.place(traceback.extract_stack()),
                name if kind == "call_module" else "",
            ),
            result,
        )
        if first is not None and first.value._version != version and isinstance(proxies, _Proxy):
            first.traced = proxies.traced  # it worked in place
        return proxies

    def proxies(self, call: Call, result: Any) -> Any:
        def wrapped(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            node = self.graph.create_node("placeholder", "value")
            self.values.append(Traced(call, len(call.shapes), tuple(value.shape)))
            call.shapes.append(tuple(value.shape))
            return _Proxy(node, self, value, self.values[-1])

        return result if isinstance(result, torch.Size) else tree_map(wrapped, result)

    def to_bool(self, obj: Any) -> bool:
        message = "the code depends on a tensor's values, and a spec is a fixed graph"
        raise Refusal(
            "inexpressible",
            message,
            at=self.place(traceback.extract_stack()),
            help="make this part a layer, with `@nnspec.layer`",
        )

    def place(self, frames: Sequence[traceback.FrameSummary]) -> Span | None:
        """The innermost of the user's own lines."""
        start = max(
            (n for n, each in enumerate(frames) if each.filename == __file__ and each.name == "forward"),
            default=0,
        )
        for frame in reversed(frames[start:]):
            name = frame.filename
            if (
                not name.startswith(_INSIDES)
                and frame.lineno
                and (line := linecache.getline(name, frame.lineno))
            ):
                if name not in self.sources:
                    self.sources[name] = Source(name, "".join(linecache.getlines(name)), Path(name).parent)
                start = len(line) - len(line.lstrip()) + 1
                return Span(self.sources[name], frame.lineno, start, frame.lineno, len(line.rstrip()) + 1)
        return None


def trace(module: nn.Module, inputs: Sequence[Tensor], is_layer: Callable[[nn.Module], bool]) -> Trace:
    tracer, found = _Tracer(inputs, is_layer), []

    class Root(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.module = module

        def forward(self) -> None:
            proxies = [tracer.proxies(Call(None, (), {}, (), None), x.clone()) for x in inputs]
            tracer.inputs = [each.traced for each in proxies]
            found.append(self.module(*proxies))

    try:
        with torch.enable_grad():
            tracer.trace(Root())
    except SpecError, WantsIds:
        raise
    except Exception as error:  # whatever a user's code raises
        shapes = ", ".join(str(list(x.shape[1:])) for x in inputs)
        message = f"the module fails on {shapes}: {str(error).partition(chr(10))[0]}"
        at = tracer.place(traceback.extract_tb(error.__traceback__))
        raise Refusal(
            "inexpressible", message, at=at, help="give the shape of one row, without the batch axis"
        ) from error
    outputs = found[0] if isinstance(found[0], tuple | list) else [found[0]]
    if not outputs or not all(isinstance(each, _Proxy) for each in outputs):
        raise Refusal(
            "inexpressible", "the module must return a tensor made from its input, or a flat tuple of them"
        )
    _freeze_unreached(module, [each.value for each in outputs])
    return Trace(tracer.inputs, tracer.values[len(inputs) :], [each.traced for each in outputs])


def _freeze_unreached(module: nn.Module, outputs: list[Tensor]) -> None:
    """What is used only under `no_grad` never trains."""
    waiting, seen = [each.grad_fn for each in outputs], set[Any]()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            waiting += [each for each, _ in node.next_functions]
    reached = {id(each.variable) for each in seen if hasattr(each, "variable")}
    for each in module.parameters():
        each.requires_grad_(id(each) in reached)
