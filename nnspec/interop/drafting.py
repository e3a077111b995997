"""Rows as a readable spec: submodules that repeat become blocks, and what a spec infers is left out."""

import keyword
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from nnspec.catalog.common import COMMON_KEYS
from nnspec.catalog.layers import Layer
from nnspec.catalog.layers.activations import Activation
from nnspec.interop.rows import Row
from nnspec.interop.sharing import parametrized, unused
from nnspec.interop.tracing import Scope
from nnspec.spec.names import RESERVED
from nnspec.spec.scope import BUILT_INS
from nnspec.spec.writer import flow


@dataclass(eq=False)
class _Item:
    kind: str
    arguments: dict[str, Any]
    sources: list[Row]
    rows: list[Row]  # the last one is its output
    scopes: tuple[Scope, ...]
    path: str  # of its module, if it is worth a name
    common: dict[str, Any] = field(default_factory=dict)


class Draft:
    def __init__(self, inputs: dict[Row, str], rows: list[Row], outputs: list[Row]) -> None:
        self.readers: dict[Row, list[Row | None]] = {row: [] for row in (*inputs, *rows)}
        for row in rows:
            for source in row.sources:
                self.readers[source].append(row)
        for row in outputs:
            self.readers[row].append(None)
        self.shared = {each for row in rows if row.shares for each in (row, row.shares)}
        self.blocks: dict[str, tuple[list[str], list[str], list[str]]] = {}  # parameters, inputs, lines
        items = self._activated([_item(row) for row in rows])
        self.heights = _heights(items)
        for height in range(max(self.heights.values(), default=-1) + 1):
            items = self._blocked(items, height)
        named = {*(outputs if outputs != rows[-1:] else ()), *(row.shares for row in rows if row.shares)}
        self.layers, names = self._wired(items, inputs, named, "")
        self.outputs = [names[each] for each in outputs] if outputs != rows[-1:] else []

    def _activated(self, items: list[_Item]) -> list[_Item]:
        """An activation joins the layer before it, in the same module."""
        found: list[_Item] = []
        for item in items:
            before = found[-1] if found else None
            if (
                before
                and item.kind in Activation.options
                and before.kind not in Activation.options
                and not (item.rows[0].weights or self.shared & {*item.rows, *before.rows})
                and self.readers[before.rows[-1]] == item.rows
                and before.scopes == item.scopes
                and "activation" not in before.arguments | before.common
            ):
                before.common["activation"] = _choice(item.kind, _changed(item.kind, item.arguments))
                before.rows += item.rows
            else:
                found.append(item)
        return found

    def _blocked(self, items: list[_Item], height: int) -> list[_Item]:
        """The calls of modules of this height, where they repeat, become calls of blocks."""

        def scope_of(item: _Item) -> Scope | None:
            return next((each for each in item.scopes if self.heights[each] == height), None)

        runs = [(scope, list(own)) for scope, own in groupby(items, scope_of)]
        alike: dict[str, list[tuple[Scope, list[_Item], list[Row]]]] = {}
        for scope, own in runs:
            own = own[own[0].kind == "concat" :]  # with it, each call would have another number of inputs
            rows = {row for item in own for row in item.rows}
            given = [
                row for row in dict.fromkeys(each for item in own for each in item.sources) if row not in rows
            ]
            is_sealed = all(rows.issuperset(self.readers[item.rows[-1]]) for item in own[:-1])
            if scope and len(own) > 1 and is_sealed and not rows & self.shared:
                wired = self._wired(own, _input_names(given), set(), scope.path, join=False)[0]
                outline = [(each.kind, [*each.arguments], each.common) for each in wired]
                alike.setdefault(repr((scope.type, outline)), []).append((scope, own, given))
        types = Counter(scope.type for each in alike.values() for scope, _, _ in each)
        calls: dict[_Item, _Item | None] = {}
        for instances in sorted(alike.values(), key=len, reverse=True):
            scope = instances[0][0]
            is_container = scope.type.__module__.startswith("torch.nn")
            if is_container and any(each.kind in self.blocks for each in instances[0][1]):
                continue  # a row of calls reads better than a block with all their parameters
            if len(instances) > 1 or (
                types[scope.type] > 1 and not is_container and len(instances[0][1]) > 2
            ):
                title = (
                    scope.path.rstrip(".0123456789").rpartition(".")[2]
                    if is_container
                    else scope.type.__name__
                )
                for (_, own, _), call in zip(instances, self._define(title, instances), strict=True):
                    calls |= dict.fromkeys(own) | {own[0]: call}
        return [kept for item in items if (kept := calls.get(item, item))]

    def _define(self, title: str, instances: list[tuple[Scope, list[_Item], list[Row]]]) -> Iterator[_Item]:
        snake = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", title).lower()
        name = unused(_identifier(snake) or "unit", {*self.blocks, *Layer.options, *COMMON_KEYS})
        holes = [[pair for item in own for pair in item.arguments.items()] for _, own, _ in instances]
        columns = [(same[0][0], tuple(value for _, value in same)) for same in zip(*holes, strict=True)]
        parameters, expressions = parametrized(columns, {}, {*COMMON_KEYS, *BUILT_INS}, "$")
        (scope, own, given), remaining = instances[0], iter(expressions)
        body = [
            _Item(
                each.kind,
                {key: next(remaining) or value for key, value in each.arguments.items()},
                each.sources,
                each.rows,
                (),
                each.path,
                each.common,
            )
            for each in own
        ]
        inputs = _input_names(given)
        lines = self.lines(self._wired(body, inputs, set(), scope.path)[0])
        self.blocks[name] = [*parameters], [*inputs.values()] if given[1:] else [], lines
        for number, (scope, own, given) in enumerate(instances):
            arguments = {key: values[number] for key, values in parameters.items()}
            outer = own[0].scopes[: own[0].scopes.index(scope)]
            yield _Item(name, arguments, given, [row for item in own for row in item.rows], outer, "")

    def _wired(
        self, items: list[_Item], inputs: dict[Row, str], named: set[Row], prefix: str, join: bool = True
    ) -> tuple[list[_Item], dict[Row, str]]:
        """Copies with `name`, `from` and `repeat` where they need them, and the name of each output that has one."""
        before = [next(iter(inputs)), *(each.rows[-1] for each in items)]
        named = named | {
            row
            for item, last in zip(items, before, strict=False)
            if item.sources != [last]
            for row in item.sources
        }
        names, found = dict(inputs), list[_Item]()
        for item, last in zip(items, before, strict=False):
            common, own, kind, arguments = dict[str, Any](), item.rows[0], item.kind, item.arguments
            title = (
                _identifier(item.path.removeprefix(f"{prefix}."))
                if not re.search(r"(^|\.)\d+$", item.path)
                else ""
            )
            if title or item.rows[-1] in named:
                title = (
                    title
                    or f"{item.kind.removesuffix('2d')}{sum(each.kind == item.kind for each in found) + 1}"
                )
                automatic = re.fullmatch(r"(\w+?)_\d+", title)  # it could be a later layer's default name
                title = title.replace("_", "") if automatic and automatic[1] in Layer.options else title
                common["name"] = names[item.rows[-1]] = unused(
                    title, {*names.values(), *RESERVED, *keyword.kwlist}, ""
                )
            if item.sources != [last]:
                sources = [names[each] for each in item.sources]
                common["from"] = sources if sources[1:] else sources[0]
            if own.shares and own.weights:
                arguments = arguments | {"tie": names[own.shares]}
            elif own.shares:
                kind, arguments = "reuse", {"layer": names[own.shares]}
            common |= item.common
            previous = found[-1] if found and join else None
            rest = {
                key: value for key, value in (previous.common if previous else {}).items() if key != "repeat"
            }
            if (
                previous
                and (previous.kind, previous.arguments, rest) == (kind, arguments, common)
                and not {"name", "from"} & {*common}
            ):
                previous.common["repeat"] = previous.common.get("repeat", 1) + 1
            else:
                found.append(_Item(kind, arguments, item.sources, item.rows, item.scopes, item.path, common))
        return found, names

    def lines(self, items: list[_Item]) -> list[str]:
        found = []
        for item in items:
            given: dict[str, Any] = {key: item.common[key] for key in ("name", "from") if key in item.common}
            given |= _changed(item.kind, item.arguments) | item.common
            short = next(iter(self.blocks[item.kind][0]), None) if item.kind in self.blocks else None
            found.append(flow(_choice(item.kind, given, short)).removeprefix("{")[: -1 if given else None])
        return found


def _item(row: Row) -> _Item:
    arguments, common = dict(row.arguments), dict[str, Any]()
    if "groups" in arguments and arguments["groups"] == row.sources[0].output.channels > 1:
        arguments["groups"] = "$in_channels"
    own = [
        name
        for name in row.weights
        if "running" not in name and "batches" not in name and not (row.shares and name == "weight")
    ]
    if frozen := [name for name in own if not row.weights[name].requires_grad]:
        is_learning = "running_mean" in row.weights and row.call.target.training  # its statistics
        common["freeze"] = True if frozen == own and not is_learning and not row.shares else frozen
    return _Item(
        row.kind, arguments, row.sources, [row], row.call.scopes, row.call.path if row.weights else "", common
    )


def _heights(items: list[_Item]) -> dict[Scope, int]:
    """0 for a call that holds no other."""
    heights: dict[Scope, int] = {}
    for item in items:
        for height, scope in enumerate(reversed(item.scopes)):
            heights[scope] = max(height, heights.get(scope, 0))
    return heights


def _input_names(given: list[Row]) -> dict[Row, str]:
    return {row: f"input{number}" if given[1:] else "input" for number, row in enumerate(given, 1)}


def _identifier(text: str) -> str:
    return re.sub(r"^[\d_]+", "", re.sub(r"\W", "_", text, flags=re.ASCII))[:80]


def _changed(kind: str, arguments: dict[str, Any]) -> dict[str, Any]:
    fields = Layer.options[kind].model_fields if kind in Layer.options else {}
    return {
        key: value for key, value in arguments.items() if key not in fields or value != fields[key].default
    }


def _choice(kind: str, given: dict[str, Any], short: str | None = None) -> Any:
    short = Layer.options[kind].short if kind in Layer.options else short
    return {kind: given[short] if short and [*given] == [short] else given} if given else kind
