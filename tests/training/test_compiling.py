"""The compiled step against the eager one. Each compilation takes many seconds, so one test covers much."""

import os
from pathlib import Path

import pytest
import torch
from support import assert_same_weights, mlp, process, timeless, weights

import nnspec
from nnspec.api import known_graph
from nnspec.catalog.optimizers import Adam, Adamw, Sgd
from nnspec.spec.long_form import to_yaml
from nnspec.training import compiling
from nnspec.training.decisions import decide, has_compiler
from nnspec.training.events import EpochEnded, Noted
from nnspec.training.optimizers import make_groups

needs_compiler = pytest.mark.skipif(not has_compiler(), reason="there is no C++ compiler")


def noted(spec, overrides=None, **more):
    events = []
    run = nnspec.run(spec, overrides, watch=events.append, **more)
    return run, " ".join(event.text for event in events if isinstance(event, Noted))


@pytest.mark.parametrize(
    "settings",
    [
        Sgd(lr=0.1, weight_decay=0.1),
        Sgd(lr=0.1, momentum=0.9, dampening=0.5),
        Sgd(lr=0.1, momentum=0.9, nesterov=True),
        Adam(lr=0.1, weight_decay=0.1, amsgrad=True, betas=[0.5, 0.6]),
        Adamw(lr=0.1, weight_decay=0.1),
    ],
    ids=repr,
)
@pytest.mark.parametrize("first", [0, 1])
def test_traced_and_fused_updates_take_turns_as_torch_would(settings, first):
    ours = torch.randn(7)
    theirs = ours.clone()
    (group,) = make_groups(torch.nn.Module(), {"weight": ours}, settings, {})
    optimizer = getattr(torch.optim, settings.target)([theirs], **settings.arguments())
    for step in range(8):
        theirs.grad = torch.randn(7)
        update = [group.update, group._spelled_out][step % 2 == first]
        update([theirs.grad.clone()], torch.tensor(0.1) if step % 2 == first or step > 3 else 0.1)
        optimizer.step()
        torch.testing.assert_close(ours, theirs)


@needs_compiler
def test_a_compiled_run_is_the_eager_run_and_is_cached():
    spec = mlp(
        batch_size=8,
        epochs=3,
        loss={"cross_entropy": {"weight": "balanced"}},
        optimizer={"adamw": 0.03},
        schedule="cosine",
        ema=0.5,
        clip_grad_norm=1,
        compile=True,
    )
    run, notes = noted(spec)
    assert notes == "compiling the step, once for this model and batch size"
    assert_same_weights(run, nnspec.run(spec, {"train.compile": False}), rtol=1e-4, atol=1e-5)

    other = {"train.optimizer.lr": 0.01, "train.seed": 3, "train.epochs": 2}
    run, notes = noted(spec, other)
    assert notes == ""
    assert_same_weights(run, nnspec.run(spec, other | {"train.compile": False}), rtol=1e-4, atol=1e-5)

    Path("spec.yaml").write_text(to_yaml(run.spec))
    done = process("run", "spec.yaml", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert (done.returncode, "torch._dynamo" in done.stderr, "sympy" in done.stderr) == (0, False, False)


@needs_compiler
def test_a_compiled_convolutional_run_follows_the_eager_one_and_resumes_exactly():
    conv = {"conv2d": {"out_channels": 32, "kernel_size": 3, "padding": 1}}
    layers = [conv, conv, "batch_norm", "relu", {"max_pool2d": 2}, "flatten", {"linear": 256}, {"linear": 10}]
    train = {"batch_size": 32, "optimizer": {"sgd": {"lr": 0.003, "momentum": 0.5}}, "compile": True}
    spec = mlp("digits", {"limit": 200}, [*layers[:-1], "tanh", layers[-1]], **train)
    run, notes = noted(spec)
    assert "winograd" in run.record["decisions"]["kernels"]
    assert "only the model" not in notes
    assert_same_weights(run, nnspec.run(spec, {"train.compile": False}), rtol=1e-3, atol=2e-4)

    def stop(event):
        if isinstance(event, EpochEnded):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nnspec.run(spec, out="stopped", watch=stop)
    resumed = nnspec.resume("stopped")
    assert_same_weights(resumed, run)
    assert timeless(resumed.history) == timeless(run.history)


@needs_compiler
def test_dropout_draws_the_same_whether_the_step_is_built_or_loaded():
    spec = mlp(layers=[{"dropout": 0.5}, {"linear": 3}], batch_size=100, accumulate=1, compile=True)
    spec["data"] = {
        "source": {"make_classification": {"n_samples": 1000, "n_classes": 3, "n_informative": 4}}
    }
    built, loaded = noted(spec), noted(spec)
    assert (bool(built[1]), loaded[1]) == (True, "")
    assert_same_weights(built[0], loaded[0])


@needs_compiler
def test_what_is_no_fixed_graph_falls_back_and_says_so():
    spec = mlp(optimizer={"rmsprop": 0.01}, batch_size=60, compile=True)
    run, notes = noted(spec)
    assert notes == "compiling only the model, not the whole step: the optimiser is `rmsprop`"
    assert_same_weights(run, nnspec.run(spec, {"train.compile": False}), rtol=1e-4, atol=1e-5)
    assert weights(run).keys() == nnspec.build(spec).state_dict().keys()


@needs_compiler
def test_a_failed_build_changes_no_weight(monkeypatch):
    def fail(*arguments):
        raise RuntimeError("the compiler crashed")

    monkeypatch.setattr(compiling, "_built", fail)
    monkeypatch.setattr(torch, "compile", lambda module: module)
    spec = mlp(batch_size=7, compile=True)
    run, notes = noted(spec)
    assert notes.endswith("not the whole step: the compiler crashed")
    assert_same_weights(run, nnspec.run(spec, {"train.compile": False}))


@needs_compiler
def test_auto_compiles_only_a_long_run():
    spec, graph = known_graph(mlp())
    assert not decide(spec.train, graph, 50_000, 1).compile
    assert decide(spec.train.model_copy(update={"epochs": 8000}), graph, 50_000, 1).compile


def test_the_cache_tells_apart_all_that_is_baked_in(monkeypatch):
    keys = []

    def remember(description, arguments):
        keys.append(key(description, arguments))
        raise KeyboardInterrupt

    key = compiling._key
    monkeypatch.setattr(compiling, "_key", remember)
    monkeypatch.setattr("nnspec.training.decisions.has_compiler", lambda: True)
    changes = [
        {},
        {"model.layers.2": "relu"},
        {"model.layers.2": {"leaky_relu": 0.1}},
        {"model.layers.2": {"leaky_relu": 0.2}},
        {"model.layers.1.freeze": True},
        {"train.batch_size": 3},
        {"train.accumulate": 2},
        {"train.optimizer": {"adamw": {"weight_decay": 0.5}}},
        {"train.optimizer": {"adam": {"weight_decay": 0.5}}},
        {"train.groups": {"linear_1": {"eps": 0.1}}},
        {"train.loss": {"cross_entropy": {"label_smoothing": 0.1}}},
        {"train.regularize": {"l1": 0.1}},
        {"train.clip_grad_norm": 2},
        {"train.precision": "bf16"},
        {"train.ema": 0.5},
    ]
    for change in changes:
        with pytest.raises(KeyboardInterrupt):
            nnspec.run(mlp(batch_size=4, compile=True), change)
    assert len(set(keys)) == len(changes)
