"""On CUDA: plain kernels, CUDA graphs and compiled kernels train alike."""

import warnings

import numpy as np
import pytest
import torch
from support import assert_same_weights, mlp, timeless

import nnspec
from nnspec.training.events import EpochEnded, Noted

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
CONV = [
    {"conv2d": {"out_channels": 8, "kernel_size": 3, "bias": False}},
    "batch_norm",
    "tanh",
    "flatten",
    {"linear": 10},
]
PADDED = {"shape": [12], "tokens": 20}


def quiet_run(spec, overrides=None, **more):
    events = []
    run = nnspec.run(spec, overrides, watch=events.append, **more)
    assert not [each.text for each in events if isinstance(each, Noted) and each.text != "compiling the step"]
    return run


@pytest.mark.parametrize("compile", ["auto", True])
@pytest.mark.parametrize(
    "train",
    [
        {"optimizer": {"sgd": {"lr": 0.01, "momentum": 0.9, "nesterov": True}}, "schedule": "cosine"},
        {"optimizer": {"sgd": {"lr": 0.01, "momentum": 0.9, "dampening": 0.5}}, "accumulate": 2},
        {"ema": 0.9, "clip_grad_norm": 1, "warmup": 1, "loss": {"cross_entropy": {"weight": "balanced"}}},
    ],
    ids=str,
)
def test_replayed_updates_are_the_plain_ones(train, compile, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    spec = mlp("digits", {}, CONV, device="cuda", batch_size=32, compile=compile, **train)
    run = quiet_run(spec)
    assert run.record["decisions"]["replay"]
    assert_same_weights(run, nnspec.run(spec, {"train.compile": False}), rtol=1e-3, atol=2e-4)
    assert_same_weights(
        run, nnspec.run(spec, {"train.compile": False, "train.device": "cpu"}), rtol=1e-3, atol=2e-4
    )


@pytest.mark.parametrize(
    ("padded", "layers", "is_replayed"),
    [
        (False, [{"lstm": {"hidden_size": 8, "output": "last"}}], True),
        (True, [{"gru": {"hidden_size": 8, "output": "last", "bidirectional": True}}], False),
        (
            True,
            [
                "positional_embedding",
                {"transformer_encoder_layer": {"nhead": 2, "dropout": 0}},
                "global_avg_pool",
            ],
            True,
        ),
    ],
)
def test_sequences(padded, layers, is_replayed, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    x = np.random.default_rng(0).integers(20, size=(400, 12))
    spec = {
        "model": {
            "input": PADDED | {"padded": padded},
            "layers": [{"embedding": 16}, *layers, {"linear": 2}],
        },
        "train": {"epochs": 2, "batch_size": 16, "optimizer": {"sgd": 0.01}},
    }
    run = quiet_run(spec, data=(x, x[:, 0] % 2))
    assert run.record["decisions"]["replay"] == is_replayed
    assert_same_weights(
        run, nnspec.run(spec, {"train.device": "cpu"}, data=(x, x[:, 0] % 2)), rtol=1e-3, atol=1e-4
    )


def test_dropout_in_a_cuda_graph_resumes_exactly():
    def stop(event):
        if isinstance(event, EpochEnded):
            raise KeyboardInterrupt

    spec = mlp(
        "digits", {}, ["flatten", {"dropout": 0.5}, {"linear": 10}], device="cuda", epochs=3, batch_size=16
    )
    with pytest.raises(KeyboardInterrupt):
        nnspec.run(spec, out="stopped", watch=stop)
    whole, resumed = quiet_run(spec), nnspec.resume("stopped")
    assert_same_weights(whole, resumed)
    assert timeless(whole.history) == timeless(resumed.history)


def test_the_host_waits_no_more_often_when_an_epoch_has_more_steps():
    def waits(batch_size):
        def watch(event):
            if isinstance(event, EpochEnded):
                torch.cuda.set_sync_debug_mode("warn" if event.row["epoch"] == 1 else "default")

        with warnings.catch_warnings(record=True, action="always") as caught:
            nnspec.run(mlp("digits", {}, CONV, device="cuda", batch_size=batch_size), watch=watch)
        return sum("synchronizing" in str(each.message) for each in caught)

    assert 0 < waits(4) <= waits(64)


def test_a_step_that_cannot_be_captured_trains_without(monkeypatch):
    monkeypatch.setattr(torch.nn.Tanh, "forward", lambda self, x: x.tanh() + 0 * x.sum().item())
    events, spec = [], mlp(device="cuda", batch_size=4)
    run = nnspec.run(spec, watch=events.append)
    assert any("without replaying" in each.text for each in events if isinstance(each, Noted))
    assert_same_weights(run, nnspec.run(spec, {"train.compile": False}))


def test_a_full_gpu_gets_a_remedy():
    layers = [
        "flatten",
        {"reshape": [1, 8, 8]},
        {"upsample": {"size": [16384, 16384]}},
        "global_avg_pool",
        {"linear": 10},
    ]
    with pytest.raises(nnspec.RunError, match="batch_size"):
        nnspec.run(mlp("digits", {}, layers, device="cuda", batch_size=1024))


@pytest.mark.parametrize(
    "train",
    [
        {},
        {"precision": "bf16"},
        {"precision": "fp16"},
        {"compile": True},
        {"ema": 0.5, "optimizer": {"rmsprop": 0.003}},
    ],
    ids=str,
)
def test_on_a_gpu(train):
    layers = [
        {"conv2d": {"out_channels": 16, "kernel_size": 3}},
        "batch_norm",
        "relu",
        "flatten",
        {"linear": 10},
    ]
    augment = [{"random_crop": {"padding": 1}}, {"random_rotation": 5}, {"mixup": 0.1}]
    run = nnspec.run(
        mlp(
            "digits",
            {"augment": augment},
            layers,
            **{"device": "cuda", "epochs": 10, "optimizer": {"adamw": 0.01}} | train,
        )
    )
    assert run.metrics["test"]["accuracy"] > 0.85
    on_cpu = nnspec.open_run(nnspec.resume(run, epochs=11).path, device="cpu").evaluate()
    assert on_cpu["accuracy"] == pytest.approx(
        nnspec.open_run(run.path).metrics["test"]["accuracy"], abs=0.03
    )


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there are fewer than two CUDA devices")
def test_on_two_gpus():
    spec = mlp(device="cuda")
    assert_same_weights(nnspec.run(spec, {"train.devices": 2}), nnspec.run(spec), rtol=1e-3, atol=1e-4)
