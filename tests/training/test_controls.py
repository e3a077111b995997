"""Which weights are kept, when a run stops, and on what it runs."""

import errno
import json
import math
import os
from pathlib import Path

import pytest
import torch
from support import assert_same_weights, cli, mlp, refusal, timeless, weights, write

import nnspec
from nnspec.catalog.sections import Train
from nnspec.training.progress import Progress

OVERFITTING = mlp("breast_cancer", {"limit": 24}, epochs=30, batch_size=8, optimizer={"adam": 0.1})


def test_the_best_epoch_is_kept_and_tested():
    run = nnspec.run(OVERFITTING)
    best = min(run.history, key=lambda row: row["val_loss"])
    assert run.record["kept_epoch"] == best["epoch"] < 30
    shorter = nnspec.run(OVERFITTING, {"train.epochs": best["epoch"], "train.monitor": "last"})
    assert_same_weights(run, shorter)
    assert (run.metrics["validation"]["loss"], run.metrics["test"]) == (
        best["val_loss"],
        shorter.metrics["test"],
    )


def test_a_figure_to_maximise_and_tracking_the_test_rows():
    run = nnspec.run(OVERFITTING, {"train.monitor": "val_accuracy", "train.track_test": True})
    best = max(run.history, key=lambda row: row["val_accuracy"])
    assert (run.record["kept_epoch"], run.metrics["test"]["loss"]) == (best["epoch"], best["test_loss"])
    assert_same_weights(run, nnspec.run(OVERFITTING, {"train.monitor": "val_accuracy"}))


def test_early_stopping_waits_its_patience_and_stays_stopped():
    run = nnspec.run(OVERFITTING, {"train.early_stopping.patience": 3})
    assert (
        run.record["epochs"] == run.record["kept_epoch"] + 3 == nnspec.resume(run, epochs=50).record["epochs"]
    )


def test_nan_is_never_best():
    progress = Progress()
    assert [progress.observe(Train(), value) for value in (math.nan, 2, math.nan, 3, 1)] == [
        False,
        True,
        False,
        False,
        True,
    ]


def test_a_seed_decides_the_run_and_the_callers_state_is_left_alone():
    spec = mlp(
        "digits",
        {"augment": ["horizontal_flip"], "limit": 200},
        ["flatten", {"dropout": 0.3}, {"linear": 10}],
    )
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first = nnspec.run(spec)
    assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()
    torch.rand(3)
    assert_same_weights(first, nnspec.run(spec))
    assert timeless(first.history) != timeless(nnspec.run(spec, {"train.seed": 1}).history)


def test_33_rows_in_batches_of_32_with_batch_norm():
    spec = mlp(data={"limit": 33}, layers=["batch_norm", {"linear": 3}], batch_size=32)
    assert nnspec.run(spec).metrics["train"]["rows"] == 33
    assert "at least two rows" in refusal(nnspec.run, spec, {"train.batch_size": 1})


@pytest.mark.parametrize("lr", [1.2, 1e6])
def test_divergence_names_its_step_and_leaves_good_weights(lr):
    write("spec.yaml", json.dumps(mlp("diabetes", layers=[{"linear": 1}], epochs=200, optimizer={"sgd": lr})))
    result = cli("run", "spec.yaml", "--out", "run")
    assert result.exit_code == 1
    assert "stopped being finite at step" in result.stderr and "learning rate" in result.stderr
    assert nnspec.open_run("run").record["status"] == "diverged"
    assert all(each.isfinite().all() for each in weights("run").values())


def test_running_out_of_memory_gives_the_remedy():
    @nnspec.layer
    class Greedy(torch.nn.Module):
        def forward(self, x):
            return torch.empty(2**50) if self.training else x

    with pytest.raises(nnspec.RunError, match=r"out of memory; try `batch_size: 16` with `accumulate: 4`"):
        nnspec.run(mlp(layers=["greedy", {"linear": 3}]))


def test_a_missing_device_is_refused_before_anything_is_written():
    assert "pass `--device cpu`" in refusal(nnspec.run, mlp(device="cuda:63"))
    assert not Path("runs").exists()


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_low_precision_learns_like_full_precision(precision):
    spec = mlp(epochs=20, batch_size=16, optimizer={"adam": 0.02})
    full, low = nnspec.run(spec), nnspec.run(spec, {"train.precision": precision})
    assert 0 < abs(low.metrics["train"]["loss"] - full.metrics["train"]["loss"]) < 0.03
    assert {each.dtype for each in weights(low).values()} == {torch.float32}
    assert_same_weights(
        nnspec.resume(nnspec.run(spec, {"train.precision": precision, "train.epochs": 7}), epochs=20), low
    )


def test_a_full_disk_leaves_the_last_checkpoint_whole(monkeypatch):
    unbroken, real, calls = nnspec.run(mlp(epochs=6)), os.fsync, iter(range(14))

    def fsync(descriptor):
        if next(calls, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        real(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(nnspec.RunError, match="No space left"):
            nnspec.run(mlp(epochs=6), out="run")
    assert_same_weights(nnspec.resume("run"), unbroken)


def test_without_a_compiler_true_is_refused_and_auto_runs(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert "needs a C++ compiler" in refusal(nnspec.run, mlp(compile=True))
    assert nnspec.run(mlp()).record["decisions"]["compile"] is False
