"""Each rewrite of the training view computes what torch does, forward and backward."""

from copy import deepcopy
from unittest.mock import patch

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import model
from torch import nn

from nnspec.api import known_graph
from nnspec.model import kernels
from nnspec.model.building import build
from nnspec.model.views import folded


def assert_same(module, name, x, used, tolerance=1e-9):
    """`used` is the name of a backward node that shows whether the kernel took the call."""
    results = []
    for names in ([], [name]):
        own, rows = deepcopy(module), x.clone().requires_grad_()
        output = kernels.with_kernels(own, names)(rows)
        assert not names or type(output.grad_fn).__name__.startswith(used)
        torch.manual_seed(1)
        gradients = torch.autograd.grad(output, [rows, *own.parameters()], torch.randn(output.shape).to(x))
        results.append([output, *gradients, *own.buffers()])
    torch.testing.assert_close(*results, rtol=tolerance, atol=tolerance)


def images(*shape):
    return torch.randn(shape, dtype=torch.float64).contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize("by_onednn", [True, False])
@settings(max_examples=20)
@given(st.integers(1, 9), st.sampled_from([8, 12, 28]), st.integers(1, 9), st.sampled_from([1, "same"]))
def test_winograd(by_onednn, rows, height, width, padding):
    layer = nn.Conv2d(32, 35, 3, padding=padding, bias=False).double()
    with patch.object(kernels, "prefers_onednn", lambda: by_onednn):
        assert_same(layer, "winograd", images(rows, 32, height, width), "Winograd")


@settings(max_examples=20)
@given(st.integers(22, 60), st.sampled_from([7, 8, 14]), st.sampled_from([7, 12, 15]))
def test_tiles(rows, height, width):
    layer = nn.Conv2d(64, 65, 3, padding=1, bias=False).double()
    assert_same(layer, "tiles", images(rows, 64, height, width), "Tiled")


@pytest.mark.parametrize("bias", [True, False])
def test_tiles_round_little_in_32_bits_and_can_be_written_over(bias):
    layers = nn.Sequential(nn.Conv2d(64, 64, 3, padding=1, bias=bias), nn.ELU(inplace=True))
    assert_same(layers, "tiles", images(16, 64, 8, 8).float(), "Elu", tolerance=2e-3)


@pytest.mark.parametrize("causal", [True, False])
@pytest.mark.parametrize("lengths", [None, [5, 2, 0]])
def test_attention(causal, lengths):
    class Attending(nn.Linear):
        def forward(self, x):
            mask = lengths and (torch.arange(5) < torch.tensor(lengths)[:, None])[:, None, None]
            key, value = super().forward(x).chunk(2, -1)
            return nn.functional.scaled_dot_product_attention(
                x, key, value, mask, is_causal=causal and not lengths
            )

    assert_same(Attending(4, 8).double(), "attention", torch.randn(3, 2, 5, 4).double(), "UnsafeView")


def test_winograd_rounds_little_in_32_bits():
    layer = nn.Conv2d(64, 64, 3, padding=1)
    assert_same(layer, "winograd", images(4, 64, 8, 8).float(), "_BiasGradient", tolerance=3e-4)


@pytest.mark.parametrize("name", ["winograd", "tiles", "bias_gradients"])
@pytest.mark.parametrize(
    "settings", [{"stride": 2}, {"dilation": 2}, {"groups": 2}, {"padding_mode": "reflect"}, {"padding": 0}]
)
def test_other_convolutions_stay_direct(name, settings):
    layer = nn.Conv2d(64, 64, 3, **{"padding": 1} | settings).double()
    assert_same(layer, name, images(16, 64, 8, 8), "_BiasGradient")


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this build of torch has no oneDNN")
@pytest.mark.parametrize(("shape", "width"), [((200, 300), 100), ((200, 100), 300), ((9, 31, 128), 129)])
@pytest.mark.parametrize("bias", [True, False])
def test_onednn_products(shape, width, bias):
    assert_same(nn.Linear(shape[-1], width, bias), "onednn_products", torch.randn(shape), "_Linear", 2e-4)


@pytest.mark.parametrize("settings", [{}, {"track_running_stats": False}, {"momentum": 0.7, "eps": 0.1}])
def test_batch_norm(settings):
    layer = nn.BatchNorm2d(5, **settings).double()
    nn.init.normal_(layer.weight)
    assert_same(layer, "fusible", images(3, 5, 4, 7) + 1000, "BatchNorm")


def test_max_pooling_with_ties():
    assert_same(nn.MaxPool2d(2), "fusible", images(3, 5, 6, 8).round(), "HalvingMaxPool")


@pytest.mark.parametrize(
    "layer",
    [nn.MaxPool2d(2, 1), nn.MaxPool2d(3), nn.MaxPool2d(2, padding=1), nn.BatchNorm2d(5).eval()],
    ids=str,
)
def test_what_does_not_suit_is_left_to_torch(layer):
    assert_same(layer.double(), "fusible", images(3, 5, 6, 8), ("MaxPool2D", "NativeBatchNorm"))


def test_folding_batch_norms():
    conv = {"conv2d": {"out_channels": 3, "kernel_size": 1}}
    layers = [
        conv | {"name": "shared"},
        "batch_norm",
        {"reuse": "shared"},
        "batch_norm",
        conv | {"name": "forked"},
        {"batch_norm": {"name": "stays"}},
        {"add": {"from": ["forked", "stays"]}},
    ]
    module, x = build(known_graph(model([3, 4, 4], *layers))[1]), torch.randn(8, 3, 4, 4)
    module(x * 3 + 1)
    before = module.eval()(x)
    view = folded(module)
    assert [name for name, each in view.named_modules() if isinstance(each, nn.BatchNorm2d)] == ["stays"]
    torch.testing.assert_close(view(x), before)
    assert torch.equal(module(x), before)


@pytest.mark.parametrize("p", [0.01, 0.1, 0.5, 0.9])
def test_dropout_is_independent_unbiased_and_seeded(p):
    x = images(41, 33, 17, 19).requires_grad_()
    forward = kernels.with_kernels(nn.Dropout(p), ["dropout"])
    outputs = [(torch.manual_seed(seed), forward(x))[1] for seed in (0, 0, 1)]
    (factors,) = torch.autograd.grad(outputs[0].sum(), x)
    assert (
        torch.equal(*outputs[:2]) and not torch.equal(*outputs[1:]) and torch.equal(outputs[0], x * factors)
    )
    assert factors.unique().tolist() == pytest.approx([0, 1 / (1 - p)], rel=1e-4)
    dropped = (factors == 0).permute(0, 2, 3, 1).flatten()[:-1]
    for values, share in ((dropped, p), (dropped[3::4], p), (dropped[::2] & dropped[1::2], p * p)):
        assert stats.binomtest(int(values.sum()), len(values), share).pvalue > 1e-3
    assert kernels.with_kernels(nn.Dropout(p).eval(), ["dropout"])(x) is x


def test_attention_drops_its_shares():
    class Attending(nn.Module):
        def forward(self, x, p):
            return nn.functional.scaled_dot_product_attention(
                x, x, torch.eye(32).expand(x.shape), None, p, True
            )

    x = torch.randn(64, 2, 32, 32) / 4
    whole, thinned = Attending()(x, 0), kernels.with_kernels(Attending(), ["dropout"])(x, 0.25)
    torch.testing.assert_close(thinned, whole * (thinned != 0) / 0.75)
    assert (thinned != 0).sum() / (whole != 0).sum() == pytest.approx(0.75, abs=0.01)
