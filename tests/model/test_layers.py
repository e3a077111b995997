"""Each layer against hand-written torch: the same outputs and the same gradients."""

import pytest
import torch
from cases import CASES, IDS, kind_of, spec_of
from support import model
from torch import nn

import nnspec
from nnspec.api import known_graph
from nnspec.catalog.layers import Layer


def example(shape):
    if shape is IDS:
        return torch.randint(11, (7, 5))
    return torch.randn(7, *(shape["shape"] if isinstance(shape, dict) else shape), requires_grad=True)


@pytest.mark.parametrize(("layer", "shapes", "reference"), CASES, ids=[kind_of(case[0]) for case in CASES])
def test_outputs_and_gradients(layer, shapes, reference):
    spec = spec_of(layer, shapes)
    built = nnspec.build(spec)
    theirs = list(reference.parameters()) if isinstance(reference, nn.Module) else []
    for ours, other in zip(built.parameters(), theirs, strict=True):
        assert ours.shape == other.shape
        other.data = ours.data.normal_(std=0.5).clone()
    inputs = [example(shape) for shape in (shapes if isinstance(shapes, tuple) else [shapes])]

    def outcome(module, parameters):
        torch.manual_seed(1)
        output = module(*inputs)
        seed = torch.linspace(-1, 1, output.numel()).view(output.shape)
        return output, torch.autograd.grad(
            output, [*(x for x in inputs if x.requires_grad), *parameters], seed
        )

    expected = outcome(reference, theirs)
    torch.testing.assert_close(outcome(built, built.parameters()), expected, rtol=1e-4, atol=1e-4)
    graph = known_graph(spec)[1]
    assert graph.tensor(graph.outputs[0]).shape == expected[0].shape[1:]
    assert graph.parameter_count == sum(each.numel() for each in theirs)

    built.eval()
    torch.testing.assert_close(built(*(x[2:3] for x in inputs)), built(*inputs)[2:3], rtol=1e-4, atol=1e-4)


def test_every_layer_has_a_case():
    assert set(Layer.options) - {kind_of(case[0]) for case in CASES} == {"pretrained", "reuse"}


PIXELS = [[1, 2, 0, 3, 1], [0, 1, 2, 3, 1], [1, 2, 1, 0, 0], [5, 2, 3, 1, 1], [2, 1, 0, 1, 1]]
CONV = {
    "out_channels": 1,
    "kernel_size": 3,
    "bias": False,
    "init": {"weight": {"values": [[1, 2, 1], [0, 1, 0], [2, 1, 0]]}},
}


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        ({"conv2d": CONV}, [[10, 12, 12], [18, 16, 16], [13, 9, 3]]),
        ({"conv2d": CONV | {"stride": 2}}, [[10, 12], [13, 3]]),
        ({"max_pool2d": 3}, [[2]]),
        ({"max_pool2d": {"kernel_size": 3, "ceil_mode": True}}, [[2, 3], [5, 1]]),
    ],
)
def test_tutorial_values(layer, expected):
    assert nnspec.build(model([1, 5, 5], layer))(torch.tensor([[PIXELS]]).float())[0, 0].tolist() == expected


def test_shapes_that_do_not_broadcast():
    assert [problem.code for problem in nnspec.check(spec_of("add", ([4], [4, 3])))] == ["shape-mismatch"]
