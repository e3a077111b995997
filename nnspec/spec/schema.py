"""The JSON Schema (draft 7) for editors.

It uses plain `properties` and `if`/`then`, because yaml-language-server ignores `discriminator`
and reports only one branch of a `oneOf`. Whatever `check` accepts, the schema accepts.
`errorMessage` and `defaultSnippets` are extensions that yaml-language-server reads.
"""

from collections.abc import Iterator
from typing import Any

from nnspec.catalog import plugins
from nnspec.catalog.choice import Choice, Settings
from nnspec.catalog.common import Common
from nnspec.catalog.layers import Layer
from nnspec.catalog.sections import Document
from nnspec.diagnostics import Problem, listing
from nnspec.spec.expected import takes, value_schema
from nnspec.spec.long_form import plain
from nnspec.spec.nodes import Node
from nnspec.spec.slots import Slot, keys_of
from nnspec.spec.usage import snippet, typical_arguments

Schema = dict[str, Any]
NOTHING = {"type": "null"}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


EXPRESSION = {"type": "string", "pattern": r"\$[A-Za-z_]"}


def _having(*keys: str) -> Schema:
    return {"anyOf": [{"required": [key]} for key in keys]}


def _refusal(message: str) -> Schema:
    """Nothing that it is applied to is null."""
    return {"type": "null", "errorMessage": message}


def _on_layers(item: Schema) -> Schema:
    return {"properties": {"model": {"properties": {"layers": {"items": item}}}}}


def json_schema() -> Schema:
    for name in plugins.installed():
        plugins.load_installed(name)
    builder = _Builder()
    root = builder.settings(Document, "A spec")
    builder.definitions["built_in_layer"] = _built_in()
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "nnspec",
        "description": "A neural network, its data and its training.",
        **root,
        "allOf": [
            {
                "if": _having("extends", "set"),
                "else": {"required": ["model"], "properties": {"model": {"required": ["layers"]}}},
            },
            {"if": _having("blocks", "extends", "set"), "else": _on_layers(_ref("built_in_layer"))},
            {"if": _having("set"), "else": _on_layers(_complete())},
        ],
        "definitions": dict(sorted(builder.definitions.items())),
    }


def _built_in() -> Schema:
    """With no blocks in sight, an unknown layer is a mistake."""
    message = "There is no such layer. Names are torch's in snake_case; `nnspec explain` lists them."
    known = {"enum": [*Layer.options, *keys_of(Common)], "errorMessage": message}
    inner = {"items": _ref("built_in_layer")}
    group = inner | {"properties": {"layers": inner, "shortcut": inner}}
    return {
        "propertyNames": known,
        "properties": {"sequential": group, "residual": group},
        "if": {"type": "string", "not": EXPRESSION},
        "then": known,
    }


def _complete() -> Schema:
    """Where neither `set` nor `each` can give an argument, one that is absent is a mistake."""
    needs = {
        name: [key for key, each in keys_of(cls).items() if each.field.is_required()]
        for name, cls in Layer.options.items()
    }
    open_ended = _having("each", "repeat", "when")
    arguments = {name: {"if": open_ended, "else": {"required": keys}} for name, keys in needs.items() if keys}
    return {"if": open_ended, "else": {"properties": arguments}}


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
        message = error.schema.get("errorMessage", message) if isinstance(error.schema, dict) else message
        yield Problem("invalid-value", message, span, help="`nnspec check` explains more")


class _Builder:
    def __init__(self) -> None:
        self.definitions: Schema = {}

    def settings(self, cls: type[Settings], title: str) -> Schema:
        # Nothing is required: `extends`, `set`, `each` or `--set` may give it.
        properties = {key: self.key(cls, key) for key in keys_of(cls)}
        message = f"{title} takes " + (
            f"these keys: {', '.join(properties)}." if properties else "no keys of its own."
        )
        return {
            "type": "object",
            "properties": properties,
            "additionalProperties": False,
            "errorMessage": message,
        }

    def key(self, cls: type[Settings], key: str, can_be_empty: bool = False) -> Schema:
        _, slot, field = keys_of(cls)[key]
        schema = self.value(slot, value_schema(cls, key))
        if (
            can_be_empty
            or field.default is None
            or isinstance(field.default, Settings)
            or field.default in ([], {})
        ):
            schema = _either([schema, NOTHING])
        schema = _explained(schema, f"`{key}` must be {takes(cls, key)}.")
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
                    member = self.named(
                        section.__name__.lower(), lambda: self.settings(section, "This section")
                    )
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
        message = {
            "errorMessage": f"Name one {family.family}, with any arguments under it: {', '.join(options)}."
        }
        mapping = {"type": "object", "properties": options, "additionalProperties": False}
        mapping |= {
            "if": {"minProperties": 2, "propertyNames": {"enum": list(options)}},
            "then": _refusal(f"Keep one {family.family}."),
        }
        return _either([_names(family) | message, mapping | message])

    def layer(self) -> Schema:
        common = {
            key: self.named(f"common_{key}", lambda key=key: self.key(Common, key)) for key in keys_of(Common)
        }
        options = {name: self.choice(cls, common) for name, cls in Layer.options.items()}
        beside = f"Only {listing(common, 'or')} can stand beside a layer"
        mapping = {
            "type": "object",
            "properties": options | common,
            "minProperties": 1,
            "if": {"minProperties": 2, "not": _having(*common)},
            "then": _refusal(f"{beside}: indent its arguments further, and start each layer with `-`."),
        }
        snippets = [
            {"label": f"{name} ...", "description": cls.summary(), "bodyText": text}
            for name, cls in Layer.options.items()
            if (text := snippet(name, typical_arguments(cls), cls.short)) != name
        ]
        block = {"type": "string", "description": "A block of your own."}
        return _either([_names(Layer), block, mapping]) | {"defaultSnippets": snippets}

    def choice(self, cls: type[Choice], common: Schema) -> Schema:
        arguments = self.settings(cls, f"`{cls.kind}`")
        own = arguments["properties"]
        arguments["properties"] = own | {key: value for key, value in common.items() if key not in own}
        message = f"`{cls.kind}` takes " + (
            "its arguments by name, as `{argument: value}`." if own else "no value."
        )
        otherwise = _explained(_either([EXPRESSION, NOTHING]), message)
        if cls.short:
            short = self.key(cls, cls.short, can_be_empty=True)
            otherwise = {key: value for key, value in short.items() if key not in ("description", "default")}
        return {"description": cls.summary(), "if": {"type": "object"}, "then": arguments, "else": otherwise}


def _names(family: type[Choice]) -> Schema:
    return {
        "enum": list(family.options),
        "enumDescriptions": [cls.summary() for cls in family.options.values()],
    }


def _explained(schema: Schema, message: str) -> Schema:
    """An editor drops the messages of branches that fail by their type, so such branches become one."""
    members = schema.get("anyOf", [])
    kinds = [each.get("type") for each in members]
    others = [kind for kind in kinds if kind != "string"]
    has_clash = None in kinds or len(set(others)) < len(others) or {"integer", "number"} <= set(others)
    texts = [each for each in members if each.get("type") == "string" and each != EXPRESSION]
    words = [word for each in texts for word in each.get("enum", [each.get("const")])]
    if (
        has_clash
        or None in words
        or (words and set(others) <= {"null"})
        or any("const" in each or "enum" in each for each in members if each not in texts)
    ):
        return {"anyOf": [each if "$ref" in each else {"errorMessage": message} | each for each in members]}
    merged = {key: value for each in members if each not in texts for key, value in each.items()}
    if words:
        merged |= {"pattern": f"{EXPRESSION['pattern']}|^({'|'.join(words)})$", "examples": words}
    return merged | {"type": list(dict.fromkeys(kinds)), "errorMessage": message} if members else {}


def _either(members: list[Schema]) -> Schema:
    if not all(members):
        return {}
    flat: list[Schema] = []
    for member in members:
        flat += [each for each in member.get("anyOf", [member]) if each not in flat]
    return {"anyOf": flat}
