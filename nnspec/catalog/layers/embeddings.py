"""Embeddings."""

from typing import Any, Literal

from nnspec.catalog.choice import Count, Size, inferred, optional, required
from nnspec.catalog.layers.base import Inputs, Layer, Parameters
from nnspec.catalog.layers.recurrent import sequence
from nnspec.catalog.tensor import MODULES, OWN, Op, Tensor
from nnspec.diagnostics import Refusal


class Lookup(Layer):
    short = "embedding_dim"
    takes_ids = True

    embedding_dim: Size = required("Size of each vector.")
    num_embeddings: Size = inferred("Number of different ids.")
    padding_idx: Count | None = optional(None, "An id whose vector stays zero.")

    def sizes(self, inputs: Inputs) -> dict[str, Any]:
        x = inputs[0]
        if x.tokens is None:
            help = f"declare the input as `{{shape: {x}, tokens: N}}`, or use `linear` on numbers"
            raise Refusal("token-ids", f"needs integer ids, but gets the numbers {x}", help=help)
        if self.padding_idx is not None and self.padding_idx >= x.tokens:
            message = f"has `padding_idx: {self.padding_idx}`, but the ids end at {x.tokens - 1}"
            raise Refusal("invalid-value", message, at="padding_idx", help="padding is id 0")
        return {"num_embeddings": x.tokens}

    def parameters(self) -> Parameters:
        return {"weight": (self.num_embeddings, self.embedding_dim)}


class Embedding(Lookup, name="embedding", target="Embedding"):
    """A learned vector for each id: `[time]` becomes `[time, features]`."""

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        return Tensor((*x.shape, self.embedding_dim), axis=x.rank, time=x.time)


class EmbeddingBag(Lookup, name="embedding_bag", target="EmbeddingBag"):
    """The mean, sum or maximum of the vectors of a row's ids, without the padding."""

    mode: Literal["mean", "sum", "max"] = optional("mean", "How the vectors are combined.")

    def infer(self, inputs: Inputs) -> Tensor:
        x = inputs[0]
        if x.rank != 1:
            raise Refusal("shape-mismatch", f"needs one axis of ids, but gets {x}", help="use `embedding`")
        if x.mask and self.padding_idx:
            raise Refusal("padding-leak", "must skip id 0, the padding", at="padding_idx", help="remove it")
        return Tensor((self.embedding_dim,))

    def module(self, inputs: Inputs) -> Op:
        return self.torch_module(**self.arguments() | ({"padding_idx": 0} if inputs[0].mask else {}))


class _OnSteps(Layer):
    embedding_dim: Size = inferred("Features of the input.")

    def sizes(self, inputs: Inputs) -> dict[str, Any]:
        return {"embedding_dim": sequence(inputs[0]).shape[1]}


class PositionalEmbedding(_OnSteps, name="positional_embedding", target=f"{MODULES}.PositionalEmbedding"):
    """Adds a vector for each position to `[time, features]`. Padding takes no position."""

    short = "mode"
    keeps_shape = True

    mode: Literal["learned", "sinusoidal"] = optional("learned", "Learned from std 0.02, or fixed waves.")
    max_length: Size | None = optional(None, "Number of positions; by default, the input's length.")

    def sizes(self, inputs: Inputs) -> dict[str, Any]:
        length = {"max_length": inputs[0].shape[0]} if self.max_length is None else {}
        return super().sizes(inputs) | length

    def infer(self, inputs: Inputs) -> Tensor:
        x = sequence(inputs[0])
        if self.max_length is not None and x.shape[0] > self.max_length:
            message = f"has {self.max_length} positions for the {x.shape[0]} steps of {x}"
            raise Refusal("shape-mismatch", message, at="max_length", help="leave it out to have it inferred")
        return x

    def parameters(self) -> Parameters:
        assert self.max_length is not None
        return {"weight": (self.max_length, self.embedding_dim)} if self.mode == "learned" else {}

    def call(self, inputs: Inputs) -> Op:
        return Op(OWN, inputs[0], inputs[0].mask)


class ClassToken(_OnSteps, name="class_token", target=f"{MODULES}.ClassToken"):
    """Puts a learned step, at first zeros, before `[time, features]`. Read it back with `select: 0`."""

    def infer(self, inputs: Inputs) -> Tensor:
        x = sequence(inputs[0])
        mask = x.mask and Op("torch.nn.functional.pad", x.mask, (1, 0), value=True)
        return x.masked(mask).looking(-1).resized(0, x.shape[0] + 1)

    def parameters(self) -> Parameters:
        return {"weight": (1, self.embedding_dim)}
