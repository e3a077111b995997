"""One item of a list of layers: a layer or a block's call, with the arguments that all of them share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from nnspec.catalog import plugins
from nnspec.catalog.common import COMMON_KEYS
from nnspec.catalog.layers import Layer
from nnspec.catalog.sizes import UNKNOWN
from nnspec.diagnostics import Refusal, Span, closest
from nnspec.spec.blocks import Definition
from nnspec.spec.choices import arguments_of, unknown_name
from nnspec.spec.nodes import Node
from nnspec.spec.scope import Scope
from nnspec.spec.slots import keys_of
from nnspec.spec.validation import Failed


@dataclass(frozen=True)
class Item:
    kind: str
    at: Span  # of its kind
    cls: type[Any] | None  # None for a block
    own: dict[str, Node]
    common: dict[str, Node]

    def node(self, place: Node) -> Node:
        """The item in long form."""
        return place.holding({self.kind: Node(None, place.span, self.at).holding(self.own | self.common)})


def read_item(node: Node, blocks: dict[str, Definition], scope: Scope) -> Item:
    node = scope.follow(node)
    if not node.is_mapping:
        node = scope.evaluate(node)
    if node.value is UNKNOWN:
        raise Failed
    siblings: dict[str, Node] = {}
    if isinstance(node.value, str):
        kind, at, value = node.value, node.span, None
    elif node.is_mapping:
        kind = _kind(node, blocks)
        siblings = {key: child for key, child in node.value.items() if key != kind}
        at, value = node.value[kind].head, scope.follow(node.value[kind])
    else:
        help = (
            "write a name such as `relu`, or `linear: 10`"
            if not node.is_list
            else "put the list under `sequential`"
        )
        raise Refusal(
            "invalid-value", f"a layer is needed here, not {node.describe()}", at=node.span, help=help
        )

    if kind not in blocks and kind not in Layer.options:
        if kind not in plugins.installed():
            raise unknown_name(Layer, kind, at, node, [*blocks, *plugins.installed()])
        plugins.load_installed(kind)
    cls = None if kind in blocks else Layer.options[kind]
    known = list(keys_of(cls) if cls else blocks[kind].parameters)
    arguments = arguments_of(kind, cls.short if cls else next(iter(known), None), known, value)
    for key, child in siblings.items():
        if key in arguments:
            first = (("first here", arguments[key].head),)
            raise Refusal(
                "duplicate-key", f"`{key}` is given twice", at=child.head, help="remove one", related=first
            )
    arguments |= siblings
    common = {key: arguments.pop(key) for key in list(arguments) if key in COMMON_KEYS and key not in known}
    return Item(kind, at, cls, arguments, common)


def _kind(node: Node, blocks: dict[str, Definition]) -> str:
    keys = [key for key in node.value if key not in COMMON_KEYS]
    if len(keys) == 1:
        return keys[0]
    if not keys:
        help = "remove the `-` before it, to give these to the layer above"
        raise Refusal("missing-key", "this item names no layer", at=node.span, help=help)
    kinds = [key for key in keys if key in Layer.options or key in blocks]
    if not kinds:
        if "type" in keys:
            help = f"write `{node.value['type'].plain()}: {{argument: value}}`"
            raise Refusal("unknown-key", "a layer's type is its key", at=node.value["type"].head, help=help)
        return keys[0]
    kind = kinds[0]
    stray = next(key for key in keys if key != kind)
    at, related = node.value[stray].head, (("this item's layer", node.value[kind].head),)
    known = blocks[kind].parameters if kind in blocks else keys_of(Layer.options[kind])
    if stray in kinds and stray not in known:
        message = f"`{kind}` and `{stray}` share one list item"
        raise Refusal("merged-layers", message, at=at, help=f"put a `-` before `{stray}`", related=related)
    help = f"indent it further, or write `{kind}: {{{stray}: ...}}`"
    if stray not in known and (match := closest(stray, COMMON_KEYS)):
        help = f"did you mean `{match}`?"
    raise Refusal(
        "unknown-key", f"`{stray}` stands beside `{kind}`, not under it", at=at, help=help, related=related
    )


def default_names(items: Iterable[Item | None]) -> Iterator[str]:
    """`TYPE_N` for each item, counting all of that type in the list."""
    counts: dict[str, int] = {}
    for item in items:
        kind = item.kind if item else "layer"
        counts[kind] = counts.get(kind, 0) + 1
        yield f"{kind}_{counts[kind]}"
