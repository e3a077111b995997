"""A spec as a run stores it: one file, every choice in long form, and the defaults filled in."""

from typing import Any

from nnspec.catalog.choice import Choice, Settings
from nnspec.catalog.common import Common
from nnspec.diagnostics import SpecError
from nnspec.spec.choices import read_choice
from nnspec.spec.expressions import lone_name
from nnspec.spec.items import read_item
from nnspec.spec.loading import Spec
from nnspec.spec.nodes import Node
from nnspec.spec.slots import ANYTHING, Slot, keys_of
from nnspec.spec.writer import dump


def to_yaml(spec: Spec) -> str:
    return dump(document(spec))


def document(spec: Spec) -> dict[str, Any]:
    """Layers keep their variables and blocks, so the file stays as short as it was written."""
    document: dict[str, Any] = {"nnspec": 1, "name": plain(spec.name), "description": spec.description}
    document["vars"] = {name: node.plain() for name, node in spec.scope.variables.items()}
    document["blocks"] = {
        name: {
            key: _layers(spec, child) if key == "layers" else child.plain()
            for key, child in node.value.items()
        }
        for name, node in (spec.tree.value["blocks"].value if spec.blocks else {}).items()
    }
    model = {key: plain(value) for key, value in spec.model if key != "layers" and value is not None}
    document["model"] = model | {"layers": _layers(spec, spec.model.layers)}
    document["data"] = plain(spec.data)
    document["train"] = plain(spec.train)
    return {key: value for key, value in document.items() if value}


def plain(value: Any) -> Any:
    """Validated settings as they would be written."""
    if isinstance(value, Settings):
        keys = keys_of(type(value))
        written = {
            key: plain(item)
            for key, (attribute, _, field) in keys.items()
            if (item := getattr(value, attribute)) is not None or field.default is not None
        }
        return {value.kind: written} if isinstance(value, Choice) else written
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return value.replace("$", "$$") if isinstance(value, str) else value


def _layers(spec: Spec, node: Node) -> Any:
    return [_item(spec, child) for child in node.value] if node.is_list else node.plain()


def _item(spec: Spec, node: Node) -> Any:
    # A variable or a parameter can stand for a layer or for all its arguments, so those stay as they are.
    names = [lone_name(child.value) for child in (node.value.values() if node.is_mapping else [node])]
    if (node.dynamic and not node.is_mapping) or any(
        name and _could_be_mapping(spec, name) for name in names
    ):
        return node.plain()
    try:
        item = read_item(node, spec.blocks, spec.scope)
    except SpecError:
        return node.plain()
    keys = keys_of(Common) | (keys_of(item.cls) if item.cls else {})
    own = item.cls is not None
    arguments = {
        key: _value(spec, keys[key].slot if own and key in keys else ANYTHING, child)
        for key, child in item.own.items()
    }
    return {
        item.kind: arguments
        | {key: _value(spec, keys[key].slot, child) for key, child in item.common.items()}
    }


def _could_be_mapping(spec: Spec, name: str) -> bool:
    variable = spec.scope.variables.get(name)
    is_parameter = any(name in block.parameters for block in spec.blocks.values())
    return is_parameter or bool(variable and (variable.is_mapping or variable.dynamic))


def _value(spec: Spec, slot: Slot, node: Node) -> Any:
    if slot.layers:
        return _layers(spec, node)
    if slot.section and node.is_mapping:
        keys = keys_of(slot.section)
        return {
            key: _value(spec, keys[key].slot if key in keys else ANYTHING, child)
            for key, child in node.value.items()
        }
    if slot.choice and slot.is_choice(node) and not node.dynamic:
        cls, _, arguments = read_choice(slot.choice, node)
        return {cls.kind: {key: child.plain() for key, child in arguments.items()}}
    return node.plain()
