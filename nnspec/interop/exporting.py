"""Writing a model as Python, ONNX or pt2. Each file is read back and compared before it takes its name."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import fx

from nnspec.data.preprocessing import Preprocessing
from nnspec.diagnostics import Refusal, RunError, SpecError, require_extra
from nnspec.graph.graph import Graph
from nnspec.interop.comparing import difference, examples
from nnspec.interop.serving import Serving
from nnspec.interop.source import python_source
from nnspec.outputs import replacing
from nnspec.spec.loading import Spec
from nnspec.training.compiling import quietly
from nnspec.training.probing import seeded

_TRACED_ROWS, _CHECKED_ROWS = 2, (1, 3)  # an exporter may fix the batch size and still succeed
_ONNX_BYTES = 2**31


def export(
    spec: Spec, graph: Graph, model: fx.GraphModule, fitted: Preprocessing | None, to: str, path: Path
) -> None:
    """`fitted` is a run's preprocessing."""
    if to == "onnx":
        require_extra("onnx", "onnx", "onnxscript", "onnxruntime")
    model.eval()
    with replacing(path) as partial, seeded(0), quietly():
        try:
            if to == "python":
                original, copy = model, _python(spec, graph, model, fitted, partial)
                batches = [examples(graph.inputs.values(), 1)]
            else:
                serving = Serving(graph, model, fitted, spec.data)
                original, copy = serving, (_onnx if to == "onnx" else _pt2)(serving, partial)  # type: ignore[assignment]
                batches = [serving.examples(rows) for rows in _CHECKED_ROWS]
            fault = next(filter(None, (difference(original, copy, each) for each in batches)), None)
        except SpecError, OSError:
            raise
        except Exception as error:  # whatever an exporter or a runtime raises
            while isinstance(error.__cause__, Exception):
                error = error.__cause__
            fault = str(error).strip().partition("\n")[0][:300] or type(error).__name__
        if fault:
            raise RunError(f"the model does not survive export to {to}, so nothing was written: {fault}")


def _python(
    spec: Spec, graph: Graph, model: fx.GraphModule, fitted: Preprocessing | None, path: Path
) -> Callable[..., Any]:
    about = [f"{spec.name}: {spec.description}" if spec.description else f"The model {spec.name}."]
    if fitted:
        about.append("`safetensors.torch.load_model(model, 'model.safetensors')` loads the run's weights.")
        about.append("It takes preprocessed inputs; the run's preprocessing.json has what was fitted.")
    elif weights := spec.model.weights:
        name = Path(weights if isinstance(weights, str) else weights.path).name
        about.append(
            f"The spec starts from the weights in {name}. `Model()` does not; load them with safetensors."
        )
    codecs = list(fitted.targets.values()) if fitted else []
    classes = codecs[0].classes if len(codecs) == 1 and codecs[0].kind == "classes" else None
    source = python_source(graph, about, classes, download=not fitted)
    path.write_text(source, encoding="utf-8")
    names: dict[str, Any] = {"__name__": "exported"}
    exec(compile(source, path.name, "exec"), names)
    copy = names["Model"]()
    copy.load_state_dict(model.state_dict())
    return copy.eval()


def _program(serving: Serving) -> torch.export.ExportedProgram:
    batch = torch.export.Dim("batch")
    given = serving.examples(_TRACED_ROWS)
    with torch.no_grad():
        program = torch.export.export(serving, given, dynamic_shapes=(tuple({0: batch} for _ in given),))
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # it has this machine's paths
    return program


def _pt2(serving: Serving, path: Path) -> Callable[..., Any]:
    program = _program(serving)
    program.example_inputs = None  # they would be stored as a pickle
    about = serving.metadata() | {"inputs": list(serving.inputs), "outputs": serving.outputs}
    torch.export.save(program, path, extra_files={key: json.dumps(value) for key, value in about.items()})
    return torch.export.load(path).module()


def _onnx(serving: Serving, path: Path) -> Callable[..., Any]:
    import onnxruntime

    if sum(each.nbytes for each in serving.parameters()) >= _ONNX_BYTES:
        raise Refusal("limit", "one ONNX file holds at most 2 GB of weights", help="use `--to pt2`")
    program = torch.onnx.export(
        _program(serving), input_names=list(serving.inputs), output_names=serving.outputs, verbose=False
    )
    assert program
    graph = program.model.graph
    for value in (*graph.inputs, *graph.outputs):
        if value.shape is not None:
            value.shape = type(value.shape)(["batch", *value.shape[1:]])
    program.model.metadata_props.update({key: json.dumps(value) for key, value in serving.metadata().items()})
    program.save(path, external_data=False)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda *given: session.run(
        None, {name: x.numpy() for name, x in zip(serving.inputs, given, strict=True)}
    )
