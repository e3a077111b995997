"""The words that can stand at a place in a spec. Completion lists them; hover and definition look one up."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from nnspec.catalog.choice import Choice, Settings
from nnspec.catalog.common import Common
from nnspec.catalog.layers import Layer
from nnspec.catalog.sections import Document
from nnspec.diagnostics import Problems, Span, SpecError
from nnspec.editor.analysis import Analysis, readable
from nnspec.reference.entries import arguments, keys_table
from nnspec.spec.blocks import Definition, read_blocks
from nnspec.spec.expected import value_schema
from nnspec.spec.items import Item, default_names, read_item
from nnspec.spec.nodes import Node
from nnspec.spec.paths import variables_of
from nnspec.spec.scope import BUILT_INS, Scope
from nnspec.spec.slots import ANYTHING, Slot, keys_of
from nnspec.spec.usage import snippet, typical_arguments
from nnspec.spec.writer import flow

_MARK = "nnspec_cursor"
Steps = list[str | int]
Field = tuple[type[Settings], str] | None  # whose value this is


class Offer(NamedTuple):
    word: str
    role: Literal["choice", "key", "variable", "name", "value"]
    text: str = ""  # Markdown
    snippet: str | None = None  # what to insert where nothing follows the word yet
    at: Span | None = None  # of its definition


class Word(NamedTuple):
    line: int  # these count from 0
    start: int
    end: int
    text: str
    is_key: bool  # whether a colon follows it already


def word_at(lines: list[str], line: int, column: int) -> Word:
    text = lines[line] if line < len(lines) else ""
    match = next(
        (each for each in re.finditer(r"\$\w*|\w+", text) if each.start() <= column <= each.end()), None
    )
    start, end = match.span() if match else (column, column)
    return Word(line, start, end, text[start:end], text[end : end + 1] == ":")


def offers(analysis: Analysis, lines: list[str], word: Word) -> list[Offer]:
    """A mark takes the word's place, and the parser says where in the tree it stands."""
    line = lines[word.line] if word.line < len(lines) else ""
    before, after = line[: word.start].ljust(word.start), line[word.end :]
    colon = ":" * (not before.strip() and not after.strip())
    marked = "\n".join([*lines[: word.line], before + _MARK + colon + after, *lines[word.line + 1 :]])
    if not (found := readable(analysis.path, marked, keep=word.line)) or not (trail := _trail(found[1])):
        return []
    steps, is_key = trail
    tree = found[1] if found[1].is_mapping else found[1].holding({})
    spec = analysis.spec
    scope = Scope.of((spec.scope.variables if spec else {}) | variables_of(tree))
    blocks = (spec.blocks if spec else {}) | read_blocks(tree.value.get("blocks"), scope, Problems())
    block = blocks.get(str(steps[1])) if steps[:1] == ["blocks"] and steps[1:] else None
    walk = _Walk(analysis, scope, blocks, block, is_key, before.rstrip().endswith(":"), [])
    if word.text.startswith("$"):
        return list(walk.variables())
    return [
        each for each in walk.value(Slot(section=Document), found[1], steps, None) if _MARK not in each.word
    ]


def _trail(node: Node) -> tuple[Steps, bool] | None:
    """The way to the mark, and whether it is a key."""
    if not node.is_mapping and not node.is_list:
        return ([], False) if _MARK in str(node.value) else None
    for step, child in node.value.items() if node.is_mapping else enumerate(node.value):
        if _MARK in str(step):
            return [step], True
        if found := _trail(child):
            return [step, *found[0]], found[1]
    return None


@dataclass
class _Walk:
    analysis: Analysis
    scope: Scope
    blocks: dict[str, Definition]
    block: Definition | None  # that the mark is in
    is_key: bool
    follows_colon: bool  # then a mapping needs braces
    lists: list[list[Node]]  # the layers before the mark, in each list around it

    def at_key(self, steps: Steps) -> bool:
        return self.is_key and len(steps) == 1

    def value(self, slot: Slot, node: Node, steps: Steps, field: Field) -> Iterator[Offer]:
        if slot.layers and node.is_list:
            self.lists.append(node.value[: int(steps[0])])
            yield from self.item(node.value[steps[0]], steps[1:])
        elif slot.choice and (not steps or self.at_key(steps)):
            yield from self.choices(slot.choice)
        elif slot.choice and steps[0] in slot.choice.options:
            yield from self.arguments(slot.choice.options[str(steps[0])], node.value[steps[0]], steps[1:])
        elif slot.section and node.is_mapping:
            yield from self.arguments(slot.section, node, steps)
        elif field == (Common, "from") or (field and field[1] in ("tie", "layer", "outputs")):
            yield from self.names()
        elif steps and not self.at_key(steps):
            inner = slot.items if node.is_list else slot.values
            yield from self.value(inner or ANYTHING, node.value[steps[0]], steps[1:], field)
        elif field and not steps:
            schema = value_schema(*field)
            for member in schema.get("anyOf", [schema]):
                options = (
                    [True, False]
                    if member.get("type") == "boolean"
                    else member.get("enum", [member.get("const")])
                )
                yield from (Offer(flow(each), "value") for each in options if each is not None)

    def choices(self, family: type[Choice]) -> Iterator[Offer]:
        for name, cls in family.options.items():
            text = f"**{name}** ({family.family}): {cls.summary()}\n\n{keys_table(cls)}"
            yield Offer(
                name, "choice", text, self.braced(name, snippet(name, typical_arguments(cls), cls.short))
            )

    def braced(self, name: str, text: str) -> str:
        return f"{{{text}}}" if self.follows_colon and text != name else text

    def keys(self, cls: type[Settings], given: Any) -> Iterator[Offer]:
        for each in arguments(cls):
            if each.name not in given:
                default = each.default.replace("`", "by default `", 1)
                text = f"**{each.name}**: {'; '.join(filter(None, [each.takes, default]))}\n\n{each.meaning}"
                yield Offer(each.name, "key", text, f"{each.name}: ")

    def arguments(self, cls: type[Settings], node: Node, steps: Steps) -> Iterator[Offer]:
        keys = keys_of(cls)
        if self.at_key(steps):
            yield from self.keys(cls, node.value)
        elif node.is_mapping and steps[0] in keys:
            key = str(steps[0])
            if key == "outputs" and (layers := node.value.get("layers")) and layers.is_list:
                self.lists.append(layers.value)
            yield from self.value(keys[key].slot, node.value[key], steps[1:], (cls, key))
        elif not node.is_mapping and (short := getattr(cls, "short", None)):
            yield from self.value(keys[short].slot, node, steps, (cls, short))

    def item(self, node: Node, steps: Steps) -> Iterator[Offer]:
        kind = (
            next((key for key in node.value if key in Layer.options or key in self.blocks), None)
            if node.is_mapping
            else None
        )
        if not steps or (self.at_key(steps) and kind is None):
            yield from self.choices(Layer)
            for name, block in self.blocks.items():
                needed = {key: key for key, default in block.parameters.items() if default is None}
                listed = ", ".join(
                    key if value is None else f"{key}: {flow(value.plain())}"
                    for key, value in block.parameters.items()
                )
                text = f"**{name}** (block)" + (f": `{listed}`" if listed else "")
                yield Offer(
                    name, "choice", text, snippet(name, needed, next(iter(block.parameters), None)), block.at
                )
        elif steps[0] != kind or kind is None:
            yield from self.arguments(Common, node, steps) if node.is_mapping else ()
        else:
            yield from self.call(kind, node.value[kind], steps[1:])

    def call(self, kind: str, node: Node, steps: Steps) -> Iterator[Offer]:
        own = self.blocks[kind].parameters if kind in self.blocks else keys_of(Layer.options[kind])
        is_each = steps[:1] == ["each"] and self.at_key(steps[1:])
        node, steps = (node.value["each"], steps[1:]) if is_each else (node, steps)
        if kind not in self.blocks:
            yield from self.arguments(Layer.options[kind], node, steps)
        elif self.at_key(steps):
            yield from (
                Offer(key, "key", f"**{key}**: a parameter of `{kind}`", f"{key}: ", self.blocks[kind].at)
                for key in own
                if key not in node.value
            )
        if node.is_mapping and not is_each and steps[0] not in own:
            yield from (
                each
                for each in self.arguments(Common, node, steps)
                if each.role != "key" or each.word not in own
            )

    def names(self) -> Iterator[Offer]:
        graph, uses = self.analysis.graph, {at[1:3]: each[0] for at, each in self.analysis.uses().items()}
        for nodes in reversed(self.lists):
            items = [self.read(each) for each in nodes]
            for item, default in reversed(list(zip(items, default_names(items), strict=True))):
                if item:
                    name, use = item.common.get("name"), uses.get(item.at[1:3])
                    text = f"`{item.kind}`" + (f", which gives {use.output}" if use and use.output else "")
                    yield Offer(
                        str(name.value) if name else default,
                        "name",
                        text,
                        None,
                        name.span if name else item.at,
                    )
        if self.block:
            yield from (
                Offer(each, "name", "The block's input.", None, self.block.at)
                for each in self.block.inputs or ["input"]
            )
        elif graph and (spec := self.analysis.spec):
            for each, x in graph.inputs.items():
                at = spec.where(f"model.inputs.{each}" if spec.model.inputs else "model.input")
                yield Offer(each, "name", f"The model's input: {x or '?'}", None, at)

    def read(self, node: Node) -> Item | None:
        try:
            return read_item(node, self.blocks, self.scope)
        except SpecError:
            return None

    def variables(self) -> Iterator[Offer]:
        if self.block:
            for name, default in self.block.parameters.items():
                yield Offer(
                    f"${name}",
                    "variable",
                    "A parameter of this block.",
                    None,
                    default.head if default else self.block.at,
                )
        for name, node in self.scope.variables.items():
            yield Offer(f"${name}", "variable", f"`{flow(node.plain())[:200]}`", None, node.head)
        yield from (Offer(f"${name}", "variable", meaning) for name, (meaning, _) in BUILT_INS.items())
