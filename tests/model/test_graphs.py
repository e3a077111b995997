"""Wiring, blocks, sharing, freezing and initialisation."""

import copy
import json
import math

import pytest
import torch
from support import assert_same_weights, cli, codes, mlp, model, refusal, weights, write
from torch import nn

import nnspec
from nnspec.api import known_graph
from nnspec.spec.names import RESERVED

SIAMESE = """
blocks:
  tower:
    params: [width, {depth: $width // 2}]
    layers:
      - linear: {out_features: $width, activation: tanh, repeat: $depth}
      - batch_norm
model:
  inputs: {left: [3], right: [3]}
  outputs: [gap, b]
  layers:
    - tower: {name: a, from: left, width: 4}
    - reuse: {name: b, from: right, layer: a}
    - sub: {name: gap, from: [a, b]}
"""
TIED = model(
    {"shape": [4], "tokens": 9}, {"embedding": 5, "name": "words"}, "tanh", {"linear": {"tie": "words"}}
)


def test_reuse_shares_weights_and_outputs_come_in_order():
    built = nnspec.build(write("spec.yaml", SIAMESE)).eval()
    assert [name for name, _ in built.named_parameters()][::2] == [
        "a.linear_1.0.weight",
        "a.linear_1.1.weight",
        "a.batch_norm_1.weight",
    ]
    x, y = torch.randn(2, 5, 3)
    gap, second = built(left=x, right=y)
    torch.testing.assert_close(gap, built(y, x)[1] - second)
    assert known_graph("spec.yaml")[1].parameter_count == sum(each.numel() for each in built.parameters())


def test_reuse_on_another_width_is_refused():
    assert set(codes(SIAMESE, {"model.inputs.right": [5]})) == {"shape-mismatch"}


def test_tied_weights_count_once():
    built = nnspec.build(TIED)
    assert built.linear_1.weight is built.words.weight
    assert known_graph(TIED)[1].parameter_count == 9 * 5 + 9


def test_names_count_before_when_and_index_counts_copies():
    spec = model(
        [2],
        {"linear": 3, "when": False},
        {"linear": "$index + 4", "repeat": 2, "activation": "relu"},
        {"tanh": {"repeat": 0}},
    )
    shapes = {
        name: tuple(each.shape) for name, each in nnspec.build(spec).named_parameters() if "weight" in name
    }
    assert shapes == {"linear_2.0.weight": (4, 2), "linear_2.1.weight": (5, 4)}


def test_arguments_are_evaluated_at_the_call_and_variables_see_no_parameters():
    spec = model([6], {"pair": "$in_features * 2"})
    spec["vars"] = {"width": 3, "double": "$width * 2"}
    spec["blocks"] = {
        "pair": {"params": ["width"], "layers": [{"linear": "$double"}, "relu", {"linear": "$width"}]}
    }
    assert [len(each) for each in nnspec.build(spec).parameters()] == [6, 6, 12, 12]


def test_a_variable_can_be_a_layer_its_arguments_or_a_list_of_layers():
    spec = model([2], {"linear": "$wide"}, "$act", {"sequential": "$tail"})
    spec["vars"] = {
        "wide": {"out_features": 7, "bias": False},
        "act": {"elu": 0.5},
        "tail": ["tanh", {"linear": "$in_features"}],
    }
    built = nnspec.build(spec)
    assert (built.linear_1.bias, built.elu_1.alpha, built.sequential_1.linear_1.out_features) == (
        None,
        0.5,
        7,
    )


def test_frozen_batch_norm_keeps_its_statistics():
    built = nnspec.build(
        model(
            [3],
            {"sequential": [{"linear": 4}, "batch_norm"], "freeze": True},
            {"linear": 2, "freeze": ["weight"]},
        )
    )
    for each in (built, copy.deepcopy(built)):
        each.train()(torch.randn(8, 3) + 5)
        assert not each.sequential_1.batch_norm_1.running_mean.any()
        assert [name for name, parameter in each.named_parameters() if parameter.requires_grad] == [
            "linear_1.bias"
        ]


def test_reserved_names_cover_what_torch_uses():
    public = {
        name for name in dir(torch.fx.GraphModule(nn.Module(), torch.fx.Graph())) if not name.startswith("_")
    }
    assert public <= RESERVED


@pytest.mark.parametrize(
    "name", ["inf", "nan", "device", "operator", "nnspec", "getattr", "x", "add", "NoneType"]
)
def test_names_that_generated_code_also_uses_are_harmless(name):
    spec = {
        "model": {
            "inputs": {name: [2], "other": [2]},
            "layers": [{"add": {"from": [name, "other"], "name": "total"}}],
        }
    }
    assert nnspec.build(spec)(torch.ones(1, 2), torch.ones(1, 2)).tolist() == [[2, 2]]
    assert nnspec.build(model([2], {"mul": 2, "name": name}, {"relu": {"name": "last"}}))(
        torch.ones(1, 2)
    ).tolist() == [[2, 2]]


@pytest.mark.parametrize(
    ("initializer", "function"),
    [
        ({"uniform": {"a": -2}}, lambda x: nn.init.uniform_(x, -2)),
        ({"normal": {"mean": 1, "std": 3}}, lambda x: nn.init.normal_(x, 1, 3)),
        ({"trunc_normal": {"std": 2}}, lambda x: nn.init.trunc_normal_(x, std=2)),
        ("zeros", nn.init.zeros_),
        ("ones", nn.init.ones_),
        ({"constant": 0.3}, lambda x: nn.init.constant_(x, 0.3)),
        ({"kaiming_normal": {"mode": "fan_out"}}, lambda x: nn.init.kaiming_normal_(x, mode="fan_out")),
        ("kaiming_uniform", nn.init.kaiming_uniform_),
        ({"xavier_normal": 2}, lambda x: nn.init.xavier_normal_(x, 2)),
        ("xavier_uniform", nn.init.xavier_uniform_),
        ("orthogonal", nn.init.orthogonal_),
        ("default", lambda x: x),
    ],
)
def test_initializers_are_torchs(initializer, function):
    ours = nnspec.build(model([5], {"linear": 7}, init={"weight": initializer})).linear_1.weight
    torch.manual_seed(0)
    assert torch.equal(ours, function(nn.Linear(5, 7).weight))


def test_auto_follows_the_next_activation():
    layers = [
        {"linear": 300},
        "batch_norm",
        "relu",
        {"linear": 100},
        "tanh",
        {"linear": 300, "activation": {"leaky_relu": 0.5}},
    ]
    built = nnspec.build(model([200], *layers, init={"weight": "auto", "bias": "auto"}))
    spreads = [getattr(built, f"linear_{n}").weight.std().item() for n in (1, 2, 3)]
    assert spreads == pytest.approx(
        [math.sqrt(2 / 200), math.sqrt(2 / 400), math.sqrt(2 / 1.25 / 100)], rel=0.03
    )
    assert not built.linear_1.bias.any()


def test_the_innermost_init_wins_and_spares_norms_and_embeddings():
    layers = [
        {"embedding": 4},
        {"transformer_encoder_layer": 2},
        "layer_norm",
        "prelu",
        {"linear": 3, "init": {"weight": "ones"}},
    ]
    found = dict(
        nnspec.build(
            model(
                {"shape": [3], "tokens": 5},
                *layers,
                init={"weight": {"constant": 7}, "bias": {"constant": 8}},
            )
        ).named_parameters()
    )
    for name, parameter in found.items():
        is_spared = any(word in name for word in ("norm", "prelu", "embedding")) or name == "linear_1.weight"
        assert bool((parameter >= 7).all()) != is_spared, name


def test_fine_tuning_loads_all_but_what_is_skipped():
    first = nnspec.run(mlp(), out="first")
    again = mlp(data={"limit": 20}, optimizer={"sgd": 0})
    assert_same_weights(nnspec.run(again, {"model.weights": "first"}), first)
    wider = model([4], "flatten", {"linear": 8}, "tanh", {"linear": 5}, weights="first/model.safetensors")
    assert "`linear_2.weight` is [5, 8] here and [3, 8] in the file" in refusal(nnspec.build, wider)
    assert torch.equal(
        nnspec.build(wider, {"model.weights.skip": ["linear_2"]}).linear_1.weight,
        weights(first)["linear_1.weight"],
    )
    assert "matches no weight" in refusal(nnspec.build, wider, {"model.weights.skip": ["linear_2", "head"]})
    torch.save({}, "pickled.pt")
    assert "pickles are never read" in refusal(nnspec.build, wider, {"model.weights": "pickled.pt"})


def test_summary_counts_functions_attention_and_time_and_draws_nothing():
    write("spec.yaml", json.dumps(model([10, 8], {"multihead_attention": 2}, {"linear": 3}, {"mul": 2})))
    layers = json.loads(cli("summary", "spec.yaml", "--json").stdout)["layers"]
    assert [(each["type"], each["mult_adds"]) for each in layers] == [
        ("multihead_attention", 4 * 10 * 64 + 2 * 100 * 8),
        ("linear", 240),
        ("mul", 0),
    ]
    state = torch.get_rng_state()
    assert "Total params: 315" in cli("summary", "spec.yaml", "--torchinfo").stdout
    assert torch.equal(state, torch.get_rng_state())


def test_a_tied_weight_is_frozen_at_its_embedding():
    assert codes(TIED, {"model.layers.2.freeze": True}) == ["no-effect"]
