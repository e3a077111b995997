"""The definitions of blocks."""

from dataclasses import dataclass

from nnspec.catalog.common import COMMON_KEYS
from nnspec.catalog.layers import Layer
from nnspec.catalog.plugins import Plugin
from nnspec.catalog.sections import Block
from nnspec.diagnostics import Problems, Refusal, Span
from nnspec.spec.names import require_identifier
from nnspec.spec.nodes import Node
from nnspec.spec.scope import BUILT_INS, Scope
from nnspec.spec.validation import Validator


@dataclass(frozen=True)
class Definition:
    at: Span
    parameters: dict[str, Node | None]  # with their defaults, not yet evaluated
    inputs: list[str] | None
    layers: Node | None  # None if the definition has a mistake


def read_blocks(section: Node | None, scope: Scope, problems: Problems) -> dict[str, Definition]:
    blocks = {}
    for name, node in section.value.items() if section and section.is_mapping else ():
        try:
            blocks[name] = _definition(name, node, scope, problems)
        except Refusal as refusal:
            problems.extend(refusal)
            if name not in Layer.options:
                blocks[name] = Definition(node.head, {"": None}, None, None)
    return blocks


def _definition(name: str, node: Node, scope: Scope, problems: Problems) -> Definition:
    require_identifier(name, node.head)
    if name in COMMON_KEYS or not issubclass(Layer.options.get(name, Plugin), Plugin):
        raise Refusal(
            "duplicate-name", f"`{name}` is built in", at=node.head, help=f"call the block `my_{name}`"
        )
    if not node.is_mapping:
        message = f"a block is a mapping, not {node.describe()}"
        raise Refusal("invalid-value", message, at=node.head, help="put its layers under `layers:`")
    given = dict(node.value)
    parameters = _parameters(given.pop("params", None))
    block, failed = Validator(problems, scope).partial(Block, given, f"`{name}`", node.head)
    if failed:
        return Definition(node.head, parameters, None, None)
    for index, each in enumerate(block.inputs or ()):
        require_identifier(each, given["inputs"].span)
        if each in (block.inputs or [])[:index]:
            raise Refusal(
                "duplicate-name", f"`{each}` names two inputs", at=given["inputs"].span, help="rename one"
            )
    return Definition(node.head, parameters, block.inputs, given["layers"])


def _parameters(node: Node | None) -> dict[str, Node | None]:
    parameters: dict[str, Node | None] = {}
    if node is None or node.value is None:
        return parameters
    help = "write `params: [channels, {stride: 1}]`, say"
    if not node.is_list:
        raise Refusal(
            "invalid-value", f"`params` must be a list, not {node.describe()}", at=node.span, help=help
        )
    for item in node.value:
        if not item.is_mapping and not isinstance(item.value, str):
            raise Refusal(
                "invalid-value", f"a parameter cannot be {item.describe()}", at=item.span, help=help
            )
        for name, default in item.value.items() if item.is_mapping else [(item.value, None)]:
            at = (default or item).head
            require_identifier(name, at)
            if name in parameters:
                raise Refusal("duplicate-name", f"`{name}` names two parameters", at=at, help="remove one")
            if name in BUILT_INS or (name in COMMON_KEYS and name != "activation"):
                raise Refusal("invalid-name", f"`{name}` is built in", at=at, help="choose another name")
            parameters[name] = default
    return parameters
