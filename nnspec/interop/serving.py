"""A model with its preprocessing before it and its answers after it, as one module."""

from typing import Any

import torch
from torch import Tensor, fx, nn

from nnspec.catalog import tensor
from nnspec.catalog.sections import Data
from nnspec.data.augmentation import augmented
from nnspec.data.columns import Vector
from nnspec.data.dense import Dense
from nnspec.data.preprocessing import Preprocessing
from nnspec.graph.graph import Graph
from nnspec.interop.comparing import examples
from nnspec.interop.sharing import unused
from nnspec.model.views import scoring_view
from nnspec.runs.predictions import answered
from nnspec.training.objectives import Reader


class Serving(nn.Module):
    """Its outputs are probabilities or amounts for each head, and then the likeliest class of each that has classes."""

    def __init__(self, graph: Graph, model: fx.GraphModule, fitted: Preprocessing | None, data: Data) -> None:
        super().__init__()
        self.model, self.fitted, self.data = (
            scoring_view(graph, model) if graph.heads else model,
            fitted,
            data,
        )
        self.readers = [Reader(head, graph) for head in graph.heads]
        self.codecs: list[Any] = [fitted.inputs[name] if fitted else None for name in graph.inputs]
        self.inputs = {
            name: tensor.Tensor(tuple(codec.shape)) if isinstance(codec, Dense) else x
            for (name, x), codec in zip(graph.inputs.items(), self.codecs, strict=True)
        }
        self.units = [fitted.units(head.name) if fitted else None for head in graph.heads]
        self.shapes = [_target_shape(each, graph, fitted, data) for each in self.readers]
        prefixes = [f"{head.name}." * (len(graph.heads) > 1) for head in graph.heads]
        pairs = list(zip(prefixes, self.readers, strict=True))
        self.outputs = [
            prefix + ("probabilities" if each.has_chances else "prediction") for prefix, each in pairs
        ]
        self.outputs += [f"{prefix}prediction" for prefix, each in pairs if each.has_classes]
        self.outputs = self.outputs or (["output"] if len(graph.outputs) == 1 else list(graph.outputs))
        self.outputs = [unused(each, graph.inputs) for each in self.outputs]
        self.eval()

    def forward(self, *inputs: Tensor) -> Any:
        found = self.model(*map(self._prepared, self.codecs, inputs, strict=True))
        if not self.readers:
            return found
        answers, guesses = [], []
        for reader, scores, units, shape in zip(self.readers, found, self.units, self.shapes, strict=True):
            values, guess = answered(reader, reader.flat(scores), units, shape)
            answers.append(values.float())
            guesses += [] if guess is None else [guess]
        return (*answers, *guesses) if len(self.outputs) > 1 else answers[0]

    def _prepared(self, codec: Any, x: Tensor) -> Tensor:
        if isinstance(codec, Dense):
            x = codec.model_copy(update={"full_range": 1.0, "from_channels_last": False}).numbers(
                x, self.data
            )
            return codec.normalized(augmented(x, self.data.augment, None) if codec.is_image else x)
        if isinstance(codec, Vector):
            return (
                torch.where(x.isfinite(), x, x.new_tensor(codec.fills())) - x.new_tensor(codec.mean)
            ) / x.new_tensor(codec.std)
        return x

    def examples(self, rows: int) -> tuple[Tensor, ...]:
        """Noise on the scale of the training rows."""
        found = []
        for codec, x in zip(self.codecs, examples(self.inputs.values(), rows), strict=True):
            if isinstance(codec, Dense) and codec.mean:
                x = x * codec.along_axis(codec.std, x) + codec.along_axis(codec.mean, x)
            found.append(
                x * x.new_tensor(codec.std) + x.new_tensor(codec.mean) if isinstance(codec, Vector) else x
            )
        return tuple(found)

    def metadata(self) -> dict[str, Any]:
        """What a caller needs to make the inputs and to read the outputs."""
        if not self.fitted:
            return {}
        classes = {name: each.classes for name, each in self.fitted.targets.items() if each.kind == "classes"}
        columns = {
            name: [title for feature in each.features for title in feature.names()]
            for name, each in self.fitted.inputs.items()
            if isinstance(each, Vector)
        }
        found: dict[str, dict[str, Any]] = {"classes": classes, "columns": columns}
        alone = {"classes": len(self.fitted.targets) == 1, "columns": len(self.fitted.inputs) == 1}
        listed = {
            key: next(iter(value.values())) if alone[key] else value for key, value in found.items() if value
        }
        return listed | {"preprocessing": self.fitted.model_dump(mode="json")}


def _target_shape(reader: Reader, graph: Graph, fitted: Preprocessing | None, data: Data) -> tuple[int, ...]:
    output = graph.tensor(reader.head.output)
    assert output
    if reader.has_classes:
        positions = tuple(size for axis, size in enumerate(output.shape) if axis != reader.head.axis)
        return positions if reader.head.task == "next_token" or max(positions, default=1) > 1 else ()
    return (fitted.signature(data).targets[reader.head.name].shape if fitted else None) or output.shape
