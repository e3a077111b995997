"""Values that know where they were written."""

from dataclasses import dataclass, replace
from typing import Any

from nnspec.catalog.sizes import UNKNOWN
from nnspec.diagnostics import Span
from nnspec.diagnostics.problem import Related


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    value: Any  # a scalar, a list of nodes, or a dict of them
    span: Span
    key: Span | None = None  # where its key is, in a mapping
    size: int = 1  # the number of values in it, with aliases expanded
    depth: int = 0  # of the collections in it
    dynamic: bool = False  # whether there is an expression in it
    in_vars: bool = False  # written under `vars`, where no block's parameters can be seen
    origins: Related = ()  # the definitions of the variables that gave it

    @property
    def is_mapping(self) -> bool:
        return isinstance(self.value, dict)

    @property
    def is_list(self) -> bool:
        return isinstance(self.value, list)

    @property
    def head(self) -> Span:
        """The smallest place that stands for the whole of it."""
        return self.key or self.span

    def holding(self, children: list[Node] | dict[str, Node]) -> Node:
        """A collection in this node's place."""
        size, depth, dynamic = 1, 0, False
        for child in children.values() if isinstance(children, dict) else children:
            size, depth, dynamic = size + child.size, max(depth, child.depth), dynamic or child.dynamic
        return Node(children, self.span, self.key, size, depth + 1, dynamic, origins=self.origins)

    def keyed(self, key: Span | None) -> Node:
        return replace(self, key=key)

    def plain(self) -> Any:
        if self.is_mapping:
            return {key: child.plain() for key, child in self.value.items()}
        return [child.plain() for child in self.value] if self.is_list else self.value

    def describe(self) -> str:
        """The value as a message names it."""
        value = self.value
        if self.is_mapping or self.is_list:
            return "a mapping" if self.is_mapping else f"a list of {len(value)}" if value else "an empty list"
        if isinstance(value, str):
            return f"the text `{value[:40]}`" if value else "empty text"
        return "nothing" if value is None else f"`{str(value).lower()[:40]}`"


def holds_unknown(value: Any) -> bool:
    return value is UNKNOWN or (isinstance(value, list) and any(map(holds_unknown, value)))
