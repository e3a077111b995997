"""Whole runs against hand-written loops on torch's own optimisers, schedules and losses."""

import numpy as np
import pytest
import torch
from support import SPECS, assert_same_weights, codes, needs_images, weights
from torch import nn, optim
from torch.nn import functional as F
from torch.optim import lr_scheduler as schedules

import nnspec
from nnspec.catalog.losses import Loss
from nnspec.catalog.optimizers import Optimizer

GENERATOR = torch.Generator().manual_seed(5)
X = torch.randn(22, 4, generator=GENERATOR)
CLASSES = torch.tensor([0, 1, 2, 0, 0, 1, 0, 2, 0, 1, 0] * 2)
AMOUNTS = torch.randn(22, 3, generator=GENERATOR)
HIDDEN = [{"linear": 5}, "tanh"]
EPOCHS, BATCH, STEPS = 6, 5, 5


def spec(last=({"linear": 3},), **train):
    data = {"split": {"validation": 0, "test": 0}, "normalize": "none"}
    train = {
        "epochs": EPOCHS,
        "batch_size": BATCH,
        "shuffle": False,
        "optimizer": {"sgd": 0.1},
        "device": "cpu",
    } | train
    return {"data": data, "model": {"layers": [*HIDDEN, *last]}, "train": train}


def by_hand(
    y=CLASSES,
    loss=F.cross_entropy,
    optimizers=None,
    width=3,
    after_step=None,
    before_step=None,
    after_epoch=None,
):
    torch.manual_seed(0)
    net = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, width))
    optimizers = (optimizers or (lambda net: [optim.SGD(net.parameters(), 0.1)]))(net)
    for _ in range(EPOCHS):
        for inputs, targets in zip(X.split(BATCH), y.split(BATCH), strict=True):
            net.zero_grad()
            loss(net(inputs), targets).backward()
            if before_step:
                before_step(net)
            for optimizer in optimizers:
                optimizer.step()
            if after_step:
                after_step(net)
        if after_epoch:
            after_epoch()
    return net


def assert_matches(run, net):
    torch.testing.assert_close(list(run.model.parameters()), list(net.parameters()), rtol=1e-4, atol=2e-5)


OPTIMIZERS = [
    ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True, "weight_decay": 0.01}),
    ("SGD", {"lr": 0.1, "momentum": 0.8, "dampening": 0.3}),
    ("Adam", {"lr": 0.02, "betas": (0.8, 0.9), "weight_decay": 0.1, "amsgrad": True}),
    ("RMSprop", {"momentum": 0.5, "centered": True}),
    *[(cls.target, {}) for kind, cls in Optimizer.options.items() if kind != "muon"],
]


@pytest.mark.parametrize(("name", "arguments"), OPTIMIZERS, ids=[name for name, _ in OPTIMIZERS])
def test_optimizers_and_their_state_across_a_resume(name, arguments):
    written = spec(optimizer={name.lower(): arguments})
    run = nnspec.run(written, data=(X, CLASSES))
    assert_matches(run, by_hand(optimizers=lambda net: [getattr(optim, name)(net.parameters(), **arguments)]))
    half = nnspec.run(written, {"train.epochs": 2}, data=(X, CLASSES))
    assert_same_weights(nnspec.resume(half, epochs=EPOCHS, data=(X, CLASSES)), run)


def test_muon_leaves_what_is_no_matrix_to_adamw():
    def optimizers(net):
        return [
            optim.Muon([net[0].weight, net[2].weight], 0.02),
            optim.AdamW([net[0].bias, net[2].bias], 0.02, weight_decay=0.1),
        ]

    assert_matches(
        nnspec.run(spec(optimizer={"muon": 0.02}), data=(X, CLASSES)), by_hand(optimizers=optimizers)
    )


def test_the_last_matching_group_wins():
    groups = {"linear_1": {"lr": 0.3}, "*.bias": {"weight_decay": 0}}
    run = nnspec.run(
        spec(optimizer={"sgd": {"lr": 0.1, "weight_decay": 0.2}}, groups=groups), data=(X, CLASSES)
    )

    def optimizers(net):
        own = [
            {"params": [net[0].weight], "lr": 0.3},
            {"params": [net[0].bias, net[2].bias], "weight_decay": 0},
            {"params": [net[2].weight]},
        ]
        return [optim.SGD(own, 0.1, weight_decay=0.2)]

    assert_matches(run, by_hand(optimizers=optimizers))


@pytest.mark.parametrize(
    ("train", "each_step", "make"),
    [
        (
            {"schedule": {"step": {"step_size": 2, "gamma": 0.5}}},
            False,
            lambda o: schedules.StepLR(o, 2, 0.5),
        ),
        ({"schedule": {"multi_step": [1, 4]}}, False, lambda o: schedules.MultiStepLR(o, [1, 4])),
        ({"schedule": {"exponential": 0.7}}, False, lambda o: schedules.ExponentialLR(o, 0.7)),
        (
            {"schedule": {"linear": {"total_iters": 3}}},
            True,
            lambda o: schedules.LinearLR(o, total_iters=3 * STEPS),
        ),
        (
            {"schedule": {"cosine": {"eta_min": 0.01}}},
            True,
            lambda o: schedules.CosineAnnealingLR(o, EPOCHS * STEPS, 0.01),
        ),
        ({"schedule": {"cosine": 4}}, True, lambda o: schedules.CosineAnnealingLR(o, 4 * STEPS)),
        (
            {"schedule": "one_cycle"},
            True,
            lambda o: schedules.OneCycleLR(o, 0.1, EPOCHS * STEPS, cycle_momentum=False),
        ),
        (
            {"schedule": {"one_cycle": {"anneal_strategy": "linear", "pct_start": 0.25}}},
            True,
            lambda o: schedules.OneCycleLR(
                o, 0.1, EPOCHS * STEPS, pct_start=0.25, anneal_strategy="linear", cycle_momentum=False
            ),
        ),
        ({"warmup": 2}, True, lambda o: schedules.LinearLR(o, 1 / (2 * STEPS), total_iters=2 * STEPS - 1)),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_schedules(train, each_step, make):
    made = []

    def optimizers(net):
        made.append(make(optim.SGD(net.parameters(), 0.1)))
        return [made[0].optimizer]

    net = by_hand(
        optimizers=optimizers, **{"after_step" if each_step else "after_epoch": lambda *_: made[0].step()}
    )
    assert_matches(nnspec.run(spec(**train), data=(X, CLASSES)), net)


def test_plateau_follows_torchs_on_the_same_figures():
    arguments = {"factor": 0.5, "patience": 1, "threshold": 0.1, "cooldown": 1, "min_lr": 0.02}
    run = nnspec.run(
        spec(epochs=25, schedule={"plateau": arguments}, monitor="train_loss"), data=(X, CLASSES)
    )
    theirs = schedules.ReduceLROnPlateau(optim.SGD([torch.zeros(1)], 0.1), **arguments)
    for row in run.history:
        assert row["lr"] == pytest.approx(theirs.optimizer.param_groups[0]["lr"])
        theirs.step(row["train_loss"])
    assert len({row["lr"] for row in run.history}) == 4


BINARY, LABELS, SHARES = (CLASSES > 0).long(), (AMOUNTS > 0).float(), AMOUNTS.softmax(1)
ONE = [{"linear": 1}]
LOSSES = [
    (
        {"cross_entropy": {"label_smoothing": 0.1, "weight": [1, 2, 5]}},
        None,
        CLASSES,
        nn.CrossEntropyLoss(torch.tensor([1.0, 2, 5]), label_smoothing=0.1),
    ),
    (
        {"cross_entropy": {"weight": "balanced"}},
        None,
        CLASSES,
        nn.CrossEntropyLoss(22 / 3 / CLASSES.bincount()),
    ),
    (None, [{"linear": 3}, "softmax"], CLASSES, F.cross_entropy),
    ("nll", [{"linear": 3}, "log_softmax"], CLASSES, lambda x, y: F.nll_loss(x.log_softmax(1), y)),
    (None, ONE, BINARY, lambda x, y: F.binary_cross_entropy_with_logits(x[:, 0], y.float())),
    (None, [*ONE, "sigmoid"], BINARY, lambda x, y: F.binary_cross_entropy(x[:, 0].sigmoid(), y.float())),
    (
        {"binary_cross_entropy": {"pos_weight": "balanced"}},
        ONE,
        BINARY,
        lambda x, y: F.binary_cross_entropy_with_logits(x[:, 0], y.float(), pos_weight=torch.tensor(1.2)),
    ),
    (None, None, LABELS, F.binary_cross_entropy_with_logits),
    ("kl_div", None, SHARES, lambda x, y: F.kl_div(x.log_softmax(1), y, reduction="batchmean")),
    ("mse", ONE, AMOUNTS[:, 0], lambda x, y: F.mse_loss(x[:, 0], y)),
    ("l1", None, AMOUNTS, F.l1_loss),
    ({"huber": 0.5}, None, AMOUNTS, nn.HuberLoss(delta=0.5)),
    ({"smooth_l1": 0.5}, None, AMOUNTS, nn.SmoothL1Loss(beta=0.5)),
]


@pytest.mark.parametrize(("loss", "last", "y", "reference"), LOSSES, ids=[str(case[:2]) for case in LOSSES])
def test_losses(loss, last, y, reference):
    last = last or [{"linear": 3}]
    run = nnspec.run(spec(last, loss=loss), data=(X, y))
    net = by_hand(y, reference, width=last[0]["linear"])
    assert_matches(run, net)
    assert run.evaluate((X, y))["loss"] == pytest.approx(reference(net(X), y).item(), rel=1e-4)


def test_every_loss_has_a_case():
    assert {next(iter(case[0])) if isinstance(case[0], dict) else case[0] for case in LOSSES} - {None} == set(
        Loss.options
    )


def test_a_final_softmax_is_returned_and_applied_once():
    run = nnspec.run(spec([{"linear": 3}, "softmax"]), data=(X, CLASSES))
    np.testing.assert_allclose(run.predict(X, probabilities=True), run.model(X).detach(), rtol=1e-5)
    np.testing.assert_allclose(run.model(X).sum(1).detach(), 1, rtol=1e-5)


def test_penalties_then_clipping():
    def before_step(net):
        sum(
            0.01 * each.weight.abs().sum() + 0.05 * each.weight.square().sum() for each in net[::2]
        ).backward()
        nn.utils.clip_grad_norm_(net.parameters(), 0.3)

    run = nnspec.run(spec(regularize={"l1": 0.01, "l2": 0.05}, clip_grad_norm=0.3), data=(X, CLASSES))
    assert_matches(run, by_hand(before_step=before_step))


def test_ema_is_torchs_averaged_model():
    averaged = optim.swa_utils.AveragedModel(
        by_hand(), multi_avg_fn=optim.swa_utils.get_ema_multi_avg_fn(0.9)
    )
    by_hand(after_step=averaged.update_parameters)
    assert_matches(nnspec.run(spec(ema=0.9), data=(X, CLASSES)), averaged)


@pytest.mark.parametrize("loss", [None, {"cross_entropy": {"weight": [1, 2, 5]}}])
def test_accumulation_equals_a_larger_batch(loss):
    runs = [
        nnspec.run(
            spec(batch_size=size, accumulate=8 // size, loss=loss, shuffle=True, schedule="cosine"),
            data=(X[:10], CLASSES[:10]),
        )
        for size in (2, 8)
    ]
    assert_same_weights(*runs, rtol=1e-5, atol=1e-6)


def test_a_convolutional_run_with_its_rewrites_matches_plain_torch():
    x, y = torch.randn(33, 3, 8, 8), torch.arange(33) % 2
    layers = [
        {"conv2d": {"out_channels": 4, "kernel_size": 3, "bias": False}},
        "batch_norm",
        "relu",
        {"max_pool2d": 2},
        "flatten",
        {"linear": 2},
    ]
    run = nnspec.run(
        spec(batch_size=16, optimizer={"adamw": 0.01}) | {"model": {"layers": layers}}, data=(x, y)
    )
    torch.manual_seed(0)
    net = nn.Sequential(
        nn.Conv2d(3, 4, 3, bias=False),
        nn.BatchNorm2d(4),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(36, 2),
    )
    optimizer = optim.AdamW(net.parameters(), 0.01)
    for _ in range(EPOCHS):
        for rows in (slice(16), slice(16, 33)):  # the lone last row joins the batch before it
            optimizer.zero_grad()
            F.cross_entropy(net(x[rows]), y[rows]).backward()
            optimizer.step()
    torch.testing.assert_close(
        list(run.model.state_dict().values()), list(net.state_dict().values()), rtol=1e-3, atol=1e-4
    )


def test_linear_regression_reaches_least_squares():
    run = nnspec.run(SPECS / "linear_regression.yaml")
    assert [each.item() for each in run.model.parameters()] == pytest.approx([38.38, 1.52], abs=0.3)
    assert run.metrics["train"]["loss"] == pytest.approx(72.6, rel=0.02)


def test_digits_cnn():
    assert nnspec.run(SPECS / "digits_cnn.yaml").metrics["test"]["accuracy"] >= 0.97


@needs_images
def test_fashion_mlp_follows_the_tutorial():
    run = nnspec.run(SPECS / "fashion_mlp.yaml")
    figures = [run.history[epoch][name] for epoch in (0, 9) for name in ("train_loss", "train_accuracy")]
    assert figures == pytest.approx([1.042, 0.642, 0.386, 0.863], abs=0.015)


@needs_images
def test_mnist_mlp_learns_and_stalls_as_the_tutorial_says():
    assert nnspec.run(SPECS / "mnist_mlp.yaml").metrics["test"]["accuracy"] == pytest.approx(0.953, abs=0.004)
    stalling = {"model.init.weight": "normal", "model.layers.2.activation": "relu", "train.epochs": 2}
    assert codes(SPECS / "mnist_mlp.yaml", stalling) == ["activation-on-logits"]
    run = nnspec.run(SPECS / "mnist_mlp.yaml", stalling)
    assert (run.history[-1]["train_loss"], run.metrics["test"]["accuracy"]) == pytest.approx(
        (2.303, 0.098), abs=0.02
    )
    assert len(weights(run)) == 6
