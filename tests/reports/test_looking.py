"""`draw`, `probe`, `explain`, and completion in a shell."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from PIL import Image
from support import OWN_FILES, SHARED, SPECS, cli, mlp, model, needs_images, needs_shared, process, write

import nnspec
from nnspec.api import known_graph
from nnspec.catalog.layers.activations import Activation, AlongAxis
from nnspec.diagnostics.codes import ERRORS, WARNINGS
from nnspec.reference import explaining
from nnspec.reference.mistakes import SPECS as MISTAKES
from nnspec.reference.mistakes import TOLD
from nnspec.training.events import Stalled

SVG = "{http://www.w3.org/2000/svg}"
STALLING = {"model.init.weight": "normal", "model.layers.2.activation": "relu"}


def faults(spec, overrides=None):
    return [(each.fault, each.layer) for each in nnspec.probe(spec, overrides).findings]


@pytest.mark.parametrize("name", ["resnet18", "unet", "gpt"])
def test_a_drawing_has_every_layer_and_shape_and_no_boxes_overlap(name):
    assert cli("draw", SPECS / f"{name}.yaml", "-o", "a.svg").exit_code == 0
    root, graph = ElementTree.parse("a.svg").getroot(), known_graph(SPECS / f"{name}.yaml")[1]
    texts = {each.text for each in root.iter(f"{SVG}text")}
    assert {str(each.output) for each in graph.vertices.values()} <= texts
    boxes = [
        [float(each.get(key)) for key in ("x", "y", "width", "height")]
        for each in root.findall(f"{SVG}g/{SVG}rect")
    ]
    assert len(boxes) == len(graph.vertices) + 2
    for (x, y, w, h), (u, v, p, q) in itertools.combinations(boxes, 2):
        assert x + w <= u or u + p <= x or y + h <= v or v + q <= y


def test_drawing_needs_no_program_and_no_torch():
    done = process(
        "draw",
        SPECS / "unet.yaml",
        "-o",
        "a.PNG",
        "--depth",
        1,
        env={"PATH": "", "PYTHONPROFILEIMPORTTIME": "1"},
    )
    assert (done.returncode, "torch" in done.stderr) == (0, False)
    with Image.open("a.PNG") as image:
        assert image.height > 800 and len(image.getcolors(2**24)) > 50


def test_mermaid_has_groups_and_shapes():
    text = cli("draw", SPECS / "cifar_cnn.yaml").stdout
    assert text.count("subgraph") == text.count("  end\n") == 3
    assert 'n0 -->|"[3, 32, 32]"| n1' in text


def test_a_huge_model_is_folded():
    write("deep.yaml", json.dumps(model([4], {"relu": {"repeat": 10_000}})))
    assert cli("draw", "deep.yaml", "-o", "a.svg").exit_code == 0
    assert "9,600 layers" in Path("a.svg").read_text(encoding="utf-8")
    assert "cannot tell the format" in cli("draw", "deep.yaml", "-o", "deep.yaml").stderr


def test_the_readings_are_torchs():
    x, y = torch.randn(64, 5), torch.arange(64) % 3
    layers = [{"linear": 40}, "relu", {"linear": 6}, "tanh", {"linear": 3}, "softmax"]
    np.savez("rows.npz", x=x * 9, y=y)
    spec = mlp({"arrays": "rows.npz"}, {"split": {"validation": 0, "test": 0}, "normalize": "none"}, layers)
    run = nnspec.run(spec, {"model.layers.0.init": {"bias": {"constant": -12}}})
    module, found = run.model, {each.name: each for each in run.probe().layers}
    hidden = module.linear_1(x * 9).relu()
    hidden.retain_grad()
    squashed = module.linear_2(hidden).tanh()
    torch.nn.functional.cross_entropy(module.linear_3(squashed), y).backward()
    relu = found["relu_1"]
    assert (relu.activation, relu.gradient) == pytest.approx(
        [float(each.detach().square().mean().sqrt()) for each in (hidden, hidden.grad)], rel=1e-4
    )
    assert 0 < relu.dead == pytest.approx((hidden.amax(0) == 0).float().mean())
    assert found["tanh_1"].saturated == pytest.approx((squashed.abs() > 0.98).float().mean())
    both = torch.cat([each.grad.flatten() for each in module.linear_2.parameters()])
    assert found["linear_2"].weight_gradient == pytest.approx(float(both.square().mean().sqrt()), rel=1e-4)


@pytest.mark.parametrize(
    ("layers", "fault"),
    [
        ([{"linear": 64, "activation": "sigmoid", "repeat": 20}], "vanishing gradients"),
        (
            [{"linear": 64, "activation": "relu", "repeat": 4, "init": {"weight": "normal"}}],
            "exploding activations",
        ),
        ([{"linear": 64, "activation": "relu", "init": {"bias": {"constant": -5}}}], "dead units"),
        (
            [{"linear": 64, "activation": "tanh", "init": {"weight": {"normal": {"std": 3}}}}],
            "saturated units",
        ),
    ],
)
def test_faults_are_named_with_data_and_without(layers, fault):
    layers = ["flatten", *layers, {"linear": 10}]
    assert faults(mlp("digits", layers=layers))[0][0] == faults(model([64], *layers))[0][0] == fault


@needs_images
def test_the_stalled_mnist_network_is_named_before_and_after_its_run():
    assert faults(SPECS / "mnist_mlp.yaml", STALLING)[0] == ("exploding activations", "linear_1.1")
    events = []
    run = nnspec.run(SPECS / "mnist_mlp.yaml", STALLING | {"train.epochs": 2}, watch=events.append)
    assert "stayed at chance" in events[-1].text and "`linear_2_relu` clips the scores" in events[-1].text
    assert ("dead units", "linear_2_relu") in faults(run.path)


def test_only_a_run_at_chance_says_so():
    deep = mlp(
        "digits",
        layers=["flatten", {"linear": 16, "activation": "sigmoid", "repeat": 20}, {"linear": 10}],
        optimizer={"sgd": 0.1},
    )
    result = cli("run", write("deep.yaml", json.dumps(deep)), "--out", "deep")
    assert "The probable layer is `linear_1." in result.stderr
    assert "Vanishing gradients" in Path("deep/report.html").read_text(encoding="utf-8")
    events = []
    nnspec.run(mlp("digits", optimizer={"adam": 0.01}), watch=events.append)
    assert not any(isinstance(each, Stalled) for each in events)


@needs_images
@needs_shared
@pytest.mark.parametrize("path", sorted(SPECS.glob("*.yaml")), ids=lambda path: path.stem)
def test_probe_is_quiet_on_shipped_specs(path):
    overrides = {
        "gpt": {"vars.context": 64},
        "finetune": {"model.layers.backbone.weights": False},
    }.get(path.stem, {"data.source.path": SHARED / OWN_FILES[path.stem]} if path.stem in OWN_FILES else {})
    assert faults(path, overrides) == []


def test_probe_draws_and_leaves_a_run_alone():
    run = nnspec.run(SPECS / "digits_cnn.yaml", {"train.epochs": 1})
    before, state = run.evaluate(), torch.get_rng_state()
    result = cli("probe", run.path, "-o", "a.svg", "--json")
    assert [each["name"] for each in json.loads(result.stdout)["layers"]] == list(run.graph.vertices)
    assert len(list(ElementTree.parse("a.svg").iter(f"{SVG}image"))) == 2
    assert (run.probe().findings, run.evaluate()) == ([], before)
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("name", explaining.names())
def test_every_name_has_a_true_example(name):
    for found in explaining.explain(name):
        if name in MISTAKES:
            assert found.problem.code == name
        elif found.family == "layer":
            assert nnspec.check(write("spec.yaml", found.example)) == [] and found.remark.startswith(
                "takes ["
            )
        elif name not in TOLD:
            text = found.example + ("model:\n" * ("model:" not in found.example)) + "  layers: [relu]\n"
            assert not {"unknown-key", "unknown-name", "missing-key", "invalid-value"} & {
                each.code for each in nnspec.check(write("spec.yaml", text))
            }
    assert (
        name in cli("explain", name).stdout
        and json.loads(cli("explain", name, "--json").stdout)[0]["summary"]
    )


def test_every_code_has_an_example_and_a_typo_gets_a_suggestion():
    assert sorted([*MISTAKES, *TOLD]) == sorted(ERRORS | WARNINGS)
    assert "did you mean `batch_norm`" in cli("explain", "BatchNorm2d").stderr


def test_activations_are_plotted():
    for name, cls in Activation.options.items():
        assert cli("explain", name, "-o", f"{name}.svg").exit_code == (2 if issubclass(cls, AlongAxis) else 0)
    function, slope = (
        each.get("d") for each in ElementTree.parse("relu.svg").iter(f"{SVG}path") if "L" in each.get("d")
    )
    heights = [{point.split()[1] for point in each.split("L")} for each in (function, slope)]
    assert (len(heights[0]) > 300, len(heights[1])) == (True, 2)


@pytest.mark.skipif(not shutil.which("bash"), reason="there is no bash")
@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("pro", "probe"),
        ("explain leak", "leaky_relu"),
        ("new cif", "cifar_cnn"),
        ("run --dev", "--device --devices"),
    ],
)
def test_bash_completes(words, expected):
    script = (
        f'eval "$(_NNSPEC_COMPLETE=bash_source nnspec)"; COMP_WORDS=(nnspec {words}); '
        f'COMP_CWORD={len(words.split())}; _nnspec_completion nnspec; echo "${{COMPREPLY[@]}}"'
    )
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    assert (
        subprocess.check_output(["bash", "-c", script], env=os.environ | {"PATH": path}, text=True).strip()
        == expected
    )
