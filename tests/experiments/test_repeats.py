"""Folds, seeds, comparisons and the range test."""

import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import SPECS, assert_same_weights, cli, mlp, process, refusal, write

import nnspec
from nnspec.runs.planning import Loader
from nnspec.training.events import Stepped


def frame(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(60, 200))
    return pd.DataFrame(
        {
            "x": rng.normal(size=count),
            "shop": rng.integers(14, size=count) ** 2 // 7,
            "day": rng.integers(40, size=count),
            "y": np.arange(count) % 10 % 4 % 3,
        }
    )


@pytest.mark.parametrize("split", [{}, {"by": "random"}, {"group": "shop"}, {"by": "day"}], ids=str)
@pytest.mark.parametrize("seed", range(6))
def test_folds(split, seed):
    rows, count, held = frame(seed), 2 + seed % 4, []
    for fold in range(1, count + 1):
        spec = mlp({"table": {"target": "x" if split else "y"}}, {"split": split | {"fold": [fold, count]}})
        parts = {
            name: rows.iloc[each.index]
            for name, each in Loader(rows).plan(nnspec.load(spec), print)[0].parts.items()
        }
        rest, test = pd.concat([parts["train"], parts["validation"]]), parts["test"]
        held.append(test)
        assert not {*rest.index} & {*test.index}
        if "group" in split:
            assert not {*rest.shop} & {*test.shop} and not {*parts["train"].shop} & {
                *parts["validation"].shop
            }
        if split.get("by") == "day":
            assert parts["train"].day.max() < parts["validation"].day.min() <= rest.day.max() < test.day.min()
    everything = rows[rows.day >= held[0].day.min()] if split.get("by") == "day" else rows
    assert sorted(pd.concat(held).index) == list(everything.index)
    if not split:
        assert np.ptp([np.bincount(each.y) for each in held], axis=0).max() <= 1


def test_cv_fits_each_fold_afresh_and_predicts_every_row_once():
    (rows := frame(0)).to_csv("rows.csv", index=False)
    write(
        "spec.yaml",
        json.dumps(mlp({"table": {"path": "rows.csv", "target": "y"}}, {"split": {"validation": 0}})),
    )
    found = json.loads(cli("cv", "spec.yaml", "--folds", 3, "--json").stdout)
    answers = pd.read_csv(found["predictions"])
    assert answers.id.tolist() == list(rows.index)
    scores = (answers.prediction == rows.y).groupby(answers.fold).mean()
    assert (found["test"]["accuracy"]["mean"], found["test"]["accuracy"]["std"]) == pytest.approx(
        (scores.mean(), scores.std())
    )
    for fold, each in enumerate(found["runs"], 1):
        run = nnspec.open_run(each["run"])
        assert run.preprocessing.inputs["input"].mean[0] == pytest.approx(rows.x[answers.fold != fold].mean())
        assert run.evaluate() == each["test"]


def test_cv_on_a_series_and_on_data_from_python():
    write("days.csv", "value\n" + "".join(f"{np.sin(day / 5):.3f}\n" for day in range(200)))
    found = nnspec.cross_validate(mlp({"series": {"path": "days.csv", "target": 0, "window": 5}}), folds=3)
    assert [each.metrics["test"]["rows"] for each in found.runs] == [50, 50, 50]
    assert len(nnspec.cross_validate(mlp(), folds=2, data=(np.eye(30), np.arange(30) % 2)).runs) == 2
    assert "fewer folds" in refusal(
        nnspec.cross_validate,
        mlp({"table": {"target": "x"}}, {"split": {"group": "y"}}),
        folds=9,
        data=frame(0),
    )


def test_seeds_and_their_comparison_follow_scipy():
    spec = write("spec.yaml", json.dumps(mlp("wine", seed=3)))
    for name, lr in (("slow", 0.001), ("fast", 0.03)):
        result = cli("run", spec, "--seeds", 4, "--out", name, "--set", f"train.optimizer.lr={lr}", "--json")
    assert_same_weights("fast/seed-4", nnspec.run(spec, {"train.seed": 4, "train.optimizer.lr": 0.03}))
    losses = [each["test"]["loss"] for each in json.loads(result.stdout)["runs"]]
    done = process(
        "compare",
        "slow",
        *Path("fast").iterdir(),
        "fast/seed-3",
        "--json",
        "-o",
        "a.svg",
        env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"},
    )
    found = json.loads(done.stdout)
    slow, fast = found["settings"]
    assert [each["settings"] for each in (slow, fast)] == [
        {"train.optimizer.lr": 0.001},
        {"train.optimizer.lr": 0.03},
    ]
    low, high = stats.t.interval(0.95, 3, np.mean(losses), stats.sem(losses))
    assert fast["figures"]["test"]["loss"]["interval"] == pytest.approx((high - low) / 2)
    chance = stats.ttest_ind(
        *(each["figures"]["validation"]["accuracy"]["values"] for each in (slow, fast)), equal_var=False
    ).pvalue
    assert "repeats another run" in found["notes"][0] and found["notes"][1].endswith(f"p = {chance:.2g})")
    assert "lr 0.03" in Path("a.svg").read_text(encoding="utf-8") and " torch" not in done.stderr


def test_compare_names_only_what_differs():
    changes = {
        "a": {},
        "b": {"model.layers.1.bias": False, "train.optimizer": {"sgd": 0.001}},
        "c": {"model.layers.2": "relu", "data.split.seed": 1},
    }
    for name, each in changes.items():
        nnspec.run(mlp(), each, out=name)
    assert json.loads(cli("compare", "a", "b", "--json").stdout)["settings"][1]["settings"] == {
        "model.layers.1.bias": False,
        "train.optimizer": "sgd",
        "train.optimizer.weight_decay": 0,
    }
    text = cli("compare", "a", "c", "-o", "a.html").stdout
    assert "..., relu, ..." in text and "not all scored on the same rows" in text and "leads" not in text
    assert cli("compare", "a", "absent").exit_code == 2


def notes(*runs):
    return " ".join(json.loads(cli("compare", *runs, "--json").stdout)["notes"])


def test_compare_shows_arguments_where_the_types_differ_too():
    nnspec.run(mlp(), out="a")
    nnspec.run(mlp(), {"model.layers.1": {"linear": 77}, "model.layers.2": "relu"}, out="b")
    assert "77" in cli("compare", "a", "b").stdout


@pytest.mark.parametrize("train", [nnspec.run, partial(nnspec.cross_validate, folds=2)])
def test_compare_knows_which_rows_were_scored(train):
    spec, rows = mlp({"table": {"path": "rows.csv", "target": "x"}}), frame(0)
    rows.to_csv("rows.csv", index=False)
    train(spec, out="first")
    train(spec, {"data.source.drop": ["day"]}, out="fewer")
    train(spec, {"train.early_stopping.patience": 9}, out="level")
    rows.assign(x=rows.x**2).to_csv("rows.csv", index=False)
    train(spec, out="changed")
    train(spec, {"train.optimizer.lr": 0.1}, out="both")
    assert "leads" in notes("first", "fewer") and "are level" in notes("first", "level")
    assert notes("first", "both") == "these runs were not all scored on the same rows"
    assert notes("first", "changed").startswith("the data changed between runs")


@pytest.mark.parametrize("out", [None, "folds"])
def test_the_same_command_finishes_a_stopped_cv(out):
    def stop(event):
        if isinstance(event, Stepped) and list(Path().glob("**/fold-2")):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        nnspec.cross_validate(mlp(), folds=3, out=out, watch=stop)
    (first,) = Path().glob("**/fold-1")
    found, whole = nnspec.cross_validate(mlp(), folds=3, out=out), nnspec.cross_validate(mlp(), folds=3)
    assert found.path == first.parent != whole.path and found.figures == whole.figures


def test_an_impossible_fold_is_found_before_any_is_trained():
    y = np.array([0, 1] * 20 + [2])
    assert "in fold-" in refusal(nnspec.cross_validate, mlp(), folds=3, data=(np.eye(41), y))
    assert not Path("runs").exists()


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_the_suggested_rate_trains_about_as_well_as_any(optimizer):
    spec = mlp(
        "digits", layers=["flatten", {"linear": 32}, "relu", {"linear": 10}], epochs=4, optimizer=optimizer
    )

    def accuracy(lr):
        return nnspec.run(spec, {"train.optimizer.lr": lr}).metrics["validation"]["accuracy"]

    assert (
        accuracy(nnspec.find_lr(spec).suggestion)
        > max(accuracy(10.0**power) for power in range(-4, 1)) - 0.07
    )


def test_find_lr_plots_and_stores_no_run():
    result = cli("find-lr", SPECS / "tabular.yaml", "-o", "a.svg")
    assert result.stdout.startswith("suggested: --set train.optimizer.lr=0.0") and os.listdir() == ["a.svg"]  # noqa: PTH208
