"""Tables from Python, and small files for a trained model: both keep the meaning that training gave."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets
from support import mlp, refusal, write

import nnspec
from nnspec.runs.planning import Loader

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(100, 3)), columns=list("abc"))
Y = (X["a"] > 0).rename("y")


def fitted(source, data):
    return Loader(data).plan(nnspec.load(mlp(source)), lambda event: None)[0]


def test_a_frame_with_separate_targets_is_matched_by_name_and_keeps_its_flags():
    run = nnspec.run(mlp({"table": {"drop": "b"}}, epochs=10, optimizer={"adam": 0.05}), data=(X, Y))
    guess = run.predict(X[["c", "a"]])
    assert (
        (guess == Y).mean()
        == run.evaluate((X, Y))["accuracy"]
        == run.evaluate((X[["a", "c"]].to_numpy(), Y))["accuracy"]
        > 0.9
    )
    assert run.predict({"a": X["a"][0], "c": str(X["c"][0])}).tolist() == [guess[0]]


def test_the_sources_settings_still_hold():
    np.savez("test.npz", x=X[:7], y=Y[:7])
    assert len(fitted({"arrays": {"test_path": "test.npz"}}, (X.to_numpy(), Y)).parts["test"]) == 7
    assert fitted({"table": {"target": "z"}}, {"x": X["a"], "y": Y, "z": X["b"]}).preprocessing.targets[
        "output"
    ].columns == ["z"]
    assert "need a data frame" in refusal(fitted, {"table": {"drop": "b"}}, (X.to_numpy(), Y))
    assert "not a path" in refusal(fitted, None, "rows.csv")


def test_a_frames_own_types():
    frame = pd.DataFrame(
        {
            "code": pd.Categorical([1, 2, 30, 1] * 25),
            "band": pd.cut(X["a"], 3),
            "wait": pd.to_timedelta(X["b"], "D"),
            "month": pd.period_range("2020-01", periods=100, freq="M"),
        }
    )
    features = fitted(None, (frame, Y)).preprocessing.inputs["input"].features
    assert [each.type for each in features] == ["category", "category", "number", "date"]


def test_a_series_is_sorted_by_its_index():
    frame = X.set_index(pd.date_range("2020-01-01", periods=100))
    forward, backward = (
        fitted({"series": {"target": "a", "window": 4}}, each) for each in (frame, frame[::-1])
    )
    assert forward.fingerprint() == backward.fingerprint()


def test_letters_and_stated_categories_stay_apart():
    letters = np.array(["a", "A", "b", "B"] * 25)
    for data in ((X.to_numpy(), letters), (X, letters)):
        assert fitted(None, data).preprocessing.targets["output"].classes == ["A", "B", "a", "b"]
    versions = X.assign(y=["1.1", "1.10"] * 50)
    assert fitted({"table": {"target": "y", "types": {"y": "category"}}}, versions).preprocessing.targets[
        "output"
    ].classes == ["1.1", "1.10"]
    assert "`YES` taken as other spellings" in " ".join(
        fitted(None, (X, ["yes", "no"] * 49 + ["YES"] * 2)).notes
    )


@pytest.fixture
def german():
    write("rows.csv", "x;z;y\n" + "".join(f"1.{200 + n},25;{n % 7},5;{n},5\n" for n in range(60)))
    return nnspec.run(mlp({"table": {"path": "rows.csv", "target": "y"}}))


@pytest.mark.parametrize(("row", "values"), [("1.250;1", [1250, 1]), ("1,25;1,5", [1.25, 1.5])])
def test_one_row_is_read_as_the_training_table_was(german, row, values):
    assert german.predict(write("new.csv", f"x;z\n{row}\n")) == german.predict([values])


def test_predict_drops_no_row(german):
    assert len(german.predict(write("new.csv", "x,z\n1,2\n,\n\n3,4\n,\n"))) == 3
    assert "a row with 1 cells" in refusal(german.predict, write("new.csv", "x,z\n1,2\n3,4\n5\n"))


def test_scikit_learns_own_arrays_suit_a_run_on_its_source():
    iris, digits = nnspec.run(mlp()), nnspec.run(mlp("digits"))
    x, y = datasets.load_iris(return_X_y=True)
    assert (
        iris.evaluate((x, y))
        == iris.evaluate((x, np.array(iris.classes)[y]))
        == iris.evaluate(list(zip(x, y, strict=True)))
    )
    images = datasets.load_digits().images
    assert np.array_equal(digits.predict(images), digits.predict(images.astype(np.uint8)))


def test_moving_pixels_away_from_their_targets_is_refused():
    x = RANDOM.random((30, 1, 4, 4))
    spec = mlp(
        None,
        {"task": "classification", "augment": ["horizontal_flip"]},
        [{"conv2d": {"out_channels": 2, "kernel_size": 1}}],
    )
    assert "away from its pixels' targets" in refusal(nnspec.run, spec, data=(x, x[:, 0] > 0.5))
