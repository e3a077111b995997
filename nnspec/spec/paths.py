"""Dotted paths into a spec, for `--set` and `set`, and to find where a value was written."""

from collections.abc import Callable
from dataclasses import replace

from nnspec.catalog.choice import Choice, Settings
from nnspec.catalog.common import Common
from nnspec.catalog.sections import Document
from nnspec.catalog.sweeps import Range
from nnspec.diagnostics import Problems, Refusal, Span, SpecError, suggest
from nnspec.spec.blocks import read_blocks
from nnspec.spec.choices import read_choice
from nnspec.spec.items import Item, default_names, read_item
from nnspec.spec.nodes import Node
from nnspec.spec.scope import Scope
from nnspec.spec.slots import ANYTHING, Slot, keys_of
from nnspec.spec.validation import meant_key


def assign(root: Node, path: str, value: Node) -> Node:
    """`root` with `value` at `path`. The value's key is where the path was written."""
    return _Editor(root, path, value.head, lambda old: value).edit(
        Slot(section=Document), root, path.split(".")
    )


def locate(root: Node, path: str) -> Span:
    """Where the value at `path` was written; or, if it was not, the nearest thing around it."""
    found: list[Node] = []

    def look(old: Node | None) -> Node:
        found.extend([old] if old else [])
        return old or root

    steps = path.split(".")
    while steps and not found:
        try:
            _Editor(root, path, root.span, look).edit(Slot(section=Document), root, steps)
        except SpecError:
            found.clear()
        steps.pop()
    if not found:
        return root.span._replace(end_line=root.span.line, end_column=root.span.column + 1)
    return (
        found[0].head
        if found[0].is_mapping or found[0].span.line != found[0].span.end_line
        else found[0].span
    )


def variables_of(root: Node) -> dict[str, Node]:
    section = root.value.get("vars")
    return section.value if section and section.is_mapping else {}


class _Editor:
    def __init__(self, root: Node, path: str, at: Span, change: Callable[[Node | None], Node]) -> None:
        self.path, self.at, self.change = path, at, change
        self.scope = Scope.of(variables_of(root))
        self.blocks = read_blocks(root.value.get("blocks"), self.scope, Problems())

    def refuse(self, reason: str, help: str | None) -> Refusal:
        return Refusal("invalid-path", f"`{self.path}` leads nowhere: {reason}", at=self.at, help=help)

    def edit(self, slot: Slot, node: Node | None, steps: list[str]) -> Node:
        if not steps:
            return self.change(node)
        node = self.scope.follow(node) if node else Node(None, self.at, self.at)
        if slot.layers:
            return self.layers(node, steps)
        if (
            slot.choice
            and slot.is_choice(node)
            and not (slot.values and self.names_output(slot.choice, node, steps))
        ):
            return self.choice(slot.choice, node, steps)
        if slot.choice and not slot.values:
            raise self.refuse(f"there is no {slot.choice.family} to change", "set its name first")
        if node.is_list:
            return self.items(slot.items or ANYTHING, node, steps)
        children = dict(node.value) if node.is_mapping else {}
        if slot.section:
            if node.value is not None and not node.is_mapping and (node.is_list or slot.path):
                children = {next(iter(keys_of(slot.section))): node}
            return node.holding(self.arguments(slot.section, children, steps))
        if slot.values and slot.values.section is Range:  # the keys of a sweep's space are paths themselves
            cut = len(steps) - (steps[-1] in keys_of(Range) and ".".join(steps[:-1]) in children)
            steps = [".".join(steps[:cut]), *steps[cut:]]
        elif slot.values and "." in (rest := ".".join(steps[:-1])) and rest in children:
            steps = [rest, steps[-1]]  # a pattern in `groups` holds dots
        if not node.is_mapping and node.value is not None and not slot.values:
            raise self.refuse(f"{node.describe()} has no `{steps[0]}`", "end the path before it")
        children[steps[0]] = self.edit(slot.values or ANYTHING, children.get(steps[0]), steps[1:])
        return node.holding(children)

    def names_output(self, family: type[Choice], node: Node, steps: list[str]) -> bool:
        cls = read_choice(family, self.scope.evaluate(node)).cls
        return len(steps) > 1 and steps[0] != cls.kind and steps[0] not in keys_of(cls)

    def arguments(self, cls: type[Settings], given: dict[str, Node], steps: list[str]) -> dict[str, Node]:
        keys, key = keys_of(cls), steps[0]
        if key not in keys:
            subject = f"`{cls.kind}` has" if issubclass(cls, Choice) else "there is"
            raise self.refuse(f"{subject} no key `{key}`", suggest(meant_key(key, list(keys)) or key, keys))
        child, default = given.get(key), keys[key].field.default
        if child is None and steps[1:] and isinstance(default, Choice):
            child = Node(default.kind, self.at, self.at)
        return given | {key: self.edit(keys[key].slot, child, steps[1:])}

    def choice(self, family: type[Choice], node: Node, steps: list[str]) -> Node:
        written = read_choice(family, node if node.is_mapping else self.scope.evaluate(node))
        if steps[0] == written.cls.kind and steps[1:] and steps[0] not in keys_of(written.cls):
            steps = steps[1:]
        return written._replace(arguments=self.arguments(written.cls, written.arguments, steps)).node(node)

    def items(self, slot: Slot, node: Node, steps: list[str]) -> Node:
        if slot.section is None and slot.choice is None and not steps[0].lstrip("-").isdecimal():
            raise self.refuse(f"a list has no `{steps[0]}`", "give a position from 0")
        names = [
            str(next(iter(item.value), "")) if item.is_mapping else str(item.value) for item in node.value
        ]
        index = self.position(steps[0], names)
        return _with_item(node, index, self.edit(slot, node.value[index], steps[1:]))

    def position(self, step: str, names: list[str]) -> int:
        if step in names and not step.isdecimal():
            return names.index(step)
        if step.removeprefix("-").isdecimal() and len(step) < 10:
            if -len(names) <= int(step) < len(names):
                return int(step) % len(names)
            raise self.refuse(f"the list has {len(names)} items", "positions count from 0")
        raise self.refuse(f"no item is called `{step}`", suggest(step, names))

    def layers(self, node: Node, steps: list[str]) -> Node:
        items = [self.item(child) for child in node.value] if node.is_list else []
        names = [
            str(self.scope.evaluate(item.common["name"]).value) if item and "name" in item.common else default
            for item, default in zip(items, default_names(items), strict=True)
        ]
        index = self.position(steps[0], names)
        old, item = node.value[index], items[index]
        if steps[1:]:
            item = self.layer(item or read_item(old, self.blocks, self.scope), steps[1:])
            return _with_item(node, index, item.node(old))
        new = self.change(old)
        if item and "name" in item.common and (other := self.item(new)):  # so that `from` still finds it
            new = replace(other, common={"name": item.common["name"]} | other.common).node(new)
        return _with_item(node, index, new)

    def item(self, node: Node) -> Item | None:
        try:
            return read_item(node, self.blocks, self.scope)
        except SpecError:
            return None  # the graph reports it

    def layer(self, item: Item, steps: list[str]) -> Item:
        known = keys_of(item.cls) if item.cls else self.blocks[item.kind].parameters
        key = steps[0]
        if key not in known and key in keys_of(Common):
            return replace(item, common=self.arguments(Common, item.common, steps))
        if item.cls:
            steps = ["layers", *steps] if key not in known and "layers" in known else steps
            return replace(item, own=self.arguments(item.cls, item.own, steps))
        if key not in known:
            help = f"give one of its parameters, or change every call with `blocks.{item.kind}.layers.{key}`"
            raise self.refuse(f"`{item.kind}` has no parameter `{key}`", help)
        return replace(item, own=item.own | {key: self.edit(ANYTHING, item.own.get(key), steps[1:])})


def _with_item(node: Node, index: int, item: Node) -> Node:
    return node.holding([*node.value[:index], item, *node.value[index + 1 :]])
