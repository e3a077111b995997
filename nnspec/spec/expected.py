"""What a key takes, in words."""

from functools import cache
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from nnspec.catalog import limits
from nnspec.catalog.choice import Settings
from nnspec.diagnostics import listing
from nnspec.spec.slots import keys_of

_UNSPOKEN = 1e9  # bounds this large are limits, and only in the way of the usual message


@cache
def value_schema(cls: type[Settings], key: str) -> dict[str, Any]:
    """Pydantic's JSON Schema for one key's value."""
    try:
        return TypeAdapter(keys_of(cls)[key].field.rebuild_annotation()).json_schema()
    except PydanticUserError:  # a plugin's argument of a type that JSON has no word for
        return {}


def takes(cls: type[Settings], key: str) -> str:
    slot, schema = keys_of(cls)[key].slot, value_schema(cls, key)
    if slot.layers:
        return "a list of layers"
    if slot.choice:
        return f"one {slot.choice.family}"
    if slot.items and slot.items.choice:
        return f"a list of {slot.items.choice.family}s"
    if slot.section:
        return expected(schema).replace("a mapping", f"a mapping with {listing(keys_of(slot.section), 'or')}")
    return expected(schema)


def expected(schema: dict[str, Any], many: bool = False) -> str:
    if "anyOf" in schema:
        members = [member for member in schema["anyOf"] if member.get("type") != "null"]
        return ", or ".join(dict.fromkeys(expected(member, many) for member in members))
    if "enum" in schema or "const" in schema:
        return listing(schema.get("enum") or [schema["const"]], "or")
    kind = schema.get("type", "object" if "$ref" in schema else "")
    if kind in ("integer", "number"):
        noun = "whole number" if kind == "integer" else "number"
        return f"{noun}s{_bounds(schema)}" if many else f"a {noun}{_bounds(schema)}"
    if kind == "array":
        count = f"{schema['minItems']} " if schema.get("minItems", -1) == schema.get("maxItems") else ""
        items = expected(schema["items"], many=True) if schema.get("items") else "values"
        count += f"up to {schema['maxItems']} " if "maxItems" in schema and not count else ""
        return f"{'lists' if many else 'a list'} of {count}{items}"
    if kind == "object":
        inner = schema.get("additionalProperties")
        return "a mapping" + (f" to {expected(inner, many=True)}" if isinstance(inner, dict) else "")
    return {"boolean": "`true` or `false`", "string": "text"}.get(kind, "another kind of value")


def _bounds(schema: dict[str, Any]) -> str:
    words = {
        "minimum": "at least",
        "exclusiveMinimum": "above",
        "maximum": "at most",
        "exclusiveMaximum": "below",
    }
    bounds = [
        f"{word} {schema[key]:g}"
        for key, word in words.items()
        if abs(schema.get(key, limits.SIZE)) < _UNSPOKEN
    ]
    return f" ({' and '.join(bounds)})" if bounds else ""
