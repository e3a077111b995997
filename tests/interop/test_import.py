import json
from pathlib import Path

import pytest
import torch
import torchvision
from cases import CASES, spec_of
from random_specs import random_spec
from support import process, refusal, write
from torch import nn
from torch.nn import functional as F

import nnspec
from nnspec.api import known_graph
from nnspec.interop.comparing import examples


class Net(nn.Module):
    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def assert_imports(module, *shapes, counts=True):
    """Returns the spec's text. Statistics and weights are stirred first, so that no output is zero by chance."""
    for name, each in module.state_dict().items():
        if each.is_floating_point() and (each.dim() == 1 or not each.any()):
            each.add_(0.2 * torch.rand_like(each) - 0.1 * ("var" not in name))
    spec = nnspec.from_module(module, *shapes)
    built, inputs = nnspec.build(spec).eval(), examples(known_graph(spec)[1].inputs.values(), 4)
    with torch.no_grad():
        torch.testing.assert_close(built(*inputs), module.eval()(*inputs), rtol=1e-4, atol=1e-5)
    assert not counts or sum(each.numel() for each in built.parameters()) == sum(
        each.numel() for each in module.parameters()
    )
    return spec.tree.span.source.text


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("alexnet", 30),
        ("vgg16", 40),
        ("resnet50", 50),
        ("squeezenet1_1", 40),
        ("mobilenet_v3_small", 100),
        ("efficientnet_b0", 80),
        ("densenet121", 160),
        ("shufflenet_v2_x0_5", 80),
        ("convnext_tiny", 70),
        ("vit_b_32", 40),
    ],
)
def test_torchvision(name, most):
    more = {"image_size": 64} if name.startswith("vit") else {}
    assert assert_imports(torchvision.models.get_model(name, **more), [3, 64, 64]).count("\n") < most


def test_the_tutorial_network_reads_as_a_person_would_write_it():
    def forward(self, x):
        x = F.max_pool2d(F.relu(self.conv1(x)), (2, 2))
        x = F.dropout(x.view(x.size(0), -1), 0.25, training=self.training)
        return F.log_softmax(self.fc(x), dim=1)

    module = Net(forward, conv1=nn.Conv2d(1, 6, 5), fc=nn.Linear(864, 10))
    nnspec.from_module(module, [1, 28, 28], out="net.yaml")
    assert module.training
    assert Path("net.yaml").read_text().splitlines()[1:] == [
        "model:",
        "  input: [1, 28, 28]",
        "  weights: net.safetensors",
        "  layers:",
        "    - conv2d: {name: conv1, out_channels: 6, kernel_size: 5, activation: relu}",
        "    - max_pool2d: 2",
        "    - flatten",
        "    - dropout: 0.25",
        "    - linear: {name: fc, out_features: 10, activation: log_softmax}",
    ]
    assert "already there" in refusal(nnspec.from_module, module, [1, 28, 28], out="net.yaml")


def tied():
    module = Net(lambda s, x: s.head(s.words(x)), words=nn.Embedding(9, 4), head=nn.Linear(4, 9))
    module.head.weight = module.words.weight
    return module


def in_place(self, x):
    y = self.fc(x)
    y.relu_()
    y += x
    return y


def both_ways(self, x):
    _, (h, _) = self.rnn(x)
    return torch.cat((h[-2], h[-1]), dim=1)


def squeeze_excite(self, x):
    b, c, _, _ = x.size()
    return x * torch.sigmoid(self.fc(F.adaptive_avg_pool2d(x, 1).view(b, c))).view(b, c, 1, 1).expand_as(x)


ENCODER = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 3)
MODULES = {
    "view": (Net(lambda s, x: s.fc(x.view(-1, 784)), fc=nn.Linear(784, 10)), [1, 28, 28]),
    "len": (
        Net(lambda s, x: torch.tanh(s.fc(x.reshape(len(x), -1) / 255 - 0.5)).squeeze(1), fc=nn.Linear(6, 1)),
        [2, 3],
    ),
    "last step": (
        Net(
            lambda s, x: s.rnn(s.words(x), torch.zeros(1, x.size(0), 5))[0][:, -1, :],
            words=nn.Embedding(9, 4),
            rnn=nn.GRU(4, 5, batch_first=True),
        ),
        [7],
    ),
    "both ways": (Net(both_ways, rnn=nn.LSTM(4, 5, 2, batch_first=True, bidirectional=True)), [7, 4]),
    "signal": (
        nn.Sequential(
            nn.BatchNorm1d(4), nn.Conv1d(4, 4, 1), nn.Softmax(2), nn.Linear(4, 4), nn.BatchNorm1d(4)
        ),
        [4, 4],
    ),
    "siamese": (
        Net(
            lambda s, a, b: (s.tower(a) - s.tower(b), s.tower(a)),
            tower=nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2)),
        ),
        [3],
        [3],
    ),
    "tied": (tied(), [5]),
    "in place": (Net(in_place, fc=nn.Linear(4, 4)), [4]),
    "squeeze and excite": (Net(squeeze_excite, fc=nn.Linear(4, 4)), [4, 6, 6]),
    "causal": (
        Net(
            lambda s, x: s.encoder(x, nn.Transformer.generate_square_subsequent_mask(6)).max(1)[0],
            encoder=ENCODER,
        ),
        [6, 8],
    ),
    "resampling": (
        Net(lambda s, x: (1 - F.interpolate(F.pad(x, (1, 1)), scale_factor=2)).sum((2, 3))[:, ::2]),
        [4, 2, 2],
    ),
    "one score": (Net(lambda s, x: torch.sigmoid(s.fc(x).squeeze(1) * 5), fc=nn.Linear(4, 1)), [4]),
    "dot product": (
        Net(
            lambda s, x: (s.a(x[:, 0]) * s.b(x[:, 1].long())).sum(1).sigmoid(),
            a=nn.Embedding(9, 4),
            b=nn.Embedding(9, 4),
        ),
        [2],
    ),
    "column": (Net(lambda s, x: torch.cat([x[:, -1].unsqueeze(1), x], axis=1)), [4]),
    "positions": (
        Net(lambda s, x: s.a(x) + s.b(torch.arange(x.shape[1])), a=nn.Embedding(9, 4), b=nn.Embedding(5, 4)),
        [5],
    ),
    "new zeros": (
        Net(lambda s, x: s.rnn(x, x.new_zeros(1, len(x), 3))[1][0], rnn=nn.GRU(4, 3, batch_first=True)),
        [5, 4],
    ),
    "tied by hand": (Net(lambda s, x: F.linear(s.a(x), s.a.weight), a=nn.Embedding(9, 4)), [5]),
    "names": (
        Net(
            lambda s, x: s.graph(s.linear_2(s._modules["0"](x))),
            graph=nn.Linear(2, 2),
            linear_2=nn.Linear(2, 2),
            **{"0": nn.Linear(2, 2)},
        ),
        [2],
    ),
}


@pytest.mark.parametrize("name", MODULES)
def test_usual_modules(name):
    assert "in_features" not in assert_imports(*MODULES[name])


def shapes_of(spec):
    return [x.shape for x in known_graph(spec)[1].inputs.values()]


@pytest.mark.parametrize(
    "spec",
    [spec_of(layer, shapes) for layer, shapes, _ in CASES],
    ids=lambda spec: str(spec["model"]["layers"][0])[:30],
)
def test_every_layer_comes_back(spec):
    assert assert_imports(nnspec.build(spec), *shapes_of(spec))


@pytest.mark.parametrize("seed", range(60))
def test_a_random_spec_built_imported_and_built_again_is_the_same_function(seed):
    spec = random_spec(seed)
    assert assert_imports(
        nnspec.build(spec), *shapes_of(spec), counts=False
    )  # layers that nothing reads are dropped


def test_what_cannot_be_expressed_is_named_at_its_line():
    code = """
        import torch
        class Net(torch.nn.Module):
            def forward(self, x):
                y = torch.cumsum(x, 1).relu()
                return y + x.exp()
        class Branching(torch.nn.Module):
            def forward(self, x):
                return x if x.sum() > 0 else -x
    """
    write("net.py", code)
    found = json.loads(process("import", "net.py:Net", "--input", "4", "--json").stdout)
    assert [(each["line"], each["message"].split("`")[1]) for each in found] == [(4, "cumsum"), (5, "exp")]
    done = process("import", "net:Branching", "--input", "4")
    assert (done.returncode, "x if x.sum() > 0" in done.stderr, list(Path().glob("*.yaml"))) == (2, True, [])


def test_a_wrong_shape_and_a_hidden_difference_are_refused():
    assert "fails on [5]" in refusal(nnspec.from_module, nn.Linear(4, 2), [5])
    hooked = nn.Sequential(nn.Linear(4, 2))
    hooked[0].register_forward_hook(lambda module, inputs, output: output * 2)
    assert "has a hook" in refusal(nnspec.from_module, hooked, [4])
    assert "does not compute what the module does" in refusal(
        nnspec.from_module, Net(lambda s, x: x * len(x)), [4]
    )
    assert "a list of sizes" in refusal(nnspec.from_module, hooked, 4)
    assert "batch axis" in refusal(nnspec.from_module, Net(lambda s, x: x - x.mean(0)), [4])


def test_an_imported_spec_trains():
    write("net.py", "import torch\nnet = torch.nn.Sequential(torch.nn.Linear(4, 3))")
    assert process("import", "net:net", "--input", "4", "-o", "sub.yaml").returncode == 0
    assert (
        nnspec.run("sub.yaml", {"data.source": "iris", "train.optimizer.lr": 0.1}).metrics["test"]["accuracy"]
        > 0.7
    )


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda s, x: F.linear(s.a(x), s.a.weight.t()), "`weight` of another layer"),
        (lambda s, x: s.a(x).data, "`.data`"),
        (lambda s, x: (y := s.a(x)).__setitem__((slice(None), 0), 0) or y, "`assignment`"),
        (lambda s, x: s.small(x[:, :1]) + s.large(x[:, 1:2]), "an input of its own"),
    ],
)
def test_what_would_train_differently_is_refused(function, words):
    module = Net(function, a=nn.Linear(4, 4), small=nn.Embedding(3, 2), large=nn.Embedding(5, 2))
    assert words in refusal(nnspec.from_module, module, [4])


def test_the_spec_trains_what_the_module_trains_and_the_module_is_untouched():
    def forward(self, x):
        with torch.no_grad():
            self.features = self.norm(self.backbone(x))
        x = F.dropout(self.features, 0.1, training=False)
        return self.head(F.dropout(x, 0.2) if self.training else x)

    module = Net(forward, backbone=nn.Linear(4, 4), norm=nn.BatchNorm1d(4), head=nn.Linear(4, 2))
    module.head.bias.requires_grad = False
    built = nnspec.build(nnspec.from_module(module, [4]))
    assert [name for name, each in built.named_parameters() if each.requires_grad] == ["head.weight"]
    assert [each.p for each in built.modules() if isinstance(each, nn.Dropout)] == [0.2]
    assert (
        not hasattr(module, "features")
        and not module.norm.running_mean.any()
        and module.backbone.weight.requires_grad
    )
    built(torch.randn(8, 4))
    assert built.norm.running_mean.any()
    with pytest.warns(UserWarning, match="something else in training"):
        nnspec.from_module(Net(lambda s, x: x.relu() if s.training else x.softmax(1)), [4])


def test_a_script_is_imported_by_its_path():
    write(
        "01-random.py",
        "import argparse, torch\nargparse.ArgumentParser().parse_args()\nnet = torch.nn.Linear(4, 3)",
    )
    assert process("import", "01-random.py:net", "--input", "4").returncode == 0
    assert "already there" in refusal(nnspec.export, "net.yaml", "01-random.py")
