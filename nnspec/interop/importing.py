"""From an `nn.Module` to a spec and its weights. The result is built and compared with the original."""

import inspect
import keyword
import math
import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from nnspec.catalog import limits
from nnspec.diagnostics import Problem, Problems, Refusal, Source, SpecError, listing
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
    """Writes the spec to `path`, and its weights beside it. Only copies of the module are run."""
    require_suffix(path, (".yaml", ".yml"))
    for each in (path, weights_path := path.with_suffix(".safetensors")):
        require_absent(each)
    most = limits.SIZE // 100
    if not all(
        isinstance(each, Sequence)
        and each
        and all(type(size) is int and size > 0 for size in each)
        and math.prod(each) <= most
        for each in shapes
    ):
        message = f"a shape is a list of sizes from 1, with at most {most:,} values in all"
        raise Refusal("invalid-value", message, help="give that of one row, such as [3, 32, 32]")
    if any(map(nn.parameter.is_lazy, module.state_dict(keep_vars=True).values())):
        raise Refusal(
            "inexpressible", "the module has lazy layers with no sizes yet", help="call it once first"
        )
    with seeded(0), warnings.catch_warnings(action="ignore"):
        try:
            text, weights, remark = _imported(module, shapes, path, is_training=True)
        except SpecError:
            text, weights, _ = _imported(module, shapes, path, is_training=False)
            remark = (
                "The module does something else in training mode. This spec is what it does in evaluation."
            )
    if weights:
        with replacing(weights_path) as partial:
            save_file(storable(weights), partial)
    write_output(path, heading + (f"# {remark}\n" if remark else "") + text)
    if remark:
        warnings.warn(remark, stacklevel=3)


def _imported(
    module: nn.Module, shapes: Sequence[Sequence[int]], path: Path, is_training: bool
) -> tuple[str, dict[str, Tensor], str]:
    """The spec, its weights, and any remark. What is traced in training mode must also fit evaluation."""
    inputs, rows, outputs = _converted(module, shapes, is_training)
    name = path.with_suffix(".safetensors").name if any(row.weights for row in rows) else None
    text, problems = _text(Draft(inputs, rows, outputs), inputs, name), Problems()
    graph = compile_graph(read_spec(Source(path.name, text, path.absolute().parent), {}, problems), problems)
    model = build(graph).eval()
    weights = {
        f"{name}.{key}": value
        for row, name in zip(rows, graph.vertices, strict=True)
        for key, value in row.weights.items()
    }
    shapes_of = [
        {(name, each.shape) for name, each in side.items()} for side in (model.state_dict(), weights)
    ]
    if odd := shapes_of[0] ^ shapes_of[1]:
        message = f"the module's weights differ from its layers', at `{min(odd)[0]}`"
        raise Refusal("inexpressible", message, help="remove parametrisations such as `weight_norm`")
    model.load_state_dict(weights)
    try:
        fault = difference(_copy(module, False), model, examples(graph.inputs.values(), 2))
    except Exception as error:  # whatever a user's code raises
        fault = f"the module fails on another batch size: {error}"
    if fault:
        help = "look for randomness, state that is kept between calls, or code that depends on the batch size"
        raise Refusal("inexpressible", f"the spec does not compute what the module does: {fault}", help=help)
    held = [
        row.call.path
        for row in rows
        if "running_mean" in row.weights
        and not row.call.target.training
        and any(each.requires_grad for each in row.weights.values())
    ]
    return (
        text,
        weights,
        f"The module holds the statistics of {listing(held)} in training; this spec does not." * bool(held),
    )


def _copy(module: nn.Module, is_training: bool) -> nn.Module:
    kept = {
        id(each): each.detach()
        for part in module.modules()
        for each in vars(part).values()
        if isinstance(each, Tensor)
    }
    try:
        copy = deepcopy(module, kept)  # torch cannot copy a result that a module keeps from its last call
    except Exception as error:  # whatever it holds
        raise Refusal("inexpressible", f"the module cannot be copied: {error}") from None
    copy.train(is_training)
    return copy


def _traced(module: nn.Module, shapes: Sequence[Sequence[int]], batch: int, is_training: bool) -> Trace:
    if any(not each.is_cpu or each.dtype != torch.float32 for each in module.parameters()):
        raise Refusal(
            "invalid-value", "the module must be on the CPU, in float32", help="pass `module.cpu().float()`"
        )
    given: list[Tensor] = [torch.randn(batch, *shape) for shape in shapes]
    while True:
        try:
            found = trace(copy := _copy(module, is_training), given, lambda each: kind_of(each) is not None)
        except WantsIds as wish:
            given[wish.args[0]] = torch.zeros_like(given[wish.args[0]], dtype=torch.int64)
        else:
            copy.load_state_dict(module.state_dict())  # the trace has moved its statistics
            return found


def _converted(
    module: nn.Module, shapes: Sequence[Sequence[int]], is_training: bool
) -> tuple[dict[Row, str], list[Row], list[Row]]:
    batch = next((each for each in _BATCHES if all(each not in shape for shape in shapes)), 2)
    found = _traced(module, shapes, batch, is_training)
    converter = Converter(found.inputs, batch, is_training)
    for value in found.values:
        converter.convert(value)
    outputs = [
        converter.row(each)
        if each.shape[1:]
        else converter.rows.add(each.call, "select", [converter.row(each)], index=0)
        for each in found.outputs
    ]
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
