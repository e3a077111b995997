"""Whole networks against torchvision and timm."""

import re

import pytest
import timm
import torch
import torchvision
from support import SPECS, mlp, model, refusal

import nnspec
from nnspec.api import known_graph


@pytest.mark.parametrize(("name", "count"), [("resnet18", 11_689_512), ("mobilenet_v2", 3_504_872)])
def test_equal_to_torchvision(name, count):
    ours, theirs = nnspec.build(SPECS / f"{name}.yaml"), torchvision.models.get_model(name)
    assert (
        sum(each.numel() for each in ours.parameters())
        == known_graph(SPECS / f"{name}.yaml")[1].parameter_count
        == count
    )
    ours.load_state_dict(dict(zip(ours.state_dict(), theirs.state_dict().values(), strict=True)))
    x = torch.randn(2, 3, 224, 224)
    for is_training in (True, False):
        torch.manual_seed(1)
        expected = theirs.train(is_training)(x)
        torch.manual_seed(1)
        assert torch.equal(ours.train(is_training)(x), expected)


def test_resnet18_is_short():
    assert (
        len(re.sub(r"(?s).*?\nmodel:", "model:", (SPECS / "resnet18.yaml").read_text(), count=1).splitlines())
        <= 40
    )


@pytest.mark.parametrize(("name", "count"), [("cifar_cnn", 114_186), ("init_tour", 26), ("gpt", 124_439_808)])
def test_published_sizes(name, count):
    assert known_graph(SPECS / f"{name}.yaml")[1].parameter_count == count


@pytest.mark.parametrize(
    ("name", "overrides", "x", "shape"),
    [
        ("unet", {"vars.width": 4}, torch.rand(2, 3, 128, 128), (2, 2, 128, 128)),
        ("vit", {}, torch.rand(2, 3, 32, 32), (2, 10)),
        (
            "gpt",
            {"vars.depth": 2, "vars.width": 24, "vars.tokens": 50},
            torch.randint(50, (2, 9)),
            (2, 9, 50),
        ),
    ],
)
def test_every_parameter_gets_a_gradient(name, overrides, x, shape):
    built = nnspec.build(SPECS / f"{name}.yaml", overrides)
    output = built(x)
    assert output.shape == shape
    assert all(each.any() for each in torch.autograd.grad(output.square().sum(), list(built.parameters())))


@pytest.mark.parametrize(
    ("name", "width"),
    [("resnet18", 512), ("squeezenet1_1", 512), ("googlenet", 1024), ("timm/resnet10t", 512)],
)
def test_backbones_with_and_without_their_head(name, width):
    for head, size in ((False, width), (True, 1000)):
        spec = model([1, 64, 64], {"pretrained": {"model": name, "weights": False, "head": head}})
        built = nnspec.build(spec)
        assert built(torch.rand(2, 1, 64, 64)).shape == (2, size)
        assert known_graph(spec)[1].parameter_count == sum(each.numel() for each in built.parameters())


def test_downloaded_weights_give_timms_outputs(monkeypatch):
    try:
        theirs = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    except OSError:
        pytest.skip("timm's weights cannot be downloaded")
    ours = nnspec.build(
        model([3, 64, 64], {"pretrained": {"model": "timm/resnet18.a1_in1k", "head": True}})
    ).eval()
    x = torch.rand(2, 3, 64, 64)
    normalize = torchvision.transforms.Normalize(theirs.pretrained_cfg["mean"], theirs.pretrained_cfg["std"])
    torch.testing.assert_close(ours(x), theirs(normalize(x)))


def test_a_backbone_gets_plain_pixels_and_stays_frozen():
    layers = [
        {"pretrained": {"model": "resnet18", "weights": False, "freeze": True, "name": "backbone"}},
        {"linear": "$outputs"},
    ]
    spec = mlp("digits", {"limit": 20, "split": {"validation": 0.01, "test": 0}}, layers, epochs=1)
    run = nnspec.run(spec)
    assert run._feeder.preprocessing.inputs["input"].mean == []
    assert not run.model.backbone.model.bn1.running_mean.any()
    assert "normalises its images itself" in refusal(
        nnspec.load, spec, {"data.normalize": {"mean": 0.5, "std": 0.5}}
    )


def test_an_unknown_backbone_gets_a_suggestion():
    assert "did you mean `resnet18`?" in refusal(nnspec.build, model([3, 8, 8], {"pretrained": "resnet_18"}))
