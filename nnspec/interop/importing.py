"""From an `nn.Module` to a spec and its weights. The result is built and compared with the original."""

from __future__ import annotations

import inspect
import keyword
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from nnspec.catalog import limits
from nnspec.diagnostics import Problem, Problems, Refusal, Source, SpecError
from nnspec.graph.compiling import compile_graph
from nnspec.interop.comparing import difference, examples
from nnspec.interop.converting import Converter, kind_of
from nnspec.interop.drafting import Draft
from nnspec.interop.rows import Row
from nnspec.interop.tracing import Trace, WantsIds, trace
from nnspec.model.building import build
from nnspec.model.weights import storable
from nnspec.outputs import replacing, require_absent, require_suffix, write_output
from nnspec.spec.loading import read_spec
from nnspec.spec.names import RESERVED
from nnspec.spec.writer import flow
from nnspec.training.probing import seeded

_BATCHES = (3, 5, 7, 11, 13, 17)  # the first that is no axis's size is traced


def import_module(module: nn.Module, shapes: Sequence[Sequence[int]], path: Path, heading: str) -> None:
    """Writes the spec to `path`, and its weights beside it."""
    require_suffix(path, (".yaml", ".yml"))
    for each in (path, weights_path := path.with_suffix(".safetensors")):
        require_absent(each)
    if not all(shape and min(shape) > 0 and math.prod(shape) <= limits.SIZE // 100 for shape in shapes):
        message = f"an input's sizes must be at least 1, with at most {limits.SIZE // 100:,} values in a row"
        raise Refusal("invalid-value", message, help="give the shape of one row, such as 3,32,32")
    with _evaluating(module), seeded(0), warnings.catch_warnings(action="ignore"):
        inputs, rows, outputs = _converted(module, shapes)
        draft = Draft(inputs, rows, outputs)
        text = _text(draft, inputs, weights_path.name if any(row.weights for row in rows) else None)
        problems = Problems()
        graph = compile_graph(
            read_spec(Source(path.name, text, path.absolute().parent), {}, problems), problems
        )
        model = build(graph).eval()
        weights = {
            f"{name}.{key}": value
            for row, name in zip(rows, graph.vertices, strict=True)
            for key, value in row.weights.items()
        }
        if model.state_dict().keys() != weights.keys():
            other = min(model.state_dict().keys() ^ weights.keys())
            raise Refusal(
                "inexpressible",
                f"the module's weights differ from its layers', at `{other}`",
                help="remove parametrisations such as `weight_norm`",
            )
        model.load_state_dict(weights)
        if fault := difference(module, model, examples(graph.inputs.values(), 2)):
            help = "look for hooks, randomness, work in place, or code that depends on the batch size"
            raise Refusal(
                "inexpressible", f"the spec does not compute what the module does: {fault}", help=help
            )
    if weights:
        with replacing(weights_path) as partial:
            save_file(storable(weights), partial)
    write_output(path, heading + text)


@contextmanager
def _evaluating(module: nn.Module) -> Iterator[None]:
    modes = {each: each.training for each in module.modules()}
    module.eval()
    try:
        yield
    finally:
        for each, mode in modes.items():
            each.training = mode


def _traced(module: nn.Module, shapes: Sequence[Sequence[int]], batch: int) -> Trace:
    if any(not each.is_cpu or each.dtype != torch.float32 for each in module.parameters()):
        raise Refusal(
            "invalid-value", "the module must be on the CPU, in float32", help="pass `module.cpu().float()`"
        )
    given: list[Tensor] = [torch.randn(batch, *shape) for shape in shapes]
    while True:
        try:
            return trace(module, given, lambda each: kind_of(each) is not None)
        except WantsIds as wish:
            if not given[place := wish.args[0]].is_floating_point():
                raise Refusal("token-ids", "an embedding is given numbers that are not ids") from None
            given[place] = torch.zeros_like(given[place], dtype=torch.int64)


def _converted(
    module: nn.Module, shapes: Sequence[Sequence[int]]
) -> tuple[dict[Row, str], list[Row], list[Row]]:
    batch = next((each for each in _BATCHES if all(each not in shape for shape in shapes)), 2)
    found = _traced(module, shapes, batch)
    converter = Converter(found.inputs, batch)
    for value in found.values:
        converter.convert(value)
    outputs = [converter.row(each) for each in found.outputs]
    outputs = [
        converter.rows.add(row.call, "identity", [row])
        if row.kind == "input" or row in outputs[:place]
        else row
        for place, row in enumerate(outputs)
    ]
    rows, problems = converter.rows.leading_to(outputs), Problems()
    for row in rows:
        if row.kind == "expanded":
            row = replace(
                row,
                problem=Problem(
                    "inexpressible", "no layer expands a tensor, except to broadcast it", row.call.at
                ),
            )
        if row.problem:
            problems.add(row.problem)
    if problems.failed:
        raise SpecError(problems)
    names = [*inspect.signature(module.forward).parameters][: len(shapes)]
    if len(names) < len(shapes) or any(
        each in RESERVED or keyword.iskeyword(each) or each[0] == "_" for each in names
    ):
        names = [f"input{number + 1}" for number in range(len(shapes))]
    return (
        dict(zip(map(converter.row, found.inputs), names if shapes[1:] else ["input"], strict=True)),
        rows,
        outputs,
    )


def _declared(row: Row) -> Any:
    x = row.output
    more = {"tokens": x.tokens, "padded": False} if x.tokens else row.arguments
    return {"shape": x.shape, **more} if more else x.shape


def _text(draft: Draft, inputs: dict[Row, str], weights: str | None) -> str:
    declared = {name: _declared(row) for row, name in inputs.items()}
    lines = [
        "model:",
        f"  inputs: {flow(declared)}" if len(inputs) > 1 else f"  input: {flow(declared['input'])}",
    ]
    lines += [f"  outputs: {flow(draft.outputs)}"] if draft.outputs else []
    lines += [f"  weights: {flow(Path(weights))}"] if weights else []
    lines += ["  layers:", *(f"    - {each}" for each in draft.lines(draft.layers))]
    lines += ["", "blocks:"] if draft.blocks else []
    for name, (parameters, names, layers) in draft.blocks.items():
        lines += [
            f"  {name}:",
            *(
                f"    {key}: {flow(each)}"
                for key, each in (("params", parameters), ("inputs", names))
                if each
            ),
        ]
        lines += ["    layers:", *(f"      - {each}" for each in layers)]
    return "\n".join(lines) + "\n"
