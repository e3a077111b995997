"""What `$name` stands for."""

from dataclasses import dataclass, field, replace
from typing import Any

from nnspec.catalog import limits
from nnspec.catalog.sizes import UNKNOWN
from nnspec.diagnostics import Refusal, Span, SpecError, closest, listing
from nnspec.diagnostics.problem import Related
from nnspec.spec.expressions import compute, is_expression, lone_name
from nnspec.spec.nodes import Node

BUILT_INS = {  # what each means, and where it has a value
    "outputs": ("The width that the task needs.", "among the layers"),
    "in_channels": ("The first axis of this layer's input.", "among the layers"),
    "in_features": ("The last axis of this layer's input.", "among the layers"),
    "index": ("The number of this copy, from 0.", "under `repeat` or `each`"),
}


@dataclass(frozen=True)
class Scope:
    variables: dict[str, Node]
    parameters: dict[str, Node] = field(default_factory=dict)  # of the block, already evaluated
    built_ins: dict[str, int] = field(default_factory=dict)

    @staticmethod
    def of(variables: dict[str, Node]) -> Scope:
        return Scope({name: _in_vars(node) for name, node in variables.items()})

    def knowing(self, **built_ins: int) -> Scope:
        return Scope(self.variables, self.parameters, self.built_ins | built_ins)

    def follow(self, node: Node) -> Node:
        """What a lone `$name` stands for, if that is a collection, with its own expressions still open."""
        found = node
        for _ in range(limits.NESTING):
            name = lone_name(found.value) if found.dynamic else None
            if not name or not (definition := self._definition(name, found)):
                break
            found = definition
        return found.keyed(node.key) if found is not node and (found.is_mapping or found.is_list) else node

    def evaluate(self, node: Node) -> Node:
        """`node` with every expression replaced by its value."""
        return _Evaluation(self).value(node) if node.dynamic else node

    def _definition(self, name: str, use: Node) -> Node | None:
        return (None if use.in_vars else self.parameters.get(name)) or self.variables.get(name)


class _Evaluation:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.done: dict[str, Node] = {}
        self.under_way: list[str] = []
        self.depth = 0

    def value(self, node: Node) -> Node:
        if not node.dynamic:
            return node
        self.depth += 1
        if self.depth > limits.NESTING:
            raise Refusal(
                "limit", f"variables are nested past the limit of {limits.NESTING} levels", at=node.span
            )
        if node.is_mapping:
            result = node.holding({key: self.value(child) for key, child in node.value.items()})
        elif node.is_list:
            result = node.holding([self.value(child) for child in node.value])
        else:
            result = self.text(node)
        self.depth -= 1
        if result.size > limits.VALUES or result.depth > limits.NESTING:
            message = f"this expands past the limit of {limits.VALUES:,} values or {limits.NESTING} levels"
            raise Refusal("limit", message, at=node.head)
        return result

    def text(self, node: Node) -> Node:
        if not is_expression(node.value):
            return replace(node, value=node.value.replace("$$", "$"), dynamic=False)
        if name := lone_name(node.value):
            found = self.lookup(name, node)
            return replace(found, span=node.span, key=node.key, origins=_origins(name, found, node))
        origins: list[tuple[str, Span]] = []

        def lookup(name: str) -> Any:
            found = self.lookup(name, node)
            origins.extend(_origins(name, found, node)[-1:])
            return found.plain()

        try:
            value = compute(node.value, lookup)
        except Refusal as refusal:
            raise SpecError([refusal.located(node.span)]) from None
        return _node_of(value, replace(node, dynamic=False, origins=tuple(origins)))

    def lookup(self, name: str, use: Node) -> Node:
        scope = self.scope
        if name in scope.parameters and not use.in_vars:
            return scope.parameters[name]
        if name in scope.built_ins:
            return Node(scope.built_ins[name], use.span)
        if name not in scope.variables:
            raise self.unknown(name, use)
        if name in self.under_way:
            chain = " -> ".join(f"${each}" for each in [*self.under_way[self.under_way.index(name) :], name])
            raise Refusal("recursion", f"`${name}` depends on itself: {chain}", at=scope.variables[name].head)
        if name not in self.done:
            self.under_way.append(name)
            self.done[name] = self.value(scope.variables[name])
            self.under_way.pop()
        return self.done[name]

    def unknown(self, name: str, use: Node) -> Refusal:
        if name in BUILT_INS:
            return Refusal(
                "unknown-variable", f"`${name}` has a value only {BUILT_INS[name][1]}", at=use.span
            )
        visible = [*([] if use.in_vars else self.scope.parameters), *self.scope.variables, *BUILT_INS]
        help = f"define it under `vars`, or use {listing([f'${each}' for each in visible], 'or')}"
        if match := closest(name, visible):
            help = f"did you mean `${match}`?"
        return Refusal("unknown-variable", f"`${name}` is not defined", at=use.span, help=help)


def _origins(name: str, found: Node, use: Node) -> Related:
    if found.span is use.span or found.value is UNKNOWN:
        return ()
    return ((f"`${name}` is {found.describe().replace('`', '')} from here", found.span), *found.origins[-1:])


def _node_of(value: Any, place: Node) -> Node:
    if isinstance(value, dict):
        return place.holding({key: _node_of(item, place.keyed(place.span)) for key, item in value.items()})
    if isinstance(value, list):
        return place.holding([_node_of(item, place) for item in value])
    return replace(place, value=value)


def _in_vars(node: Node) -> Node:
    if node.dynamic and node.is_mapping:
        return node.holding({key: _in_vars(child) for key, child in node.value.items()})
    if node.dynamic and node.is_list:
        return node.holding([_in_vars(child) for child in node.value])
    return replace(node, in_vars=True) if node.dynamic else node
