"""An item's copies, and a block's arguments."""

from contextlib import suppress
from dataclasses import replace

from nnspec.catalog import limits
from nnspec.catalog.common import COMMON_KEYS
from nnspec.catalog.sizes import UNKNOWN
from nnspec.diagnostics import Problems, Refusal, SpecError, listing
from nnspec.spec.blocks import Definition
from nnspec.spec.items import Item, read_item
from nnspec.spec.nodes import Node
from nnspec.spec.scope import Scope
from nnspec.spec.validation import Failed, unknown_key


def list_of(node: Node, scope: Scope) -> list[Node]:
    node = scope.follow(node)
    node = node if node.is_list or node.is_mapping else scope.evaluate(node)
    if node.value is UNKNOWN:
        raise Failed
    if not node.is_list:
        message = f"a list of layers is needed here, not {node.describe()}"
        raise Refusal(
            "invalid-value", message, at=node.head, help="start each layer with `-`", related=node.origins
        )
    return node.value


def columns_of(item: Item, scope: Scope) -> dict[str, list[Node]]:
    """The lists under `each`, with their values not yet evaluated."""
    each = scope.follow(item.common["each"])
    help = "write `each: {ARGUMENT: [first, second]}`"
    if not each.is_mapping or not each.value:
        raise Refusal(
            "invalid-value",
            f"`each` needs a mapping of lists, not {each.describe()}",
            at=each.span,
            help=help,
        )
    columns: dict[str, list[Node]] = {}
    for key, written in each.value.items():
        node = scope.follow(written)
        node = node if node.is_list else scope.evaluate(node)
        if node.value is UNKNOWN:
            raise Failed
        if not node.is_list:
            raise Refusal(
                "invalid-value", f"`each` needs a list, not {node.describe()}", at=node.span, help=help
            )
        if key in item.own or key in item.common:
            related = (("and here", (item.own | item.common)[key].head),)
            raise Refusal(
                "duplicate-key",
                f"`{key}` is given twice",
                at=written.head,
                help="remove one",
                related=related,
            )
        if key in ("name", "from", "repeat", "each"):
            raise Refusal(
                "conflict",
                f"`{key}` cannot differ between copies",
                at=written.head,
                help="move it out of `each`",
            )
        first = next(iter(columns), key)
        columns[key] = [value.keyed(written.head) for value in node.value]
        if len(columns[key]) != len(columns[first]):
            message = f"`{key}` has {len(columns[key])} values, but `{first}` has {len(columns[first])}"
            raise Refusal("conflict", message, at=node.span, help="make the lists equally long")
    return columns


def with_arguments(item: Item, values: dict[str, Node], known: set[str]) -> Item:
    common = {key: node for key, node in values.items() if key in COMMON_KEYS and key not in known}
    own = {key: node for key, node in values.items() if key not in common}
    return replace(item, own=item.own | own, common=item.common | common)


def bind(item: Item, block: Definition, scope: Scope, problems: Problems) -> dict[str, Node]:
    """The block's parameters. A default can use the parameters before it."""
    if block.layers is None:
        raise Failed
    options = [*block.parameters, *COMMON_KEYS]
    errors: list[SpecError] = [
        unknown_key(f"`{item.kind}`", key, node, options)
        for key, node in item.own.items()
        if key not in block.parameters
    ]
    missing = [name for name, default in block.parameters.items() if default is None and name not in item.own]
    if missing and not errors:
        related = (("defined here", block.at),)
        help = f"write `{item.kind}: {{{missing[0]}: ...}}`"
        errors.append(
            Refusal(
                "missing-key",
                f"`{item.kind}` needs {listing(missing)}",
                at=item.at,
                help=help,
                related=related,
            )
        )
    bound: dict[str, Node] = {}
    for name, default in block.parameters.items():
        try:
            if name in item.own:
                bound[name] = scope.evaluate(item.own[name])
            elif default and not errors:
                bound[name] = replace(scope, parameters=bound).evaluate(default)
        except SpecError as error:
            errors.append(error)
    for each in errors:
        problems.extend(each)
    if errors:
        raise Failed
    return bound


def fewest_steps(
    layers: Node | None, blocks: dict[str, Definition], scope: Scope, known: dict[str, int], depth: int = 0
) -> int:
    """How many items a list expands to at least. Blocks that double at each level are refused by this count."""
    total = 0
    for node in layers.value if layers and layers.is_list and depth <= limits.BLOCK_NESTING else ():
        total += 1
        kind = (
            node.value
            if isinstance(node.value, str)
            else next(iter(node.value), None)
            if node.is_mapping
            else None
        )
        if kind in blocks:
            with suppress(SpecError, Failed):
                if not read_item(node, blocks, scope).common.keys() & {"when", "repeat", "each"}:
                    if kind not in known:
                        known[kind] = 0  # in case it calls itself
                        known[kind] = fewest_steps(blocks[kind].layers, blocks, scope, known, depth + 1)
                    total += known[kind]
    return total
