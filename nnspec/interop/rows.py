"""The layers of a module that is being imported, flat, with their shapes inferred as they are added."""

from dataclasses import dataclass, field, replace
from typing import Any

import torch
from pydantic import ValidationError

from nnspec.catalog.layers import Layer
from nnspec.catalog.tensor import Tensor
from nnspec.diagnostics import Problem, Refusal
from nnspec.interop.tracing import Call


class Inexpressible(Exception):
    """The argument says what the call does that no layer can."""


@dataclass(eq=False)
class Row:
    kind: str  # `input`, or a layer's
    arguments: dict[str, Any]
    sources: list[Row]
    output: Tensor
    call: Call
    weights: dict[str, torch.Tensor] = field(default_factory=dict)
    shares: Row | None = None  # the row whose module it uses, or whose weight it is tied to
    problem: Problem | None = None  # reported if an output depends on it


class Rows:
    def __init__(self) -> None:
        self.all: list[Row] = []
        self.read: set[Row] = set()

    def add(
        self,
        call: Call,
        kind: str,
        sources: list[Row],
        weights: dict[str, torch.Tensor] | None = None,
        /,
        **given: Any,
    ) -> Row:
        try:
            layer = Layer.options[kind].model_validate(
                {key: _plain(key, value) for key, value in given.items()}
            )
            layer.check()
            inputs = [each.output for each in sources]
            output = layer.model_copy(update=layer.sizes(inputs)).infer(inputs)
        except ValidationError as error:
            key = error.errors()[0]["loc"][0]
            raise Inexpressible(f"`{kind}` cannot have `{key}: {given.get(str(key))}`") from None
        except Refusal as refusal:
            raise Inexpressible(f"`{kind}` {refusal.problem.message}") from None
        fields = type(layer).model_fields
        arguments = {key: value for key, value in layer if key in given or not fields[key].json_schema_extra}
        return self.keep(Row(kind, arguments, sources, output, call, weights or {}))

    def keep(self, row: Row) -> Row:
        self.all.append(row)
        self.read.update(row.sources)
        return row

    def facing(self, call: Call, row: Row, axis: int) -> Row:
        """torch takes features from a fixed axis, and a layer takes them from where its input says they are."""
        x = row.output
        if x.axis == axis or x.rank < 2:
            return row
        layout = "channels_last" if axis else "channels_first"
        if row.kind in ("input", "reshape") and row not in self.read:
            row.arguments["layout"], row.output = layout, replace(x, axis=axis, assumed=False)
            return row
        return self.add(call, "reshape", [row], shape=x.shape, layout=layout)

    def leading_to(self, outputs: list[Row]) -> list[Row]:
        needed = set(outputs)
        for row in reversed(self.all):
            if row in needed:
                needed.update([*row.sources, *filter(None, [row.shares])])
        return [row for row in self.all if row in needed and row.kind != "input"]


def _plain(key: str, value: Any) -> Any:
    if isinstance(value, tuple | list):
        is_per_axis = key not in ("shape", "dims", "pad", "normalized_shape") and (
            key != "dim" or len(value) == 1
        )
        return value[0] if is_per_axis and len(set(value)) == 1 else list(value)
    return float(f"{value:.12g}") if isinstance(value, float) else value
