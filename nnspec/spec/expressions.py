"""The expression language: a small part of Python's syntax, computed here and never by `eval`."""

import ast
import math
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from nnspec.catalog import limits
from nnspec.catalog.sizes import UNKNOWN
from nnspec.diagnostics import Refusal

_PREFIX = "variable__"  # what `$` becomes, so that Python can parse it
_TOKENS = re.compile(r"""('[^']*'|"[^"]*")|\$(?=[A-Za-z_])""")
_WORDS = {"true": True, "false": False, "null": None}
_FUNCTIONS: dict[str, Callable[..., Any]] = {"min": min, "max": max, "round": round}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
}
_HELP = "use `+ - * / // % **`, comparisons, `and or not`, `min max round` and `a if c else b`; `$$` is a dollar sign"


def is_expression(text: str) -> bool:
    return re.search(r"\$[A-Za-z_{]", text.replace("$$", "")) is not None


def lone_name(value: object) -> str | None:
    """The name, if `value` is `$name` and nothing else."""
    match = re.fullmatch(r"\s*\$([A-Za-z_]\w*)\s*", value) if isinstance(value, str) else None
    return match[1] if match else None


def compute(text: str, lookup: Callable[[str], Any]) -> Any:
    """The value; or `UNKNOWN`, if it depends on a size that is not known yet."""
    tree, names = _parse(text)
    result = _compute(tree, {name: lookup(name) for name in names})
    return int(result) if isinstance(result, float) and result.is_integer() else result


@lru_cache(maxsize=1024)
def _parse(text: str) -> tuple[ast.expr, tuple[str, ...]]:
    if len(text) > limits.EXPRESSION_CHARACTERS:
        raise Refusal(
            "limit", f"the expression is past the limit of {limits.EXPRESSION_CHARACTERS} characters"
        )
    if braced := re.search(r"\$\{(\w*)", text):
        raise Refusal("invalid-expression", "a variable takes no braces", help=f"write `${braced[1]}`")
    try:
        if "\\" in text or "#" in text or re.search(r"(?<![\w$])[0-9.]+[A-DF-Za-df-z]", text):
            raise SyntaxError  # Python would warn about these, or skip the rest
        code = _TOKENS.sub(lambda match: match[1] or f" {_PREFIX}", " ".join(text.split()))
        tree = ast.parse(code.strip(), mode="eval").body
    except SyntaxError, ValueError, MemoryError:
        raise Refusal("invalid-expression", f"`{text}` is not an expression", help=_HELP) from None
    names = [node.id for node in ast.walk(tree) if isinstance(node, ast.Name)]
    return tree, tuple(
        dict.fromkeys(name.removeprefix(_PREFIX) for name in names if name.startswith(_PREFIX))
    )


def _compute(tree: ast.expr, values: dict[str, Any]) -> Any:
    match tree:
        case ast.Constant(int() | float() | str() as value):
            return value
        case ast.Name(name) if name.startswith(_PREFIX):
            return values[name.removeprefix(_PREFIX)]
        case ast.Name(name) if name in _WORDS:
            return _WORDS[name]
        case ast.Name(name):
            help = f"write `${name}` for a variable, or `'{name}'` for text; `$$` is a dollar sign"
            raise Refusal("invalid-expression", f"`{name}` means nothing in an expression", help=help)
        case ast.UnaryOp(ast.Not(), operand):
            value = _compute(operand, values)
            return value if value is UNKNOWN else not value
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _arithmetic(_OPERATORS[type(op)], [_compute(operand, values)])
        case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
            return _arithmetic(_OPERATORS[type(op)], [_compute(left, values), _compute(right, values)])
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            return _arithmetic(_FUNCTIONS[name], [_compute(argument, values) for argument in arguments])
        case ast.Compare(left, ops, others) if all(type(op) in _OPERATORS for op in ops):
            terms = [_compute(term, values) for term in (left, *others)]
            if any(term is UNKNOWN for term in terms):
                return UNKNOWN
            return all(map(_compare, ops, terms[:-1], terms[1:], strict=True))
        case ast.BoolOp(op, operands):
            for operand in operands:
                value = _compute(operand, values)
                if value is UNKNOWN or bool(value) == isinstance(op, ast.Or):
                    break
            return value
        case ast.IfExp(test, body, other):
            condition = _compute(test, values)
            return UNKNOWN if condition is UNKNOWN else _compute(body if condition else other, values)
    shown = ast.unparse(tree).replace(_PREFIX, "$")
    raise Refusal("invalid-expression", f"an expression cannot hold `{shown}`", help=_HELP)


def _compare(op: ast.cmpop, left: Any, right: Any) -> bool:
    function = _OPERATORS[type(op)]
    return (
        function(left, right) if isinstance(op, ast.Eq | ast.NotEq) else _arithmetic(function, [left, right])
    )


def _arithmetic(function: Callable[..., Any], operands: list[Any]) -> Any:
    for operand in operands:
        if not isinstance(operand, int | float):
            message = f"arithmetic needs numbers, not `{'null' if operand is None else str(operand)[:40]}`"
            raise Refusal("invalid-expression", message, help="check the variable's value")
    if any(operand is UNKNOWN for operand in operands):
        return UNKNOWN
    try:
        if function is operator.pow:
            math.pow(*operands)  # overflows at once, where whole numbers would grow without end
        if function is round and len(operands) == 2 and abs(operands[1]) > 20:
            raise ValueError("too many digits")
        result = function(*operands)
    except OverflowError:
        result = math.inf
    except (ArithmeticError, TypeError, ValueError) as error:
        raise Refusal("invalid-expression", f"the expression cannot be computed: {error}") from None
    if not abs(result) <= limits.NUMBER:
        raise Refusal("limit", f"the expression goes past the limit of {limits.NUMBER:,}")
    return result
