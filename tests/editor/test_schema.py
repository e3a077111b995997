"""The schema, in the real yaml-language-server."""

import shutil

import pytest
from client import editing
from support import SPECS, problems

from nnspec.starters.templates import MODELINE


@pytest.fixture(scope="module")
def editor():
    if not (program := shutil.which("yaml-language-server")):
        pytest.skip("yaml-language-server is not installed")
    with editing(program, "--stdio") as opened:
        yield opened


def layers(*items):
    return "model:\n  input: [3, 8, 8]\n  layers:\n    - relu\n" + "".join(
        f"    - {each}\n" for each in items
    )


def train(text):
    return f"{layers()}train:\n  epochs: 2\n  {text}\n"


# Each is on the line that ends in `#`, with words that the message must have.
MISTAKES = [
    (layers("rleu #"), "no such layer"),
    (layers("BatchNorm2d #"), "snake_case"),
    (layers("dense: 10 #"), "no such layer"),
    (layers("residual:\n        - tanhh #"), "no such layer"),
    (layers("linear: {out_featurs: 3} #"), "out_features"),
    (
        layers("conv2d:\n        out_channels: 4\n        kernel_size: 3\n        strides: 2 #"),
        "stride, dilation",
    ),
    (layers("conv2d: {out_channels: 4} #"), "kernel_size"),
    (layers("conv2d: 16 #"), "arguments by name"),
    (layers("conv2d:\n        out_channels: 4\n        kernel_size: (3, 3) #"), "a whole number"),
    (layers("conv2d: {out_channels: 4, kernel_size: 3, padding: full} #"), "`same` or `valid`"),
    (layers("linear: many #"), "a whole number"),
    (layers("linear: 2.5 #"), "a whole number"),
    (layers("linear: {out_features: 4, bias: no} #"), "`true` or `false`"),
    (layers("dropout: 20 #"), "maximum of 1"),
    (layers("linear: 8 #\n      dropout: 0.2"), "start each layer with `-`"),
    (layers("linear: {out_features: 4, activation: rellu} #"), "leaky_relu"),
    (layers("linear: {out_features: 4, init: {weight: he_normal}} #"), "kaiming_normal"),
    (layers("relu: {inplace: true} #"), "no keys of its own"),
    (train("optimizer: {adam: {learning_rate: 0.1}} #"), "keys: lr"),
    (train("optimizer: Adam #"), "adamw"),
    (train("optimizer: {sgd: -1} #"), "minimum of 0"),
    (train("batchsize: 32 #"), "batch_size"),
    (train("batch_size: 0 #"), "minimum of 1"),
    (train("loss: crossentropy #"), "cross_entropy"),
    (train("metrics: accuracy #"), "a list of metrics"),
    (train("precision: 16 #"), "`bf16`"),
    (layers() + "data:\n  source: MNIST #\n", "mnist"),
    (layers() + "data:\n  source: digits\n  split: {val: 0.2} #\n", "validation"),
    (layers() + "training: {epochs: 3} #\n", "data, train"),
]


@pytest.mark.parametrize("path", sorted(SPECS.glob("*.yaml")), ids=lambda path: path.stem)
def test_shipped_specs_are_clean(editor, path):
    assert editor.open(path.read_text(), path) == []


@pytest.mark.parametrize(("text", "words"), MISTAKES, ids=[words for _, words in MISTAKES])
def test_mistakes_are_flagged_at_their_line(editor, text, words):
    found = editor.open(MODELINE + text)
    assert {each.range.start.line for each in found} == {1 + text.partition(" #")[0].count("\n")}
    assert words in " ".join(each.message for each in found)
    assert problems(text)


def test_expressions_blocks_and_partial_specs_pass(editor):
    text = layers(
        "unit: {width: $w * 2}", "linear: $w // 2", "conv2d: {each: {out_channels: [2, 4]}, kernel_size: $k}"
    )
    assert (
        editor.open(f"{MODELINE}{text}blocks:\n  unit: {{params: [width], layers: [linear: $width]}}\n") == []
    )
    assert (
        editor.open(f"{MODELINE}extends: base.yaml\ntrain: {{optimizer: {{sgd: {{momentum: 0.9}}}}}}\n") == []
    )


def test_completion_and_hover(editor):
    editor.open(MODELINE + layers("co‸"))
    found = editor.completions()
    assert {"conv2d", "concat"} <= found.keys()
    assert "kernel_size: ${2:3}" in found["conv2d ..."].text_edit.new_text
    editor.open(MODELINE + layers("conv2d:\n        out_channels: 4\n        ‸"))
    assert {"kernel_size", "padding", "activation"} <= editor.completions().keys()
    editor.open(MODELINE + train("optimizer: ‸"))
    assert {"adamw", "sgd"} <= editor.completions().keys()
    editor.open(MODELINE + layers("conv2d: {out_channels: 4, kern‸el_size: 3}"))
    assert "Size of the filter" in editor.hover()
