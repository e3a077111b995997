"""Things that differ only in some values become one definition with parameters."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

Column = tuple[Any, ...]  # one value for each instance


def unused(name: str, taken: Container[str], joint: str = "_") -> str:
    number, candidate = 1, name
    while candidate in taken:
        candidate = f"{name}{joint}{(number := number + 1)}"
    return candidate


def parametrized(
    columns: Sequence[tuple[str, Column]],
    known: Mapping[str, Column],
    reserved: Iterable[str],
    sign: str = "",
) -> tuple[dict[str, Column], list[str | None]]:
    """The parameters, and an expression over them for each column; None where all its values agree.

    A parameter is named after the `known` column that it equals, or else after its first column.
    """
    parameters: dict[str, Column] = {}
    roles: dict[str, str] = {}  # a width follows only from a width, however the numbers fall
    expressions: list[str | None] = []
    for name, values in columns:
        if len(set(map(repr, values))) == 1:
            expressions.append(None)
            continue
        found = next((sign + each for each, given in parameters.items() if repr(given) == repr(values)), None)
        own = next((each for each, given in known.items() if repr(given) == repr(values)), None)
        role = (
            "width"
            if re.search("channels|features|dim|embed", name)
            else "window"
            if re.search("kernel|padding", name)
            else name
        )
        for each, given in parameters.items():
            if not (found or own) and roles[each] == role and (step := _relation(given, values)):
                found = f"{sign}{each} {step}"
        if not found:
            name = unused(own or name, {*parameters, *reserved})
            parameters[name], roles[name], found = values, role, sign + name
        expressions.append(found)
    return parameters, expressions


def _relation(given: Column, values: Column) -> str | None:
    if not all(type(each) is int for each in (*given, *values)) or not all(given):
        return None
    if (
        len({value / each for each, value in zip(given, values, strict=True)}) == 1
        and not values[0] % given[0]
    ):
        return f"* {values[0] // given[0]}"
    return (
        "// 2"
        if all(each // 2 == value for each, value in zip(given, values, strict=True)) and min(given) != 2
        else None
    )
