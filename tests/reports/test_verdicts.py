"""Warnings about a run or a network: given when they are true, and only then."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import cli, mlp, write

import nnspec
from nnspec.runs.folder import RunFolder
from nnspec.training.events import Noted, Stalled

X = np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32)
RARE, THREE = (X[:, 0] > 1.3).astype(int), X[:, :3].argmax(1)
TEXT = {"text": {"path": "text.txt", "context": 8}}


@pytest.mark.parametrize("is_blind", [False, True])
@pytest.mark.parametrize(
    ("y", "data", "loss"),
    [
        (RARE, {}, {"cross_entropy": {"weight": "balanced", "label_smoothing": 0.3}}),
        (RARE, {}, {"binary_cross_entropy": {"pos_weight": "balanced"}}),
        (THREE, {}, "binary_cross_entropy"),
        (X[:, 0], {}, "huber"),
        (X > 0, {"task": "multilabel"}, "mse"),
        (None, {"task": "reconstruction"}, "mse"),
        (None, {"source": TEXT}, "cross_entropy"),
    ],
)
def test_a_run_is_at_chance_when_it_cannot_see_its_input(y, data, loss, is_blind):
    write("text.txt", "aaaaaab aaaaac " * 200)
    first = {"embedding": 8} if "source" in data else "flatten"
    layers = [first, {"mul": int(not is_blind)}, {"linear": 8}, "tanh", {"linear": "$outputs"}]
    spec, events = mlp("iris", data, layers, epochs=5, loss=loss, optimizer={"adam": 0.02}), []
    nnspec.run(spec, data=None if "source" in data else X if y is None else (X, y), watch=events.append)
    assert any(isinstance(each, Stalled) for each in events) == is_blind


def test_four_rows_that_were_learned_are_not_at_chance():
    spec, events = mlp(data={"split": {"validation": 0, "test": 0}}, epochs=100, optimizer={"adam": 0.1}), []
    nnspec.run(spec, data=([[0.0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]), watch=events.append)
    assert not any(isinstance(each, Stalled) for each in events)


ZERO = {"linear": "$outputs", "init": {"weight": "zeros"}}
IDS = {"shape": [8], "tokens": 5000, "padded": False}


@pytest.mark.parametrize(
    "spec",
    [
        mlp(layers=[{"linear": 8}, "relu", ZERO]),
        mlp(layers=[{"residual": [{"linear": 8}, "relu", ZERO | {"linear": 4}]}, {"linear": 3}]),
        {
            "model": {
                "input": IDS,
                "layers": [{"slice": {"end": 4}}, {"embedding": 8}, "flatten", {"linear": 2}],
            }
        },
        mlp(data={"task": "reconstruction", "normalize": "none"}, layers=[{"linear": 4}, "relu"]),
    ],
)
def test_the_probe_passes_sound_habits(spec):
    assert nnspec.probe(spec).findings == []


def test_an_output_may_be_as_large_as_its_target():
    np.savez("rows.npz", x=X, y=X[:, 0] + 5000)
    layers = [{"linear": 1, "init": {"bias": {"constant": 5000}}}]
    assert nnspec.probe(mlp({"arrays": "rows.npz"}, {"normalize": "none"}, layers)).findings == []


def test_examples_tell_values_apart_far_from_zero():
    run = nnspec.run(mlp(), data=(X, X[:, 0].astype(float) * 100 + 1.7e9))
    answers = RunFolder(run.path).evidence().outputs["output"]
    assert len(set(answers.values[0].truth)) == len(answers.values[0].truth)
    assert len({each.truth for each in answers.mistakes}) == len(answers.mistakes)


def test_thin_images_with_names_that_are_not_utf8():
    for number in range(20):
        path = Path(os.fsdecode(b"photos/\xe8%d/\xff%d.png" % (number % 2, number)))
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (500, 1), number % 2 * 200).save(path)
    events, folder = [], path.parents[1]
    run = nnspec.run(mlp({"image_folder": str(folder)}), watch=events.append)
    assert not any(isinstance(each, Noted) for each in events)
    assert "\\xe80" in (run.path / "report.html").read_text(encoding="utf-8")
    for out in ("a.csv", "a.jsonl", "a.parquet"):
        assert cli("predict", run.path, folder, "-o", out).exit_code == 0
    assert nnspec.open_run(run.path).evaluate() == run.metrics["test"]


@pytest.mark.parametrize("broken", ["witness.Witness.answers", "folder.report"])
def test_a_fault_in_the_report_does_not_lose_the_run(broken, monkeypatch):
    monkeypatch.setattr(f"nnspec.runs.{broken}", lambda *given: 1 / 0)
    events = []
    assert nnspec.run(mlp(), watch=events.append).record["status"] == "finished"
    assert any("could not be made" in each.text for each in events if isinstance(each, Noted))


def test_a_path_that_a_run_could_not_store_is_refused():
    spec = write(os.fsdecode(b"caf\xe9/spec.yaml"), json.dumps(mlp({"arrays": "rows.npz"})))
    assert "is not UTF-8" in nnspec.check(spec)[0].message
