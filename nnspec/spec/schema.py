"""The JSON Schema (draft 7) for editors.

It uses plain `properties` and `if`/`then`, because yaml-language-server ignores `discriminator`
and reports only one branch of a `oneOf`. Whatever `check` accepts, the schema accepts.
"""

from collections.abc import Iterator
from typing import Any

from nnspec.catalog import plugins
from nnspec.catalog.choice import Choice, Settings
from nnspec.catalog.common import Common
from nnspec.catalog.layers import Layer
from nnspec.catalog.sections import Document
from nnspec.diagnostics import Problem
from nnspec.spec.expected import value_schema
from nnspec.spec.long_form import plain
from nnspec.spec.nodes import Node
from nnspec.spec.slots import Slot, keys_of

Schema = dict[str, Any]
NOTHING = {"type": "null"}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


EXPRESSION = _ref("expression")


def json_schema() -> Schema:
    for name in plugins.installed():
        plugins.load_installed(name)
    builder = _Builder()
    root = builder.settings(Document)
    known = {"enum": [*Layer.options, *keys_of(Common)]}
    plain_items = {
        "items": {"propertyNames": known, "if": {"type": "string"}, "then": {"anyOf": [known, EXPRESSION]}}
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "nnspec",
        "description": "A neural network, its data and its training.",
        **root,
        "allOf": [
            {"if": {"required": ["extends"]}, "else": {"required": ["model"]}},
            {  # with no blocks in sight, an unknown layer is a mistake
                "if": {"anyOf": [{"required": ["blocks"]}, {"required": ["extends"]}]},
                "else": {"properties": {"model": {"properties": {"layers": plain_items}}}},
            },
        ],
        "definitions": dict(sorted(builder.definitions.items())),
    }


def schema_problems(tree: Node) -> Iterator[Problem]:
    """What jsonschema finds in one file, as an editor would."""
    from jsonschema import Draft7Validator
    from jsonschema.exceptions import best_match

    for found in Draft7Validator(json_schema()).iter_errors(tree.plain()):
        error, node = best_match([found]), tree
        for step in error.absolute_path:
            node = node.value[step]
        span = node.head if node.is_mapping else node.span
        if error.validator == "additionalProperties":
            span = next(
                child.head for key, child in node.value.items() if key not in error.schema["properties"]
            )
        message = error.message if len(error.message) < 200 else f"{node.describe()} is not valid here"
        yield Problem("invalid-value", message, span, help="`nnspec check` explains more")


class _Builder:
    def __init__(self) -> None:
        self.definitions: Schema = {"expression": {"type": "string", "pattern": r"\$[A-Za-z_]"}}

    def settings(self, cls: type[Settings]) -> Schema:
        # Nothing is required: `extends`, `set`, `each` or `--set` may give it.
        properties = {key: self.key(cls, key) for key in keys_of(cls)}
        return {"type": "object", "properties": properties, "additionalProperties": False}

    def key(self, cls: type[Settings], key: str) -> Schema:
        _, slot, field = keys_of(cls)[key]
        schema = self.value(slot, value_schema(cls, key))
        if field.default is None or isinstance(field.default, Settings) or field.default in ([], {}):
            schema = _either([schema, NOTHING])
        about = {"description": field.description} if field.description else {}
        unset = field.default is None or field.is_required() or field.json_schema_extra
        if not unset and not issubclass(cls, plugins.Plugin):  # whose defaults need not be JSON
            about["default"] = plain(field.default)
        return about | (schema if "$ref" not in schema else {"allOf": [schema]})

    def value(self, slot: Slot, schema: Schema) -> Schema:
        """Pydantic's schema of a value, with the grammar of choices and expressions put in."""
        if slot.layers:
            return _either([{"type": "array", "items": self.named("layer", self.layer)}, EXPRESSION])
        members = []
        for member in schema.get("anyOf", [schema]):
            member = {key: value for key, value in member.items() if key not in ("$defs", "title")}
            if "$ref" in member or "properties" in member:
                if family := slot.choice:
                    member = self.named(family.family, lambda: self.family(family))
                elif section := slot.section:
                    member = self.named(section.__name__.lower(), lambda: self.settings(section))
                else:
                    member = {}
            elif slot.items and member.get("items"):
                member["items"] = self.value(slot.items, member["items"])
            elif slot.values and isinstance(member.get("additionalProperties"), dict):
                member["additionalProperties"] = self.value(slot.values, member["additionalProperties"])
            members.append(member)
        return _either([*members, EXPRESSION]) if all(members) else {}

    def named(self, name: str, build: Any) -> Schema:
        if name not in self.definitions:
            self.definitions[name] = {}  # layers hold layers
            self.definitions[name] = build()
        return _ref(name)

    def family(self, family: type[Choice]) -> Schema:
        options = {name: self.choice(cls, {}) for name, cls in family.options.items()}
        mapping = {"type": "object", "properties": options, "additionalProperties": False, "maxProperties": 1}
        return _either([_names(family), mapping])

    def layer(self) -> Schema:
        common = {
            key: self.named(f"common_{key}", lambda key=key: self.key(Common, key)) for key in keys_of(Common)
        }
        options = {name: self.choice(cls, common) for name, cls in Layer.options.items()}
        mapping = {"type": "object", "properties": options | common, "minProperties": 1}
        return _either([_names(Layer), {"type": "string", "description": "A block of your own."}, mapping])

    def choice(self, cls: type[Choice], common: Schema) -> Schema:
        arguments = self.settings(cls)
        own = arguments["properties"]
        arguments["properties"] = own | {key: value for key, value in common.items() if key not in own}
        short = (
            {key: own[cls.short][key] for key in ("anyOf",) if key in own[cls.short]}
            if cls.short
            else EXPRESSION
        )
        otherwise = _either([short, NOTHING]) if short else {}
        return {"description": cls.summary(), "if": {"type": "object"}, "then": arguments, "else": otherwise}


def _names(family: type[Choice]) -> Schema:
    return {
        "enum": list(family.options),
        "enumDescriptions": [cls.summary() for cls in family.options.values()],
    }


def _either(members: list[Schema]) -> Schema:
    if not all(members):
        return {}
    flat: list[Schema] = []
    for member in members:
        flat += [each for each in member.get("anyOf", [member]) if each not in flat]
    return {"anyOf": flat}
