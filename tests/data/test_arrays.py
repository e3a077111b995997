"""Arrays and Python data; splits; and what is fitted."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same_weights, mlp, refusal, write

import nnspec
from nnspec.catalog.sources import DataSource, ScikitLearn
from nnspec.data.splits import shuffled
from nnspec.runs.planning import Loader

RANDOM = np.random.default_rng(0)
X = (RANDOM.normal(size=(80, 3)) * [1, 50, 0] + [0, 1000, 0.1]).astype(np.float32)
Y = np.repeat([0, 1], [60, 20])


def prepared(spec, data=None):
    return Loader(data).plan(nnspec.load(spec), lambda event: None)[0]


class Pairs(torch.utils.data.Dataset):
    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        return X[row], int(Y[row])


def test_every_form_of_the_same_arrays_gives_the_same_run():
    first = nnspec.run(mlp(None), data=(X, Y))
    np.savez("data.npz", x=X, y=Y)
    Path("mapped").mkdir()
    np.save("mapped/x.npy", np.asfortranarray(X.astype(">f4")))
    np.save("mapped/y.npy", Y.astype(np.uint16))
    for path in ("data.npz", "mapped", "mapped/x.npy"):
        assert_same_weights(nnspec.run(mlp({"arrays": path})), first)
    tensors = torch.from_numpy(X), torch.from_numpy(Y)
    for data in (
        tensors,
        {"x": X.astype(float), "y": Y[:, None]},
        (X.tolist(), Y.astype(str)),
        Pairs(),
        torch.utils.data.TensorDataset(*tensors),
    ):
        assert_same_weights(nnspec.run(mlp("mnist"), data=data), first)
    for data in (tensors[0], X.tolist(), Pairs(), "mapped/x.npy"):
        assert np.array_equal(first.predict(data, probabilities=True), first.predict(X, probabilities=True))


def test_several_inputs_and_ids():
    layers = [
        {"embedding_bag": 3, "from": "words", "name": "bag"},
        {"concat": {"from": ["facts", "bag"]}},
        {"linear": "$outputs"},
    ]
    spec = mlp(None, layers=layers, epochs=20, optimizer={"adam": 0.1})
    spec["model"]["inputs"] = {"facts": [3], "words": {"shape": [2], "tokens": 3}}
    inputs = {"facts": X, "words": np.stack([Y + 1, Y * 0], 1)}
    run = nnspec.run(spec, data=(inputs, Y))
    assert run.predict(inputs).tolist() == Y.tolist()
    assert "from 0 to 2" in refusal(run.predict, inputs | {"words": inputs["words"] + 2})


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ((X, Y[1:]), "differ in their rows"),
        (X, "has no targets"),
        ((X, Y * 0), "only the class `0`"),
        ((X[:1], Y[:1]), "leaves none"),
        (([[1], [1, 2]], [0, 1]), "differ in their shapes"),
    ],
)
def test_unusable_arrays(data, words):
    assert words in refusal(nnspec.run, mlp(None), data=data)


def test_pickled_objects_are_never_loaded():
    class Trap:
        def __reduce__(self):
            return Path.touch, (Path("sprung").absolute(),)

    np.savez("data.npz", x=np.array([Trap()]), y=[0])
    np.save("x.npy", np.array([Trap()]))
    for path in ("data.npz", "x.npy"):
        assert "pickled objects are never read" in refusal(nnspec.run, mlp({"arrays": path}))
    assert not Path("sprung").exists()


def test_statistics_come_from_training_rows_and_survive_constants_and_gaps():
    x = X.copy()
    x[::7, 0] = np.nan
    data = prepared(mlp(None), (x, Y))
    train, codec = data.parts["train"].index, data.preprocessing.inputs["input"]
    assert codec.mean == pytest.approx(np.nanmean(x[train], 0), rel=1e-5)
    assert codec.std == pytest.approx([*np.nanstd(x[train], 0)[:2], 1], rel=1e-5)
    x[np.setdiff1d(np.arange(80), train)] *= 100
    assert prepared(mlp(None), (x, Y)).preprocessing == data.preprocessing
    assert np.isfinite(nnspec.run(mlp(None), data=(x, Y)).metrics["test"]["loss"])


@pytest.mark.parametrize(
    "kind", [kind for kind, cls in DataSource.options.items() if issubclass(cls, ScikitLearn)]
)
def test_a_built_in_source_gives_what_check_expects(kind):
    expected, found = DataSource.options[kind]().signature(), prepared(mlp(kind)).signature
    assert found.inputs["input"].shape == expected.inputs["input"].shape
    assert (found.targets["output"].task, found.targets["output"].shape) == (
        expected.targets["output"].task,
        expected.targets["output"].shape,
    )


def test_a_sorted_file_is_split_in_proportion_and_limit_only_thins_training():
    parts = prepared(mlp(None), (X, Y)).parts
    assert {name: np.bincount(Y[part.index]).tolist() for name, part in parts.items()} == {
        "train": [48, 16],
        "validation": [6, 2],
        "test": [6, 2],
    }
    limited = prepared(mlp(None, {"limit": 20}), (X, Y)).parts
    assert torch.equal(limited["test"].index, parts["test"].index)
    assert len(set(limited["train"].index.tolist()) & set(parts["train"].index.tolist())) == 20


@given(st.lists(st.integers(1, 30), min_size=2, max_size=6))
def test_a_stratified_order_keeps_a_row_of_each_class_to_the_end(counts):
    classes = np.repeat(np.arange(len(counts)), counts)
    order = shuffled(np.arange(len(classes)), classes, np.random.default_rng(0))
    assert sorted(order) == list(range(len(classes)))
    assert sorted(classes[order[-len(counts) :]]) == list(range(len(counts)))


def test_splits_by_group_and_by_time():
    write(
        "rows.csv",
        "shop,day,x,y\n"
        + "".join(f"s{n % 13},2024-01-{n * 7 % 28 + 1:02},{n % 5},{n % 2}\n" for n in range(200)),
    )
    source = {"table": {"path": "rows.csv", "target": "y"}}
    groups = [
        set((part.index % 13).tolist())
        for part in prepared(mlp(source, {"split": {"group": "shop"}})).parts.values()
    ]
    assert sum(map(len, groups)) == 13
    for by in ("time", "day"):
        train, validation, test = (
            part.index * 7 % 28 for part in prepared(mlp(source, {"split": {"by": by}})).parts.values()
        )
        assert train.max() < validation.min() <= validation.max() < test.min()


def test_windows_of_a_series_share_no_target():
    days = np.datetime64("2020-01-01") + RANDOM.permutation(100).astype("timedelta64[D]")
    write(
        "rows.csv",
        "day,level\n"
        + "".join(f"{day},{'' if day.item().toordinal() % 100 == 50 else day.astype(int)}\n" for day in days),
    )
    spec = mlp(
        {"series": {"path": "rows.csv", "target": "level", "window": 4, "horizon": 3}}, {"normalize": "none"}
    )
    seen = []
    for part in prepared(spec).parts.values():
        x, y = part.inputs[0][part.index], part.targets[0][part.index]
        assert ((y[:, 0] - x[:, -1] == 1).float().mean() > 0.95) and (y.diff(dim=1) == 1).all()
        seen.append((y.min(), y.max()))
    assert seen[0][1] < seen[1][0] and seen[1][1] < seen[2][0]
    assert nnspec.run(spec).predict("rows.csv").shape == (97, 3)
