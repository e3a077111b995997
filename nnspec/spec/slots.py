"""What each key can hold, read from the catalogue's annotations.

Validation, `--set`, `extends`, the schema and the long form all walk a spec by these.
"""

import types
import typing
from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any

from nnspec.catalog.choice import Choice, RelativePath, Settings
from nnspec.catalog.layers.structure import LayerList
from nnspec.spec.nodes import Node


@dataclass(frozen=True)
class Slot:
    """A key whose type is a union can have several of these."""

    choice: type[Choice] | None = None  # one of this family
    section: type[Settings] | None = None
    items: Slot | None = None  # a list of these
    values: Slot | None = None  # a mapping from free names to these
    layers: bool = False
    path: bool = False

    def is_choice(self, node: Node) -> bool:
        """Whether `node` is one choice, where a mapping of them could also stand."""
        if self.choice is None or node.value is None:
            return False
        if self.values is None or not node.is_mapping:
            return True
        return len(node.value) == 1 and (
            next(iter(node.value)) in self.choice.options
            or not _names_choice(self.choice, *node.value.values())
        )


ANYTHING = Slot()


def _names_choice(family: type[Choice], node: Node) -> bool:
    name = next(iter(node.value), None) if node.is_mapping else node.value
    return isinstance(name, str) and name in family.options


class Key(typing.NamedTuple):
    attribute: str
    slot: Slot
    field: Any  # pydantic's FieldInfo


def keys_of(cls: type[Settings]) -> dict[str, Key]:
    """The keys of a section or the arguments of a choice, as a spec spells them."""
    return _keys_of(cls)


@cache
def _keys_of(cls: type[Settings]) -> dict[str, Key]:
    return {
        field.alias or name: Key(name, _slot(field.rebuild_annotation(), ANYTHING), field)
        for name, field in cls.model_fields.items()
    }


def _slot(annotation: Any, slot: Slot) -> Slot:
    origin, members = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        marked = replace(slot, layers=LayerList in members, path=slot.path or RelativePath in members)
        return _slot(members[0], marked)
    if origin in (typing.Union, types.UnionType):
        for member in members:
            slot = _slot(member, slot)
        return slot
    if origin is list:
        return replace(slot, items=_slot(members[0], ANYTHING))
    if origin is dict:
        return replace(slot, values=_slot(members[1], ANYTHING))
    if origin is None and isinstance(annotation, type) and issubclass(annotation, Settings):
        return (
            replace(slot, choice=annotation)
            if issubclass(annotation, Choice)
            else replace(slot, section=annotation)
        )
    return slot
