"""Checks of names, keys and literal values where `when` is false or a block is never called."""

from nnspec.catalog.common import COMMON_KEYS, Common
from nnspec.catalog.sizes import UNKNOWN
from nnspec.diagnostics import Problems, Span
from nnspec.graph.calls import bind, list_of
from nnspec.spec.blocks import Definition
from nnspec.spec.items import Item, read_item
from nnspec.spec.nodes import Node
from nnspec.spec.scope import BUILT_INS, Scope
from nnspec.spec.validation import Validator, reporting


class Dormant:
    def __init__(self, blocks: dict[str, Definition], problems: Problems) -> None:
        self.blocks, self.problems = blocks, problems
        self.seen: set[Span] = set()

    def block(self, block: Definition, scope: Scope) -> None:
        if block.layers:
            self._layers(block.layers, _blind(scope, list(block.parameters), block.at))

    def item(self, item: Item, scope: Scope) -> None:
        if item.at not in self.seen:
            self.seen.add(item.at)
            with reporting(self.problems):
                self._item(item, _blind(scope, list(scope.parameters), item.at))

    def _layers(self, node: Node, scope: Scope) -> None:
        with reporting(self.problems):
            for child in list_of(node, scope):
                with reporting(self.problems):
                    self._item(read_item(child, self.blocks, scope), scope)

    def _item(self, item: Item, scope: Scope) -> None:
        validator = Validator(self.problems, scope)
        validator.partial(Common, item.common, f"`{item.kind}`", item.at)
        if "each" in item.common or any(node.dynamic and node.key is None for node in item.own.values()):
            return  # `each`, or a lone variable, may hold any of the arguments
        if item.cls is None:
            bind(item, self.blocks[item.kind], scope, self.problems)
            return
        layer = validator.settings(item.cls, item.own, f"`{item.kind}`", item.at, COMMON_KEYS)
        for value in vars(layer).values():
            if isinstance(value, Node):
                self._layers(value, scope)


def _blind(scope: Scope, parameters: list[str], at: Span) -> Scope:
    """A scope with the same names and no values: what switched a layer off may not suit its arguments."""
    unknown = Node(UNKNOWN, at)
    return Scope(
        dict.fromkeys(scope.variables, unknown),
        dict.fromkeys(parameters, unknown),
        dict.fromkeys(BUILT_INS, UNKNOWN),
    )
