"""The catalogue's calls and values, spelled in Python."""

import ast
import inspect
import math
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from nnspec.catalog.tensor import OWN, Op, Tensor
from nnspec.diagnostics import Refusal
from nnspec.model.ops import target_of

_OPERATORS = {"operator.add": "+", "operator.sub": "-", "operator.mul": "*"}
_NO_DEFAULT = inspect.Parameter.empty
_POSITIONAL = (
    "in_features",
    "out_features",
    "in_channels",
    "out_channels",
    "num_embeddings",
    "embedding_dim",
    "num_features",
    "normalized_shape",
)


class Hole(NamedTuple):
    """An argument whose value may differ between the instances of a class."""

    name: str
    value: Any
    default: Any = _NO_DEFAULT
    is_named: bool = True  # whether it is passed by keyword


Code = list[str | Hole]  # each argument is followed by a comma, which `text` drops at a bracket


def literal(value: Any) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return repr(value)


def text(code: Code, expressions: Callable[[], str | None]) -> str:
    """`expressions` gives what stands for each hole in turn, or None for its value."""
    done = ""
    for part in code:
        if isinstance(part, str):
            done = (done.removesuffix(", ") if part.startswith((")", "]")) else done) + part
        elif (expression := expressions()) or repr(part.value) != repr(part.default):
            done += f"{f'{part.name}=' * part.is_named}{expression or literal(part.value)}, "
    return done


def arguments(function: Any, given: dict[str, Any]) -> Code:
    """Sizes that lead the signature go by position, and defaults are left out."""
    owners = [vars(each).get("__init__") for each in reversed(getattr(function, "__mro__", ()))] or [function]
    signatures = [inspect.signature(each).parameters for each in owners if each]
    defaults = {name: each.default for signature in signatures for name, each in signature.items()}
    order = [name for name in signatures[-1] if name != "self"]
    leading = next(
        (order[:place] for place, name in enumerate(order) if name not in _POSITIONAL or name not in given),
        order,
    )

    def hole(name: str) -> Hole:
        default = defaults.get(name, _NO_DEFAULT)
        is_same = (
            isinstance(default, int | float) and not isinstance(given[name], bool) and default == given[name]
        )
        return Hole(name, default if is_same else given[name], default, name not in leading)

    return [hole(name) for name in (*leading, *(each for each in given if each not in leading))]


class Speller:
    """It remembers the definitions that the file needs beside torch's."""

    def __init__(self) -> None:
        self.borrowed: dict[str, str] = {}  # by name

    def name(self, op: Op) -> str:
        if isinstance(op.target, str) and op.target.startswith("torch."):
            return op.target.replace("torch.nn.functional.", "F.").replace("torch.nn.", "nn.")
        return self.borrow(target_of(op))

    def borrow(self, thing: Any) -> str:
        """Takes the source of a class or a function, and of all in its module that it uses."""
        self._borrow(thing.__module__, thing.__name__)
        if thing.__name__ not in self.borrowed:
            message = f"the source of `{thing.__qualname__}` cannot be found"
            raise Refusal("inexpressible", message, help="define it at the top level of a Python file")
        return thing.__name__

    def _borrow(self, module: str, name: str) -> None:
        for defined, source, used in _definitions(module):
            if name == defined and self.borrowed.get(name) is None:
                self.borrowed[name] = ""
                for each in used:
                    self._borrow(module, each)
                del self.borrowed[name]  # it comes after what it uses
                self.borrowed[name] = source

    def constructor(self, op: Op) -> Code:
        return [f"{self.name(op)}(", *arguments(target_of(op), op.kwargs), ")"]

    def call(self, op: Op, own: str, variable: Callable[[Any], str | None]) -> str:
        """`own` is the layer's module. `variable` names a tensor or a mask."""

        def spelled(value: Any) -> str:
            if isinstance(value, Tensor | Op) and value is not op and (name := variable(value)):
                return name
            if isinstance(value, list):
                return f"[{', '.join(map(spelled, value))}]"
            if not isinstance(value, Op):
                return literal(value)
            if value.target == "operator.getitem":
                return f"{spelled(value.args[0])}[{', '.join(map(_index, value.args[1]))}]"
            if value.target in _OPERATORS:
                left, right = (spelled(each) for each in value.args)
                return (
                    f"{left} {_OPERATORS[value.target]} {right}"  # a layer chains one operator, from the left
                )
            args = list(value.args)
            while args[-1] is None:
                args.pop()
            listed = [*map(spelled, args), *(f"{key}={spelled(each)}" for key, each in value.kwargs.items())]
            return f"{own if value.target == OWN else self.name(value)}({', '.join(listed)})"

        return spelled(op)


def _index(index: slice | None) -> str:
    if index is None:
        return "None"
    step = "" if index.step in (None, 1) else f":{index.step}"
    return f"{index.start or ''}:{'' if index.stop is None else index.stop}{step}"


@cache
def _definitions(module: str) -> list[tuple[str, str, list[str]]]:
    """Each name at the module's top level, with its statement and the names in that."""
    try:
        source = inspect.getsource(sys.modules[module])
    except OSError, TypeError, KeyError:
        return []
    found, lines = [], source.split("\n")
    for node in ast.parse(source).body:
        decorators = [
            each
            for each in getattr(node, "decorator_list", ())
            if "layer" not in ast.unparse(each).partition("(")[0]
        ]
        statement = "\n".join(
            [*(f"@{ast.unparse(each)}" for each in decorators), *lines[node.lineno - 1 : node.end_lineno]]
        )
        statement = "\n".join(line.partition("  # type: ignore")[0] for line in statement.split("\n"))
        used = [each.id for each in ast.walk(ast.parse(statement)) if isinstance(each, ast.Name)]
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [(each.asname or each.name).partition(".")[0] for each in node.names]
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            names = [ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)]
        else:
            names = [node.name] if isinstance(node, ast.ClassDef | ast.FunctionDef) else []
        found += [(name, statement, used) for name in names]
    return found
