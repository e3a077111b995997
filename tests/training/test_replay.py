"""Replayed updates are the plain ones, bit for bit."""

import numpy as np
import pytest
import torch
from cases import CASES, kind_of
from support import assert_same_weights, mlp, timeless

import nnspec
from nnspec.training import decisions, recording
from nnspec.training.events import EpochEnded, Noted

SINGLE = [
    (layer, shape)
    for layer, shape, _ in CASES
    if not isinstance(shape, tuple) and kind_of(layer) not in ("rnn", "gru", "lstm")
]


@pytest.fixture(autouse=True)
def replay_short_runs(monkeypatch):
    monkeypatch.setattr(decisions, "_LEAST_REPLAYED", 0)


def notes_of_same_run(spec, **more):
    events = []
    run = nnspec.run(spec, watch=events.append, **more)
    plain = nnspec.run(spec, {"train.compile": False}, **more)
    assert (run.record["decisions"]["replay"], plain.record["decisions"]["replay"]) == (True, False)
    assert_same_weights(run, plain)
    assert timeless(run.history) == timeless(plain.history)
    return [each.text for each in events if isinstance(each, Noted)]


@pytest.mark.parametrize(("layer", "shape"), SINGLE, ids=[kind_of(layer) for layer, _ in SINGLE])
def test_every_layer(layer, shape, capfd):
    sizes, has_ids = shape["shape"] if isinstance(shape, dict) else shape, "tokens" in shape
    x = torch.randint(11, (44, *sizes)) if has_ids else torch.rand(44, *sizes)
    layers = [*([] if has_ids else ["prelu"]), layer, "flatten", {"linear": 2}]
    spec = {
        "model": {"input": shape, "layers": layers},
        "train": {"epochs": 1, "batch_size": 4, "device": "cpu"},
    }
    assert (notes_of_same_run(spec, data=(x, np.arange(44) % 2)), capfd.readouterr().err) == ([], "")


@pytest.mark.parametrize(
    ("source", "train"),
    [
        (
            "iris",
            {"optimizer": {"sgd": {"lr": 0.1, "momentum": 0.9}}, "schedule": "cosine", "clip_grad_norm": 0.5},
        ),
        (
            "iris",
            {"loss": {"cross_entropy": {"weight": "balanced", "label_smoothing": 0.1}}, "accumulate": 2},
        ),
        (
            "iris",
            {"regularize": {"l1": 0.01}, "groups": {"*.bias": {"lr": 0.1}}, "warmup": 1, "precision": "bf16"},
        ),
        ("iris", {"loss": "binary_cross_entropy"}),
        *[("diabetes", {"loss": loss}) for loss in ("mse", "l1", "huber", "smooth_l1")],
    ],
    ids=str,
)
def test_every_control(source, train, capfd):
    assert (notes_of_same_run(mlp(source, batch_size=8, **train)), capfd.readouterr().err) == ([], "")


def test_a_recording_that_misses_a_kernel_is_not_used(monkeypatch):
    monkeypatch.setattr(recording, "_copying", lambda call, outputs: None)
    assert notes_of_same_run(mlp("diabetes", batch_size=8)) == [
        "training without replaying the step: a replay differs from the step"
    ]


def test_it_resumes_exactly_with_dropout_and_an_average():
    def stop(event):
        if isinstance(event, EpochEnded):
            raise KeyboardInterrupt

    spec = mlp(
        layers=[{"linear": 8}, "batch_norm", {"dropout": 0.3}, {"linear": 3}], batch_size=8, ema=0.7, epochs=3
    )
    with pytest.raises(KeyboardInterrupt):
        nnspec.run(spec, out="stopped", watch=stop)
    assert_same_weights(nnspec.resume("stopped"), nnspec.run(spec))
    assert_same_weights("stopped", nnspec.run(spec, {"train.compile": False}), rtol=1e-5, atol=1e-6)


def test_a_wide_dropout_is_replayed_with_fresh_draws():
    layers = ["flatten", {"linear": 8}, "tanh", {"linear": 1024}, {"dropout": 0.5}, {"linear": 10}]
    run = nnspec.run(spec := mlp("digits", {}, layers, epochs=10))
    assert run.record["decisions"]["replay"] and "dropout" in run.record["decisions"]["kernels"]
    assert_same_weights(run, nnspec.run(spec, {"train.compile": False}))
