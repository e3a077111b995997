"""Figures against scikit-learn, and their independence of batches."""

import math
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn import metrics as truth
from support import mlp, write
from torch.nn import functional as F

import nnspec

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(203, 5)).astype(np.float32)
NOISY = X[:, :4] + RANDOM.normal(size=(203, 4))
AVERAGED = [
    {name: average} for name in ("precision", "recall", "f1") for average in (None, "micro", "weighted")
]


def assert_averaged(figures, y, guess, default):
    for name in ("precision", "recall", "f1"):
        for suffix, average in (("", default), ("_micro", "micro"), ("_weighted", "weighted")):
            assert figures[name + suffix] == pytest.approx(
                getattr(truth, f"{name}_score")(y, guess, average=average, zero_division=0)
            )


@pytest.mark.parametrize(("classes", "units"), [(4, 4), (2, 2), (2, 1)])
def test_classification(classes, units):
    y = NOISY[:, :classes].argmax(1)
    spec = mlp(
        None,
        layers=[{"linear": units}],
        metrics=[*AVERAGED, "auroc", {"top_k": 2}, "perplexity"],
        optimizer={"adam": 0.05},
    )
    run = nnspec.run(spec, data=(X, y))
    figures, guess, chances = run.evaluate((X, y)), run.predict(X), run.predict(X, probabilities=True)
    assert figures["accuracy"] == truth.accuracy_score(y, guess)
    assert_averaged(figures, y, guess, "macro" if classes > 2 else "binary")
    assert figures["auroc"] == pytest.approx(
        truth.roc_auc_score(y, chances if classes > 2 else chances[:, 1], multi_class="ovr")
    )
    assert figures["top_2"] == (truth.top_k_accuracy_score(y, chances) if classes > 2 else 1)
    assert (figures["loss"], math.log(figures["perplexity"])) == pytest.approx(
        [truth.log_loss(y, chances)] * 2, rel=1e-5
    )


def test_multilabel():
    y = (NOISY > 0).astype(int)
    run = nnspec.run(mlp(None, metrics=[*AVERAGED, "auroc"]), data=(X, y))
    figures, guess = run.evaluate((X, y)), run.predict(X)
    assert figures["accuracy"] == truth.accuracy_score(y, guess)
    assert_averaged(figures, y, guess, "macro")
    assert figures["auroc"] == pytest.approx(truth.roc_auc_score(y, run.predict(X, probabilities=True)))


@pytest.mark.parametrize("columns", [0, slice(3)])
def test_regression_is_in_the_targets_units(columns):
    y = (NOISY * [1000, 1, 30, 1] + 1e6)[:, columns]
    run = nnspec.run(mlp(None), data=(X, y))
    figures, guess = run.evaluate((X, y)), run.predict(X)
    assert guess.shape == y.shape
    expected = [
        math.sqrt(truth.mean_squared_error(y, guess)),
        truth.mean_absolute_error(y, guess),
        truth.r2_score(y, guess),
    ]
    assert [figures["rmse"], figures["mae"], figures["r2"]] == pytest.approx(expected, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("source", ["digits", "wine"])
def test_reconstruction_is_scored_in_the_inputs_units(source):
    from sklearn import datasets

    x = getattr(datasets, f"load_{source}")().data[:50]
    run = nnspec.run(mlp(source, {"task": "reconstruction"}))
    errors = run.predict(x).reshape(x.shape) - x / (16 if source == "digits" else 1)
    assert run.evaluate(x)["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)


def test_row_losses_10_10_1_at_batch_2_give_7():
    layers = [{"linear": {"out_features": 1, "init": {"weight": "zeros", "bias": "zeros"}}}]
    data = {"task": "regression", "normalize": "none", "split": {"validation": 0, "test": 0}}
    run = nnspec.run(
        mlp(None, data, layers, batch_size=2, loss="l1", optimizer={"sgd": 0}, shuffle=False),
        data=(X[:3], [10.0, 10, 1]),
    )
    assert run.metrics["train"]["loss"] == 7


def test_figures_do_not_depend_on_the_batch_size():
    spec = mlp(
        "wine", optimizer={"sgd": 0}, metrics=["f1", "auroc"], loss={"cross_entropy": {"weight": [1, 9, 3]}}
    )
    small, large = (nnspec.run(spec, {"train.batch_size": size}).metrics for size in (3, 5000))
    for part in small:
        assert small[part] == pytest.approx(large[part], rel=1e-5)


def test_the_class_axis_when_there_are_as_many_steps_as_tokens():
    text = "".join(RANDOM.choice(list("abcd"), 600))
    spec = mlp(
        {"text": {"path": str(write("text.txt", text)), "context": 5}},
        layers=[{"embedding": 3}, {"gru": 4}, {"linear": "$outputs"}],
    )
    run = nnspec.run(spec)
    ids = torch.tensor([ord(letter) - 96 for letter in text[:51]])
    scores = run.model(ids[:-1].view(10, 5))
    assert scores.shape == (10, 5, 5)
    Path("short.txt").write_text(text[:51])
    assert run.evaluate("short.txt")["loss"] == pytest.approx(
        F.cross_entropy(scores.flatten(0, 1), ids[1:]).item(), rel=1e-5
    )


def test_a_class_for_each_pixel():
    x = torch.randn(40, 2, 5, 6)
    y = (x[:, 0] > 0).long() + (x[:, 1] > 0)
    run = nnspec.run(
        mlp(None, {"task": "classification"}, [{"conv2d": {"out_channels": "$outputs", "kernel_size": 1}}]),
        data=(x, y),
    )
    assert run.evaluate((x, y))["accuracy"] == (run.predict(x) == y.numpy()).mean()
