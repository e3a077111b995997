"""Recurrent layers. They read `[time, features]` and skip padding."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Literal

from nnspec.catalog.choice import Count, Probability, Size, inferred, optional, required
from nnspec.catalog.layers.base import Inputs, Layer, Parameters
from nnspec.catalog.sizes import UNKNOWN
from nnspec.catalog.tensor import MODULES, OWN, Op, Tensor, Undecided
from nnspec.diagnostics import Refusal


def sequence(x: Tensor) -> Tensor:
    """`x`, if it is `[time, features]`."""
    if x.rank != 2:
        help = "add a `reshape` to [time, features] before it"
        if x.rank == 1:
            help += "; an earlier recurrent layer needs `output: sequence`"
        raise Refusal("shape-mismatch", f"needs [time, features], but gets {x}", help=help)
    if (x.axis != 1 and not x.assumed) or x.runs_along([1]):
        message = f"needs [time, features], but {x} has its channels first"
        raise Refusal("wrong-axis", message, help="add `transpose` before it")
    return replace(x, axis=1, assumed=False)


class _Recurrent(Layer):
    short = "hidden_size"
    inherits_init = True
    gates: ClassVar[int]

    hidden_size: Size = required("Size of the hidden state.")
    input_size: Size = inferred("Features of the input.")
    num_layers: int = optional(1, "Number of stacked layers.", ge=1, le=1000)
    bias: bool = optional(True, "Whether to add learned offsets.")
    dropout: Probability = optional(0.0, "Dropout between the stacked layers.")
    bidirectional: bool = optional(False, "Whether to read backwards too, which doubles the output.")
    output: Literal["sequence", "last"] = optional("sequence", "The state at every step, or the final one.")

    def check(self) -> None:
        if self.dropout and self.num_layers == 1:
            message = "applies `dropout` between stacked layers, and has only one"
            raise Refusal("no-effect", message, at="dropout", help="put a `dropout` layer after it")

    def state_size(self) -> int:
        return self.hidden_size

    def _width(self) -> int:
        return self.state_size() * (2 if self.bidirectional else 1)

    def sizes(self, inputs: Inputs) -> dict[str, Any]:
        return {"input_size": sequence(inputs[0]).shape[1]}

    def infer(self, inputs: Inputs) -> Tensor:
        if self.num_layers is UNKNOWN:
            raise Undecided
        if self.output == "last":
            return Tensor((self._width(),))
        return sequence(inputs[0]).looking(math.inf if self.bidirectional else 0).resized(1, self._width())

    def parameters(self) -> Parameters:
        rows = self.gates * self.hidden_size
        shapes: Parameters = {}
        for layer in range(self.num_layers):
            own: Parameters = {
                "weight_ih": (rows, self._width() if layer else self.input_size),
                "weight_hh": (rows, self.state_size()),
            }
            if self.bias:
                own |= {"bias_ih": (rows,), "bias_hh": (rows,)}
            if self.state_size() < self.hidden_size:
                own["weight_hr"] = (self.state_size(), self.hidden_size)
            for direction in ["", "_reverse"] if self.bidirectional else [""]:
                shapes |= {f"{name}_l{layer}{direction}": shape for name, shape in own.items()}
        return shapes

    def mult_adds(self, inputs: Inputs, output: Tensor) -> int:
        return inputs[0].shape[0] * sum(math.prod(shape) for shape in self.parameters().values() if shape[1:])

    def call(self, inputs: Inputs) -> Op:
        return Op(OWN, inputs[0], inputs[0].mask)


class Rnn(_Recurrent, name="rnn", target=f"{MODULES}.RNN"):
    """A plain recurrent layer."""

    gates = 1

    nonlinearity: Literal["tanh", "relu"] = optional("tanh", "The activation of the state.")


class Gru(_Recurrent, name="gru", target=f"{MODULES}.GRU"):
    """A gated recurrent unit."""

    gates = 3


class Lstm(_Recurrent, name="lstm", target=f"{MODULES}.LSTM"):
    """A long short-term memory."""

    gates = 4

    proj_size: Count = optional(0, "If above 0, the state is projected down to this size.")

    def check(self) -> None:
        super().check()
        if self.proj_size >= self.hidden_size:
            raise Refusal(
                "conflict", "needs a `proj_size` below its `hidden_size`", at="proj_size", help="lower it"
            )

    def state_size(self) -> int:
        return self.hidden_size if self.proj_size == 0 else self.proj_size
