"""Scalars, expressions, `extends`, `--set`, and the stored form."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from support import SPECS, codes, mlp, model, refusal, write

import nnspec
from nnspec.api import front_end
from nnspec.diagnostics import Problems, Source
from nnspec.spec.expressions import compute
from nnspec.spec.long_form import to_yaml
from nnspec.spec.reader import parse
from nnspec.spec.writer import dump


def read(text):
    return parse(Source("text", text, Path()), Problems()).plain()


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("no", "no"),
        ("010", 10),
        ("2024-01-01", "2024-01-01"),
        ("1_000", "1_000"),
        ("1:30", "1:30"),
        ("0o17", 15),
        ("~", None),
        ("'1e3'", "1e3"),
        ("TRUE", True),
    ],
)
def test_scalars_follow_yaml_1_2(text, value):
    assert repr(read(text)) == repr(read(dump(value))) == repr(value)
    spec = model([1], "relu") | {"vars": {"x": 0}}
    assert repr(nnspec.load(spec, [f"vars.x={text}"]).scope.variables["x"].value) == repr(value)


TEXTS = st.text(st.characters(codec="utf-8"), max_size=8) | st.sampled_from(
    ["1e3", "no", "<<", "0x1f", "a: b", "(1", "null", ".5"]
)
SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False) | TEXTS


@given(
    st.recursive(
        SCALARS,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
        max_leaves=8,
    )
)
def test_what_is_saved_reads_back_in_both_versions_of_yaml(value):
    assert read(dump(value)) == yaml.safe_load(dump(value)) == read(dump(value, one_line=True)) == value


def test_a_merged_key_can_be_overridden():
    assert read("a: &a {x: 1, y: 2}\nb: {<<: *a, x: 3}")["b"] == {"x": 3, "y": 2}


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("$w / 2", 16),
        ("$w / 5", 6.4),
        ("-$w ** 2 % 7 + $w // 3", -(32**2) % 7 + 10),
        ("max(8, min($w, 4)) * 1e-3", 0.008),
        ("round($w * 0.3)", 10),
        ("1 < $w <= 32 and not $w == 3", True),
        ("'relu' if $w > 64 or false else 'gelu'", "gelu"),
    ],
)
def test_expressions(text, value):
    assert repr(compute(text, {"w": 32}.get)) == repr(value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_spec_as_windows_saves_it(encoding):
    text = "description: Größe und Länge der Blätter für $$5\nname: $$x\nmodel:\n  input: [2]\n  layers:\n    - relu\n"
    Path("spec.yaml").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    spec = nnspec.load("spec.yaml")
    assert (spec.description[:23], spec.name) == ("Größe und Länge der Blä", "$x")


BASE = """
name: base
vars: {width: 4, depth: 1}
data: {source: {table: {path: rows.csv, target: y}}, limit: 5}
model:
  layers:
    - linear: {name: fc1, out_features: $width}
    - relu
    - residual: {name: group, layers: [dropout: 0.1]}
    - linear: 2
train: {optimizer: {sgd: {lr: 0.1, momentum: 0.9}}, metrics: [f1, recall], schedule: {step: 2}}
"""


def test_extends_merges_mappings_and_replaces_lists_and_other_choices():
    write("shared/base.yaml", BASE)
    write("wide.yaml", "vars: {width: 9}")
    child = (
        "extends: [shared/base.yaml, wide.yaml]\ntrain: {optimizer: {sgd: "
        "0.5}, metrics: [auroc], schedule: cosine}\nset: {data.limit: 7}"
    )
    spec, graph = front_end(write("child.yaml", child), None)
    assert (spec.name, spec.train.optimizer.lr, spec.train.optimizer.momentum) == ("child", 0.5, 0.9)
    assert ([metric.kind for metric in spec.train.metrics], spec.train.schedule.kind, spec.data.limit) == (
        ["auroc"],
        "cosine",
        7,
    )
    assert (spec.data.source.path, graph.tensor("fc1").shape) == (
        str(Path("shared/rows.csv").absolute()),
        (9,),
    )


@pytest.mark.parametrize(
    ("override", "observe", "value"),
    [
        (
            "train.optimizer.lr=1e-3",
            lambda spec, graph: (spec.train.optimizer.lr, spec.train.optimizer.momentum),
            (0.001, 0.9),
        ),
        (
            "train.optimizer=adam",
            lambda spec, graph: (spec.train.optimizer.kind, spec.train.optimizer.lr),
            ("adam", 0.001),
        ),
        (
            "train.schedule.gamma=0.5",
            lambda spec, graph: dict(spec.train.schedule),
            {"step_size": 2, "gamma": 0.5},
        ),
        ("train.early_stopping.patience=3", lambda spec, graph: spec.train.early_stopping.patience, 3),
        ("train.metrics.f1.average=micro", lambda spec, graph: spec.train.metrics[0].average, "micro"),
        ("model.layers.fc1.out_features=512", lambda spec, graph: graph.tensor("fc1").shape, (512,)),
        (
            "model.layers.linear_2.bias=false",
            lambda spec, graph: list(graph.vertices["linear_2"].parameters),
            ["weight"],
        ),
        ("model.layers.1=gelu", lambda spec, graph: list(graph.vertices)[1], "gelu_1"),
        (
            "model.layers.group.layers.0.p=0.3",
            lambda spec, graph: graph.vertices["group.dropout_1"].layer.p,
            0.3,
        ),
        ("vars.width=64", lambda spec, graph: graph.tensor("fc1").shape, (64,)),
        (
            "data.source.path=new.csv",
            lambda spec, graph: Path(spec.data.source.path) == Path("new.csv").absolute(),
            True,
        ),
    ],
)
def test_overrides(override, observe, value):
    assert observe(*front_end(write("shared/base.yaml", BASE), [override])) == value


@pytest.mark.parametrize(
    ("override", "words"),
    [
        ("train.epoch=3", "did you mean `epochs`?"),
        ("model.layers.fc9.bias=false", "choose from `fc1`, `relu_1`"),
        ("model.layers.7=relu", "the list has 4 items"),
        ("vars.widht=3", "did you mean `width`?"),
        ("train.optimizer.betas=1", "`sgd` has no key `betas`"),
        ("train.epochs", "PATH=VALUE"),
        ("train.epochs.x=1", ""),
    ],
)
def test_overrides_that_lead_nowhere(override, words):
    assert words in refusal(nnspec.load, write("base.yaml", BASE), [override])


def test_an_override_reaches_into_a_default():
    assert (
        nnspec.load(mlp(), {"train.optimizer.lr": 0.5}).train.optimizer.model_dump()["weight_decay"] == 0.01
    )


@pytest.mark.parametrize("path", sorted(SPECS.glob("*.yaml")), ids=lambda path: path.stem)
def test_a_shipped_spec_is_clean_and_survives_storing(path):
    assert codes(path) == []
    assert path.read_text().startswith("# yaml-language-server: $schema=../schema/nnspec.schema.json\n")
    spec, graph = front_end(path, None)
    stored, again = front_end(write("elsewhere/spec.yaml", to_yaml(spec)), None)
    assert (dict(stored.train), to_yaml(stored)) == (dict(spec.train), to_yaml(spec))
    assert [(name, dict(each.layer), each.init) for name, each in again.vertices.items()] == [
        (name, dict(each.layer), each.init) for name, each in graph.vertices.items()
    ]


def test_extends_replaces_a_choice_that_a_variable_holds():
    write("base.yaml", "vars: {opt: {sgd: 0.1}}\nmodel: {layers: [relu]}\ntrain: {optimizer: $opt}")
    assert (
        nnspec.load(write("child.yaml", "extends: base.yaml\nvars: {opt: {adam: 0.01}}")).train.optimizer.kind
        == "adam"
    )
