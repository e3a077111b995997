"""A run that is stopped and resumed equals an unbroken one, bit for bit."""

import json
import os
import random
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, ROOT, assert_same_weights, cli, mlp, refusal, timeless, write

import nnspec
from nnspec.training.events import Stepped

KILLS = int(os.environ.get("NNSPEC_KILLS", "3"))
EVERYTHING = mlp(
    "digits",
    {"augment": [{"random_crop": {"padding": 1}}, "horizontal_flip", {"mixup": 0.2}], "limit": 1100},
    [
        {"conv2d": {"out_channels": 4, "kernel_size": 3}},
        "batch_norm",
        "relu",
        {"dropout": 0.2},
        "flatten",
        {"linear": 10},
    ],
    epochs=5,
    batch_size=4,
    optimizer={"adamw": 0.01},
    schedule={"multi_step": [1, 3]},
    warmup=0.5,
    ema=0.9,
    early_stopping={"patience": 2, "min_delta": 0.1},
    metrics=["auroc"],
    checkpoint_seconds=0,
)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return nnspec.run(EVERYTHING, out=tmp_path_factory.mktemp("unbroken"))


def assert_same_run(run, other):
    assert_same_weights(run, other)
    assert (timeless(run.history), run.metrics) == (timeless(other.history), other.metrics)


def started(*arguments):
    """A process whose run has begun to train."""
    child = subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while not Path("run/run.json").exists() and child.poll() is None:
        time.sleep(0.005)
    return child


def interrupt(event):
    if isinstance(event, Stepped):
        os.kill(os.getpid(), signal.SIGINT)


def test_stopped_at_every_chance(unbroken):
    with pytest.raises(KeyboardInterrupt):
        nnspec.run(EVERYTHING, out="run", watch=interrupt)
    stops = 0
    while nnspec.open_run("run").record["status"] != "finished":
        try:
            nnspec.resume("run", watch=interrupt)
        except KeyboardInterrupt:
            stops += 1
    assert stops >= 3
    assert_same_run(nnspec.open_run("run"), unbroken)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signals(unbroken, number):
    with started("run", write("spec.yaml", json.dumps(EVERYTHING)), "--out", "run") as child:
        assert "in use by another process" in refusal(nnspec.resume, "run")
        child.send_signal(number)
    assert (child.returncode, nnspec.open_run("run").record["status"]) == (130, "interrupted")
    assert_same_run(nnspec.resume("run"), unbroken)


@pytest.mark.parametrize("seed", range(KILLS))
def test_killed(unbroken, seed):
    """At a random moment; for an odd seed, in the middle of the next save after it."""
    with started("run", write("spec.yaml", json.dumps(EVERYTHING)), "--out", "run") as child:
        time.sleep(random.Random(seed).random() * 0.7 * sum(row["train_seconds"] for row in unbroken.history))
        while seed % 2 and child.poll() is None and not any(Path("run").glob(".*.partial")):
            pass
        child.kill()
    assert_same_run(nnspec.resume("run"), unbroken)


def test_extending_plans_the_schedule_again_and_the_folder_can_move():
    spec = mlp(schedule="cosine", monitor="last")
    shutil.move(nnspec.run(spec).path, "moved")
    result = json.loads(cli("resume", "moved", "--epochs", 4, "--json").stdout)
    assert (result["epochs"], nnspec.open_run("moved").history[2]["lr"]) == (4, pytest.approx(0.0005))
    assert "already past epoch 3" in refusal(nnspec.resume, "moved", epochs=3)


def test_plateau_and_patience_survive():
    spec = mlp(
        epochs=12,
        schedule={"plateau": {"patience": 1, "threshold": 0.05, "factor": 0.5}},
        early_stopping={"patience": 7, "min_delta": 0.2},
    )
    whole = nnspec.run(spec)
    assert whole.record["epochs"] == 8 and whole.history[-1]["lr"] < 0.0002
    assert_same_run(nnspec.resume(nnspec.run(spec, {"train.epochs": 4}), epochs=12), whole)


def test_changed_data_is_refused():
    x, y = np.random.default_rng(0).normal(size=(50, 3)), np.arange(50) % 2
    np.savez("data.npz", x=x, y=y)
    run = nnspec.run(mlp({"arrays": "data.npz"}))
    x[7, 1] += 0.01
    np.savez("data.npz", x=x, y=y)
    assert "the data has changed" in refusal(nnspec.resume, run, epochs=3)
    assert nnspec.open_run(run.path).record["status"] == "finished"


def test_nothing_is_overwritten():
    assert [nnspec.run(mlp() | {"name": "../a b"}).path for _ in range(2)] == [
        Path("runs/a_b-001"),
        Path("runs/a_b-002"),
    ]
    write("notes/mine.txt", "mine")
    for out in ("runs/a_b-001", "notes", "notes/mine.txt"):
        assert "already there" in refusal(nnspec.run, mlp(), out=out)
    assert os.listdir("notes") == ["mine.txt"]  # noqa: PTH208


@pytest.mark.parametrize(
    "name", ["run.json", "spec.yaml", "preprocessing.json", "checkpoint.safetensors", "model.safetensors"]
)
def test_a_damaged_folder_gets_a_message(name):
    path = nnspec.run(mlp()).path
    (path / name).write_bytes((path / name).read_bytes()[:40])
    result = cli("eval", path) if name == "model.safetensors" else cli("resume", path, "--epochs", 3)
    assert (result.exit_code, name in result.stderr) == (2, True)


@pytest.mark.parametrize("name", ["table", "images", "text"])
def test_runs_of_format_1_open_whole(name):
    shutil.copytree(ROOT / "tests" / "fixtures" / "format1", "stored")
    run, expected = (
        nnspec.open_run(f"stored/{name}"),
        json.loads(Path("stored/expected.json").read_text())[name],
    )
    assert (run.record["format"], len(run.history), run.spec.name) == (1, 2, name)
    assert ("Confusion matrix" in run.report().read_text(encoding="utf-8")) == (name == "images")
    if name == "text":
        assert run.generate("ab", length=12, temperature=0) == expected
        return
    np.testing.assert_allclose(
        run.predict(expected["input"], probabilities=True), expected["probabilities"], atol=1e-5
    )
    data = {"data": (np.array(expected["x"], np.uint8), expected["y"])} if name == "images" else None
    if data:
        assert nnspec.resume(run, epochs=3, **data).record["epochs"] == 3
