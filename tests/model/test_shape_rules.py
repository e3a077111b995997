"""Every layer with random arguments: its shape rule and torch agree on the shape, and on refusing."""

import math
import re
import warnings

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from nnspec.catalog.layers import Layer
from nnspec.catalog.tensor import OWN, Tensor
from nnspec.diagnostics import Refusal
from nnspec.model.ops import carry_out, construct, example
from nnspec.spec.expected import value_schema
from nnspec.spec.slots import keys_of

KINDS = sorted(set(Layer.options) - {"pretrained", "reuse", "sequential", "residual"})
# Refused although torch would run: an argument with no effect, or one that torch reads differently by accident.
STRICTER = ("no-effect", "input-count")


def values(schema):
    if "anyOf" in schema:
        return st.one_of([values(each) for each in schema["anyOf"]])
    if "enum" in schema or "const" in schema:
        return st.sampled_from(schema.get("enum") or [schema["const"]])
    if schema["type"] == "array":
        return st.lists(
            values(schema["items"]),
            min_size=schema.get("minItems", 1),
            max_size=min(4, schema.get("maxItems", 4)),
        )
    simple = {"null": st.none(), "boolean": st.booleans(), "number": st.sampled_from([0.3, 0.5, 1.0])}
    return (
        simple.get(schema["type"]) if schema["type"] in simple else st.integers(max(-3, schema["minimum"]), 4)
    )


@st.composite
def uses(draw, cls):
    fields = {
        key: each.field
        for key, each in keys_of(cls).items()
        if not each.field.json_schema_extra and key != "tie"
    }
    needed = {
        key: values(value_schema(cls, key))
        for key, field in fields.items()
        if field.is_required() or key == "out_features"
    }
    others = {key: values(value_schema(cls, key)) for key in fields if key not in needed}
    layer = cls(**draw(st.fixed_dictionaries(needed, optional=others)))
    rank = (
        1 + cls.dims
        if hasattr(cls, "dims") and isinstance(cls.dims, int)
        else RANKS.get(cls.kind) or draw(st.integers(2, 4))
    )
    sizes = st.lists(st.integers(1, 7), min_size=rank, max_size=rank)
    first = draw(sizes)
    shapes = [
        first,
        *draw(st.lists(st.just(first) | sizes, min_size=cls.arity[0] - 1, max_size=min(cls.arity[1], 3) - 1)),
    ]
    if cls.kind in ("embedding", "embedding_bag"):
        return layer, [Tensor.ids(first, 3, "x0", padded=False)]
    return layer, [
        Tensor(tuple(shape), Tensor.of(shape).axis, True, name=f"x{index}")
        for index, shape in enumerate(shapes)
    ]


SEQUENCES = (
    "rnn gru lstm multihead_attention transformer_encoder_layer "
    "transformer_decoder_layer positional_embedding class_token"
)
RANKS = dict.fromkeys(SEQUENCES.split(), 2) | {"embedding_bag": 1, "pixel_shuffle": 3, "pixel_unshuffle": 3}


def by_torch(layer, inputs):
    """The shape and the parameters, or None if torch refuses or gives something that is not a batch of values."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = construct(layer, inputs, download=False)
            tensors = {x.name: example(x, 11, "cpu") for x in inputs}
            output = carry_out(
                layer.call(inputs),
                tensors,
                lambda target, args, kwargs: (module if target == OWN else target)(*args, **kwargs),
            )
    except RuntimeError, ValueError, AssertionError, IndexError, TypeError, NotImplementedError, Refusal:
        return None
    parameters = {name: tuple(each.shape) for name, each in module.named_parameters()} if module else {}
    return (
        (tuple(output.shape[1:]), parameters)
        if output.shape[:1] == (11,) and math.prod(output.shape)
        else None
    )


def with_sizes(layer, inputs):
    try:
        return layer.model_copy(update=layer.sizes(inputs))
    except Refusal:  # for torch's opinion, the sizes as a person would write them
        first, last = inputs[0], inputs[0].shape[-1]
        sizes = {
            "in_channels": first.shape[0],
            "num_channels": first.channels,
            "num_features": first.channels,
            "num_embeddings": 3,
        }
        sizes |= {
            "embed_dim": last,
            "d_model": last,
            "kdim": inputs[-1].shape[-1],
            "vdim": inputs[-1].shape[-1],
        }
        return layer.model_copy(update={key: size for key, size in sizes.items() if key in vars(layer)})


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=40)
@given(data=st.data())
def test_rule_agrees_with_torch(kind, data):
    layer, inputs = data.draw(uses(Layer.options[kind]))
    try:
        layer.check()
        sized = layer.model_copy(update=layer.sizes(inputs))
        ours = sized.infer(inputs).shape, sized.parameters()
    except Refusal as refusal:
        # torch lets a list of the wrong length pass, and its fused attention does not count the values.
        # It also swaps the batch axis with itself, broadcasts a single position, and cuts in some modes.
        accidents = "but its|as many values|the batch axis|has 1 positions|cannot cut in"
        if refusal.problem.code in STRICTER or re.search(accidents, refusal.problem.message):
            return
        assert by_torch(with_sizes(layer, inputs), inputs) is None, refusal
    else:
        with torch.no_grad():
            assert by_torch(sized, inputs) == ours
