"""Padding never changes a result, and no step sees its own answer."""

import pytest
import torch
from support import codes, model, write

import nnspec

ENCODER = {"nhead": 2, "dim_feedforward": 8}
SAME = {"conv1d": {"out_channels": 4, "kernel_size": 3, "padding": "same"}}


@pytest.mark.parametrize(
    "layers",
    [
        ["global_avg_pool"],
        ["global_max_pool"],
        [{"mean": [1, 2]}],
        [{"select": -1}],
        ["layer_norm", {"linear": 3}, "gelu", "rms_norm", {"max": 1}],
        [{"softmax": 1}, "global_max_pool"],
        ["transpose", SAME, "relu", SAME, "global_avg_pool"],
        [{"rnn": {"hidden_size": 3, "output": "last"}}],
        [{"gru": {"hidden_size": 3, "num_layers": 2}}, "global_avg_pool"],
        [{"lstm": {"hidden_size": 3, "bidirectional": True, "output": "last"}}],
        [{"lstm": {"hidden_size": 3, "bidirectional": True}}, "global_max_pool"],
        [{"positional_embedding": {"max_length": 12}}, {"multihead_attention": 2}, "global_avg_pool"],
        ["class_token", {"transformer_encoder_layer": ENCODER}, {"select": 0}],
        [{"transformer_encoder_layer": ENCODER | {"causal": True}}, {"select": -1}],
        [{"transformer_decoder_layer": ENCODER, "from": ["embedding_1", "embedding_1"]}, "global_avg_pool"],
        [
            {"residual": [{"linear": 4}]},
            {"concat": {"from": ["embedding_1", "residual_1"]}},
            "global_avg_pool",
        ],
        None,
    ],
    ids=str,
)
def test_padding_changes_nothing(layers):
    layers = [{"embedding": 4}, *layers] if layers else [{"embedding_bag": 4}]
    padded = nnspec.build(model({"shape": [9], "tokens": 7}, *layers)).eval()
    ids = torch.tensor(
        [[3, 1, 6, 2, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, 3, 1, 6, 2], [1, 2, 3, 4, 5, 6, 1, 2, 3], [0] * 9]
    )
    bare = nnspec.build(model({"shape": [4], "tokens": 7, "padded": False}, *layers)).eval()
    bare.load_state_dict(padded.state_dict())
    outputs = padded(ids)
    torch.testing.assert_close(outputs[:2], bare(ids[:1, :4].repeat(2, 1)))
    gradients = torch.autograd.grad(outputs.sum(), list(padded.parameters()))
    assert all(each.isfinite().all() for each in (outputs, *gradients))


@pytest.mark.parametrize(
    "layers",
    [["batch_norm"], [{"reshape": [-1]}], ["transpose", {"max_pool1d": 2}], ["transpose", {"linear": 2}]],
    ids=str,
)
def test_layers_that_would_mix_padding_in_are_refused(layers):
    assert codes(model({"shape": [8], "tokens": 7}, {"embedding": 4}, *layers)) == ["padding-leak"]


def language_model(*layers):
    return {
        "data": {"source": {"text": {"path": "text.txt", "context": 6}}},
        "model": {"layers": [{"embedding": 4}, *layers, {"linear": "$outputs"}]},
    }


@pytest.mark.parametrize(
    "layers",
    [
        [{"multihead_attention": 2}],
        [{"transformer_encoder_layer": 2}],
        [{"gru": {"hidden_size": 3, "bidirectional": True}}],
        ["transpose", SAME, "transpose"],
        ["batch_norm"],
        [{"softmax": 1}],
        [{"mean": {"dim": 1, "keepdim": True}}, {"add": {"from": ["embedding_1", "mean_1"]}}],
        ["flatten", {"linear": 24}, {"reshape": [6, 4]}],
    ],
    ids=str,
)
def test_seeing_the_future_is_an_error(layers):
    assert codes(language_model(*layers)) == ["sees-future"]


@pytest.mark.parametrize(
    "layers",
    [
        ["positional_embedding", {"transformer_encoder_layer": ENCODER | {"causal": True}}],
        [{"lstm": 3}, "layer_norm"],
        ["transpose", {"pad": [2, 0]}, {"conv1d": {"out_channels": 3, "kernel_size": 3}}, "transpose"],
    ],
    ids=str,
)
def test_what_is_accepted_is_causal(layers):
    write("text.txt", "abcdefg" * 30)
    built = nnspec.build(language_model(*layers)).eval()
    first, second = built(torch.tensor([[1, 2, 3, 4, 5, 6], [1, 2, 3, 7, 7, 7]]))
    torch.testing.assert_close(first[:3], second[:3])
    assert not torch.allclose(first[3], second[3])
