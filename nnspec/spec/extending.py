"""`extends` and `set`: from several files to one tree."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from nnspec.catalog import limits
from nnspec.catalog.choice import Choice
from nnspec.catalog.sections import Document
from nnspec.diagnostics import Problems, Refusal, Source, SpecError, suggest
from nnspec.spec.choices import read_choice
from nnspec.spec.nodes import Node
from nnspec.spec.paths import assign, variables_of
from nnspec.spec.reader import parse, read_file
from nnspec.spec.slots import ANYTHING, Slot, keys_of


def assemble(source: Source, problems: Problems) -> Node:
    """The tree of `source` over those that it extends, with its `set` applied."""
    return _assemble(source, problems, (Path(source.name).resolve(),), iter(range(limits.EXTENDED_FILES)))


def _assemble(source: Source, problems: Problems, chain: tuple[Path, ...], budget: Iterator[int]) -> Node:
    root = parse(source, problems)
    if not root.is_mapping:
        message = "the spec is empty" if root.value is None else f"a spec is a mapping, not {root.describe()}"
        raise Refusal(
            "invalid-value", message, at=root.span, help="start with `model:`, and `layers:` under it"
        )
    own = dict(root.value)
    bases, changes = own.pop("extends", None), own.pop("set", None)
    tree = None
    for node in [] if bases is None or bases.value is None else bases.value if bases.is_list else [bases]:
        if not isinstance(node.value, str) or not node.value or "\0" in node.value:
            raise Refusal("invalid-value", f"`extends` takes paths, not {node.describe()}", at=node.span)
        path = Path(os.path.normpath(source.folder / node.value.replace("$$", "$")))
        if path.resolve() in chain:
            raise Refusal(
                "recursion", f"`{node.value}` extends itself", at=node.span, help="remove one `extends`"
            )
        if next(budget, None) is None:
            raise Refusal(
                "limit", f"`extends` reads more than the limit of {limits.EXTENDED_FILES} files", at=node.span
            )
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        base = _assemble(read_file(shown, node.span), problems, (*chain, path.resolve()), budget)
        base = base.holding({key: child for key, child in base.value.items() if key != "name"})
        tree = _merge(Slot(section=Document), tree, base)
    tree = _merge(Slot(section=Document), tree, root.holding(own))
    if changes and changes.value is not None and not changes.is_mapping:
        help = "write `set: {train.epochs: 3}`, say"
        raise Refusal(
            "invalid-value", f"`set` must be a mapping, not {changes.describe()}", at=changes.span, help=help
        )
    return apply(tree, list(changes.value.items()) if changes and changes.value else [], problems)


def apply(tree: Node, changes: list[tuple[str, Node]], problems: Problems) -> Node:
    """`tree` with each value put at its path."""
    before = variables_of(tree)
    for path, value in changes:
        try:
            tree = assign(tree, path, value)
        except SpecError as error:
            problems.extend(error)
    for name, node in variables_of(tree).items():
        if name not in before and not _mentions(tree, re.compile(rf"\${re.escape(name)}\b")):
            problems.report(
                "no-effect", f"the spec has no variable `{name}`", node.head, suggest(name, before)
            )
    return tree


def _mentions(node: Node, pattern: re.Pattern[str]) -> bool:
    if not node.dynamic:
        return False
    if isinstance(node.value, str):
        return bool(pattern.search(node.value))
    return any(
        _mentions(child, pattern) for child in (node.value.values() if node.is_mapping else node.value)
    )


def _merge(slot: Slot, old: Node | None, new: Node) -> Node:
    if old is None:
        return new
    if slot.choice and (slot.is_choice(old) or slot.is_choice(new)):
        try:
            before, after = read_choice(slot.choice, old), read_choice(slot.choice, new)
        except Refusal:
            return new  # validation reports it, unless it is an expression
        if before.cls is not after.cls:
            return new
        return after._replace(
            arguments=_merge_keys(Slot(section=after.cls), before.arguments, after.arguments)
        ).node(new)
    if not (old.is_mapping and new.is_mapping):
        return new
    if slot == ANYTHING and len(old.value) == len(new.value) == 1:  # a variable can hold a choice
        names = {*old.value, *new.value}
        if len(names) == 2 and any(names <= family.options.keys() for family in Choice.__subclasses__()):
            return new
    return new.holding(_merge_keys(slot, old.value, new.value))


def _merge_keys(slot: Slot, old: dict[str, Node], new: dict[str, Node]) -> dict[str, Node]:
    keys = keys_of(slot.section) if slot.section else {}
    inner = slot.values or ANYTHING
    merged = {
        key: _merge(keys[key].slot if key in keys else inner, old.get(key), node) for key, node in new.items()
    }
    return old | merged
