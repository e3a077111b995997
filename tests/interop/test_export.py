import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from cases import CASES, spec_of
from random_specs import random_spec
from safetensors.torch import load_file, save_file
from support import OWN_FILES, SHARED, SPECS, cli, mlp, model, needs_shared, process, write

import nnspec
from nnspec.api import known_graph
from nnspec.interop import exporting
from nnspec.interop.comparing import examples
from nnspec.model.weights import storable

SHIPPED = sorted(path.stem for path in SPECS.glob("*.yaml"))
WITHOUT_NNSPEC = """
import runpy, sys
from pathlib import Path
import torch
from safetensors.torch import load_file, load_model
sys.modules["nnspec"] = None
for path in Path("exported").glob("*.py"):
    model = runpy.run_path(str(path))["Model"]().eval()
    model.load_state_dict(load_file(path.with_suffix(".weights")))
    *inputs, expected = (value for _, value in sorted(load_file(path.with_suffix(".io")).items()))
    torch.testing.assert_close(model(*inputs), expected, msg=path.name)
    print(path.stem)
"""


def shipped(name):
    """GPT-2 is cut down, to keep the tests short."""
    overrides = {
        "gpt": {"vars.depth": 2, "vars.context": 32, "vars.tokens": 500},
        "finetune": {"model.layers.backbone.weights": False},
    }
    return nnspec.load(
        SPECS / f"{name}.yaml",
        {"data.source.path": SHARED / OWN_FILES[name]} if name in OWN_FILES else overrides.get(name),
    )


def assert_stand_alone(specs):
    Path("exported").mkdir()
    for number, spec in enumerate(specs):
        nnspec.export(spec, path := Path(f"exported/m{number}.py"))
        built, inputs = nnspec.build(spec).eval(), examples(known_graph(spec)[1].inputs.values(), 4)
        save_file(storable(built.state_dict()), path.with_suffix(".weights"))
        save_file(
            storable(dict(zip("abc", (*inputs, built(*inputs)), strict=False))), path.with_suffix(".io")
        )
    done = subprocess.run([sys.executable, "-c", WITHOUT_NNSPEC], capture_output=True, text=True)
    assert (done.stderr, len(done.stdout.split())) == ("", len(specs))
    for command in (["check"], ["format", "--check"]):
        done = subprocess.run(
            [sys.executable, "-m", "ruff", *command, "--isolated", "exported"], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout


def loaded(path):
    """A function from arrays to a list of arrays, and the metadata."""
    if path.endswith(".onnx"):
        session = onnxruntime.InferenceSession(path)
        about = {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}
        return lambda *given: session.run(
            None, {each.name: np.asarray(x) for each, x in zip(session.get_inputs(), given, strict=True)}
        ), about
    about = dict.fromkeys(("classes", "columns", "preprocessing"), "")
    module = torch.export.load(path, extra_files=about).module()

    def run(*given):
        found = module(*map(torch.as_tensor, given))
        return [each.detach().numpy() for each in (found if isinstance(found, tuple) else [found])]

    return run, {key: json.loads(value) for key, value in about.items() if value}


@needs_shared
def test_shipped_specs_as_python():
    assert_stand_alone([shipped(name) for name in SHIPPED])


def test_every_layer_as_python():
    backbone = model([3, 32, 32], {"pretrained": {"model": "squeezenet1_1", "weights": False}})
    assert_stand_alone([*(spec_of(layer, shapes) for layer, shapes, _ in CASES), backbone])


def test_random_specs_as_python():
    assert_stand_alone([random_spec(seed, padded=seed % 3 == 0) for seed in range(60)])


def test_the_source_has_classes_loops_shapes_init_and_frozen_weights():
    nnspec.export(SPECS / "cifar_cnn.yaml", "a.py", {"model.layers.conv_unit_1.freeze": True})
    text = Path("a.py").read_text()
    assert (text.count("class ConvUnit"), "nn.Sequential(" in text, "# [128, 4, 4]" in text) == (
        1,
        True,
        True,
    )
    built = runpy.run_path("a.py")["Model"]().train()
    before = storable(built.state_dict())
    built(torch.randn(4, 3, 32, 32))
    torch.testing.assert_close(built.state_dict(), before)
    assert [name for name, each in built.named_parameters() if each.requires_grad] == [
        "linear_1.weight",
        "linear_1.bias",
    ]
    assert (built.linear_1.weight.std().item(), built.linear_1.bias.any()) == (
        pytest.approx((2 / 2048) ** 0.5, rel=0.05),
        False,
    )


def test_a_runs_weights_load_and_its_text_stays_text():
    hostile = '"""\nraise SystemExit #\\'
    run = nnspec.run(mlp() | {"description": hostile}, data=(np.eye(20), [hostile, "b"] * 10))
    assert cli("export", run.path, "--to", "python", "-o", "a.py").exit_code == 0
    names = runpy.run_path("a.py")
    (built := names["Model"]()).load_state_dict(load_file(run.path / "model.safetensors"))
    assert names["CLASSES"] == [hostile, "b"] and torch.equal(built(torch.eye(20)), run.model(torch.eye(20)))


def test_a_plugins_source_comes_along():
    code = """
        import torch
        import nnspec
        FACTOR = 3
        @nnspec.layer
        class Gate(torch.nn.Linear):
            def forward(self, x):
                return FACTOR * super().forward(x).sigmoid()
    """
    write("spec.yaml", json.dumps(model([4], {"gate": 2})))
    assert process("export", "spec.yaml", "-o", "a.py", "--plugin", write("mine.py", code)).returncode == 0
    assert "nnspec" not in Path("a.py").read_text() and runpy.run_path("a.py")["Model"]()(
        torch.ones(1, 4)
    ).shape == (1, 2)


@needs_shared
@pytest.mark.parametrize("suffix", ["onnx", "pt2"])
@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_specs_match_at_any_batch_size(name, suffix):
    spec, graph = known_graph(shipped(name))
    nnspec.export(spec, f"a.{suffix}")
    torch.manual_seed(spec.train.seed)
    built, (exported, _) = nnspec.build(spec).eval(), loaded(f"a.{suffix}")
    for rows in (1, 3, 7):
        inputs = examples(graph.inputs.values(), rows)
        expected = built(*inputs).detach()
        expected = expected.softmax(-1) if graph.heads and graph.heads[0].link == "softmax" else expected
        np.testing.assert_allclose(
            exported(*inputs)[0].reshape(expected.shape), expected, atol=1e-3 * float(expected.abs().max())
        )
    assert [each.name for each in Path().iterdir()] == [f"a.{suffix}"]
    assert Path(f"a.{suffix}").read_bytes().find(b"site-packages") < 0


@pytest.mark.parametrize("suffix", ["onnx", "pt2"])
def test_a_table_run_takes_raw_numbers_and_answers_as_predict(suffix):
    write(
        "rows.csv",
        "size,shop,left,total\n"
        + "".join(f"{100 + n * 7.5},s{n % 2},{['no', 'yes'][n % 3 > 0]},{n * 11.5}\n" for n in range(60)),
    )
    layers = [{"linear": "$outputs", "name": name, "from": "input"} for name in ("churn", "spend")]
    run = nnspec.run(
        mlp({"table": {"path": "rows.csv", "target": {"churn": "left", "spend": "total"}}}, layers=layers)
    )
    nnspec.export(run, f"a.{suffix}")
    exported, about = loaded(f"a.{suffix}")
    assert (about["columns"], about["classes"]) == (["size", "shop=s0", "shop=s1"], {"churn": ["no", "yes"]})
    chances, spend, guess = exported(np.array([[130, 0, 1], [np.nan, 1, 0]], np.float32))
    expected = run.predict({"size": [130, np.nan], "shop": ["s1", "s0"]}, probabilities=True)
    np.testing.assert_allclose(chances, expected["churn"], rtol=1e-4)
    np.testing.assert_allclose(spend, expected["spend"], rtol=1e-4)
    assert guess.tolist() == expected["churn"].argmax(1).tolist()


@pytest.mark.parametrize("suffix", ["onnx", "pt2"])
def test_an_image_run_takes_pixels(suffix):
    pixels = np.random.default_rng(0).integers(256, size=(40, 3, 12, 12), dtype=np.uint8)
    data = {"transform": [{"resize": 9}], "augment": [{"random_crop": {"size": 8}}]}
    run = nnspec.run(mlp() | {"data": data}, data=(pixels, np.arange(40) % 2))
    nnspec.export(run, f"a.{suffix}")
    found = loaded(f"a.{suffix}")[0](pixels.astype(np.float32) / 255)[0]
    np.testing.assert_allclose(found, run.predict(pixels, probabilities=True), atol=1e-4)


@pytest.mark.parametrize("suffix", ["onnx", "pt2"])
@pytest.mark.parametrize("kind", ["lstm", "gru", "rnn"])
def test_padded_sequences_read_both_ways(kind, suffix):
    layer = {kind: {"hidden_size": 3, "bidirectional": True, "num_layers": 2, "output": "last"}}
    spec, ids = (
        model({"shape": [5], "tokens": 9}, {"embedding": 4}, layer),
        torch.tensor([[3, 0, 4, 5, 0], [1, 0, 0, 0, 0]]),
    )
    nnspec.export(spec, f"a.{suffix}")
    np.testing.assert_allclose(loaded(f"a.{suffix}")[0](ids)[0], nnspec.build(spec)(ids).detach(), atol=1e-5)


def test_an_export_that_differs_is_not_written(monkeypatch):
    monkeypatch.setattr(
        exporting, "_program", lambda serving: torch.export.export(serving, serving.examples(2))
    )
    write("a.onnx", "precious")
    with pytest.raises(nnspec.RunError, match="nothing was written"):
        nnspec.export(model([4], {"reshape": [2, 2]}), "a.onnx")
    assert Path("a.onnx").read_text() == "precious"
