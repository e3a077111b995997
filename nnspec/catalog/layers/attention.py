"""Attention. These layers read `[time, features]` and never attend to padding."""

import math
from typing import Any, ClassVar, Literal

from nnspec.catalog.choice import Positive, Probability, Size, inferred, optional, required
from nnspec.catalog.layers.base import Inputs, Layer, Parameters, affine
from nnspec.catalog.layers.merging import Mismatch
from nnspec.catalog.layers.recurrent import sequence
from nnspec.catalog.sizes import differ
from nnspec.catalog.tensor import MODULES, OWN, Op, Tensor
from nnspec.diagnostics import Refusal


class _Attending(Layer):
    inherits_init = True
    keeps_shape = True

    causal: bool = optional(False, "Whether each step sees only itself and the steps before it.")
    bias: bool = optional(True, "Whether to add learned offsets.")

    def _width(self, x: Tensor, heads: int) -> int:
        width = sequence(x).shape[1]
        if width % heads:
            message = f"cannot split {width} features among {heads} heads"
            raise Refusal("shape-mismatch", message, at=self.short, help=f"use a divisor of {width}")
        return width

    def _attention(self, width: int, keys: int, values: int, prefix: str = "") -> Parameters:
        shapes: Parameters = {f"{prefix}in_proj_weight": (3 * width, width)}
        if differ(keys, width) or differ(values, width):
            sizes = {"q": width, "k": keys, "v": values}
            shapes = {f"{prefix}{part}_proj_weight": (width, size) for part, size in sizes.items()}
        if self.bias:
            shapes[f"{prefix}in_proj_bias"] = (3 * width,)
        return shapes | self._affine((width, width), f"{prefix}out_proj.")

    def _affine(self, weight: tuple[int, ...], prefix: str) -> Parameters:
        return affine(weight, weight[0] if self.bias else None, prefix)


def _attention_mult_adds(query: Tensor, key: Tensor, value: Tensor) -> int:
    steps, width = query.shape
    projections = 2 * steps * width + math.prod(key.shape) + math.prod(value.shape)
    return (projections + 2 * steps * key.shape[0]) * width


class MultiheadAttention(_Attending, name="multihead_attention", target=f"{MODULES}.MultiheadAttention"):
    """Self-attention; or, with `from: [query, memory]` or `[query, key, value]`, cross-attention."""

    short = "num_heads"
    arity = (1, 3)

    num_heads: Size = required("Number of heads; it must divide the features.")
    embed_dim: Size = inferred("Features of the query.")
    kdim: Size = inferred("Features of the key.")
    vdim: Size = inferred("Features of the value.")
    dropout: Probability = optional(0.0, "Dropout on the attention weights.")

    @staticmethod
    def _roles(inputs: Inputs) -> tuple[Tensor, Tensor, Tensor]:
        return inputs[0], inputs[min(1, len(inputs) - 1)], inputs[-1]

    def sizes(self, inputs: Inputs) -> dict[str, Any]:
        query, key, value = map(sequence, self._roles(inputs))
        return {"embed_dim": self._width(query, self.num_heads), "kdim": key.shape[1], "vdim": value.shape[1]}

    def infer(self, inputs: Inputs) -> Tensor:
        query, key, value = map(sequence, self._roles(inputs))
        if differ(key.shape[0], value.shape[0]):
            raise Mismatch("needs as many values as keys", 2, 0)
        if not (key.time or value.time):
            return query
        if not self.causal:
            return query.looking(math.inf)
        ahead = max(x.time.ahead for x in inputs if x.time)
        return (
            query.looking(ahead - query.time.ahead)
            if query.time and ahead < math.inf
            else query.looking(ahead)
        )

    def parameters(self) -> Parameters:
        return self._attention(self.embed_dim, self.kdim, self.vdim)

    def mult_adds(self, inputs: Inputs, output: Tensor) -> int:
        return _attention_mult_adds(*self._roles(inputs))

    def call(self, inputs: Inputs) -> Op:
        query, key, value = self._roles(inputs)
        return Op(OWN, query, key, value, key.mask or value.mask)


class _Transformer(_Attending):
    short = "nhead"
    attentions: ClassVar[tuple[str, ...]]

    nhead: Size = required("Number of heads; it must divide the features.")
    d_model: Size = inferred("Features of the input.")
    dim_feedforward: Size = optional(2048, "Width of the feed-forward part.")
    dropout: Probability = optional(0.1, "Dropout in the attention and the feed-forward part.")
    activation: Literal["relu", "gelu"] = optional("relu", "The activation inside the feed-forward part.")
    layer_norm_eps: Positive = optional(1e-5, "Added to the variance in the norms.")
    norm_first: bool = optional(False, "Whether each norm comes before its part, as in GPT and ViT.")

    def sizes(self, inputs: Inputs) -> dict[str, Any]:
        return {"d_model": self._width(inputs[0], self.nhead)}

    def infer(self, inputs: Inputs) -> Tensor:
        x, memory = sequence(inputs[0]), sequence(inputs[-1])
        if differ(x.shape[1], memory.shape[1]):
            raise Mismatch("needs a memory with the features of its input", 1, 1)
        sees_all = not self.causal or (len(inputs) > 1 and memory.time is not None)
        return x.looking(math.inf if sees_all else 0)

    def parameters(self) -> Parameters:
        width = self.d_model
        shapes: Parameters = {}
        for name in self.attentions:
            shapes |= self._attention(width, width, width, f"{name}.")
        shapes |= self._affine((self.dim_feedforward, width), "linear1.")
        shapes |= self._affine((width, self.dim_feedforward), "linear2.")
        for number in range(1, len(self.attentions) + 2):
            shapes |= self._affine((width,), f"norm{number}.")
        return shapes

    def mult_adds(self, inputs: Inputs, output: Tensor) -> int:
        attention = sum(_attention_mult_adds(inputs[0], source, source) for source in inputs)
        return attention + 2 * math.prod(output.shape) * self.dim_feedforward

    def call(self, inputs: Inputs) -> Op:
        return Op(OWN, *inputs, *(x.mask for x in inputs))


class TransformerEncoderLayer(
    _Transformer, name="transformer_encoder_layer", target=f"{MODULES}.TransformerEncoderLayer"
):
    """Self-attention and a feed-forward part, each with a residual and a norm. With `causal`, a GPT block."""

    attentions = ("self_attn",)


class TransformerDecoderLayer(
    _Transformer, name="transformer_decoder_layer", target=f"{MODULES}.TransformerDecoderLayer"
):
    """An encoder layer that also attends to a second sequence: `from: [input, memory]`."""

    arity = (2, 2)
    attentions = ("self_attn", "multihead_attn")
