"""The one grammar of every choice: `name`, `name: VALUE` or `name: {argument: value}`."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from nnspec.catalog.choice import Choice
from nnspec.diagnostics import Refusal, Span, closest, listing, suggest
from nnspec.spec.nodes import Node
from nnspec.spec.slots import keys_of


class Written(NamedTuple):
    """A choice in long form, not yet validated."""

    cls: type[Any]
    at: Span  # of its name
    arguments: dict[str, Node]

    def node(self, place: Node) -> Node:
        return place.holding({self.cls.kind: Node(None, place.span, self.at).holding(self.arguments)})


def read_choice(family: type[Choice], node: Node) -> Written:
    if isinstance(node.value, str):
        name, at, value = node.value, node.span, None
    elif node.is_mapping and len(node.value) == 1:
        name, value = next(iter(node.value.items()))
        at = value.head
    else:
        raise _not_a_choice(family, node)
    if name not in family.options:
        raise unknown_name(family, name, at, node)
    cls = family.options[name]
    return Written(cls, at, arguments_of(name, cls.short, keys_of(cls), value))


def arguments_of(name: str, short: str | None, known: Iterable[str], value: Node | None) -> dict[str, Node]:
    if value is None or value.value is None:
        return {}
    if value.is_mapping:
        return dict(value.value)
    if short:
        return {short: value.keyed(None)}
    example = ", ".join(f"{key}: ..." for key in list(known)[:2])
    if not example:
        raise Refusal(
            "invalid-value", f"`{name}` takes no value", at=value.span, help=f"write `{name}` alone"
        )
    message = f"`{name}` has no short form, so it needs its arguments by name"
    raise Refusal("invalid-value", message, at=value.span, help=f"write `{name}: {{{example}}}`")


def unknown_name(
    family: type[Choice], name: str, at: Span, node: Node, others: Iterable[str] = ()
) -> Refusal:
    options = [*family.options, *others]
    aliases = {alias: meant for alias, meant in family.aliases.items() if meant in family.options}
    help = suggest(name, options)
    if match := closest(name, [*options, *aliases]):
        help = f"did you mean `{aliases.get(match, match)}`?"
    if name == "None":
        help = "write `null`, or leave the key out"
    elif name.partition(":")[0] in options:
        help = f"a colon needs a space after it: `{name.replace(':', ': ', 1)}`"
    elif "." in name:
        help = "a spec never imports code; register a module with `@nnspec.layer` and pass `--plugin FILE`"
    message = f"there is no {family.family} `{name}`"
    return Refusal("unknown-name", message, at=at, help=help, related=node.origins)


def _not_a_choice(family: type[Choice], node: Node) -> Refusal:
    names = [key for key in node.value if key in family.options] if node.is_mapping else []
    if len(names) > 1:
        message = f"one {family.family} is needed here, not {listing(names)}"
        return Refusal(
            "conflict", message, at=node.value[names[1]].head, help="keep one; in a list, start each with `-`"
        )
    if names:
        stray = next(key for key in node.value if key != names[0])
        help = f"indent it further, or write `{names[0]}: {{{stray}: ...}}`"
        return Refusal(
            "unknown-key",
            f"`{stray}` stands beside `{names[0]}`, not under it",
            at=node.value[stray].head,
            help=help,
        )
    example = next(iter(family.options))
    message = f"the name of one {family.family} is needed here, not {node.describe()}"
    help = f"write `NAME` or `NAME: {{argument: value}}`, with a name such as `{example}`"
    return Refusal("invalid-value", message, at=node.span, help=help, related=node.origins)
