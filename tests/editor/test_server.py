"""`nnspec lsp`, through a real client."""

import random
import sys
from pathlib import Path

import pytest
from client import CURSOR, editing
from lsprotocol import types as lsp
from support import SPECS, problems, write

from nnspec.reference.mistakes import SPECS as MISTAKES

# It could not import torch if it tried.
COMMAND = [
    sys.executable,
    "-c",
    "import sys; sys.modules['torch'] = None; from nnspec.cli import main; main()",
    "lsp",
]
SPEC = """\
vars: {width: 8}
blocks:
  unit:
    params: [channels, {stride: 1}]
    layers:
      - conv2d: {out_channels: $channels, kernel_size: 1, name: inner}
      - IN_BLOCK
model:
  input: [3, 8, 8]
  layers:
    - unit: {name: stem, channels: $width}   # a comment
    - unit: 4
    - IN_MODEL
    - flatten
train:
  epochs: 3
  IN_TRAIN
"""


def spec(**lines):
    text = SPEC
    for place, usual in {"block": "relu", "model": "tanh", "train": "seed: 1"}.items():
        text = text.replace(f"IN_{place.upper()}", lines.get(place, usual))
    return text


@pytest.fixture(scope="module")
def editor():
    with editing(*COMMAND) as opened:
        yield opened


@pytest.mark.parametrize("code", MISTAKES)
def test_diagnostics_are_those_of_check(editor, code):
    shown = [
        (each.code, each.range.start.line + 1, each.range.start.character + 1)
        for each in editor.open(MISTAKES[code])
    ]
    assert shown == [(each.code, each.span.line, each.span.column) for each in problems(MISTAKES[code])]


@pytest.mark.parametrize(
    "lines",
    [
        {"model": "rleu"},
        {"model": "BatchNorm2d"},
        {"model": "unit: {chanels: 2}"},
        {"model": "unit: $width + $widht"},
        {"model": "unit: {channels: ${width}}"},
        {"model": "max_pool2d: (2, 2)"},
        {"model": "max_pool2d: {kernel_size:2}"},
        {"model": "concat: {from: [stem.iner, unit_2]}"},
        {"model": "conv2d: {out_channels: 5, kernel_size: 1}\n    - add: {from: [unit_2, conv2d_1]}"},
        {"model": "dropout: 0.1\n      max_pool2d: 2"},
        {"train": "shuffle: no"},
        {"train": "groups: {}\n  optimizer: {adam: {learning_rate: 0.1}}"},
        {"train": "log: [{visdom: {env: 😀😀}}, tensorbord]"},
    ],
    ids=lambda lines: ascii(list(lines.values())),
)
def test_a_quick_fix_leaves_no_mistake(editor, lines):
    assert editor.open(spec(**lines))
    (action,) = editor.actions()
    (edit,) = action.edit.changes[editor.uri]
    assert editor.edit(edit.range, edit.new_text) == []


@pytest.mark.parametrize(
    ("lines", "present", "absent"),
    [
        ({"model": "‸"}, "conv2d unit relu", "adam name"),
        ({"model": "con‸"}, "conv2d", "stem"),
        ({"model": "conv2d: {out_channels: 3, ‸"}, "kernel_size activation", "out_channels relu"),
        ({"model": "conv2d:\n        out_channels: 3\n        ker‸"}, "kernel_size", "relu"),
        ({"model": "conv2d: {padding: ‸}"}, "same valid", "true"),
        ({"model": "linear: 3\n      ‸"}, "name from freeze", "bias relu"),
        ({"model": "linear: {activation: ‸"}, "gelu", "linear"),
        ({"model": "linear: {init: {weight: {normal: {‸"}, "std", "gain"),
        ({"model": "unit: {‸}"}, "channels stride name", "bias"),
        ({"model": "unit: {each: {‸}}"}, "channels", "name"),
        ({"model": "residual: [relu, ‸]"}, "linear unit", "layers"),
        ({"model": "unit: 2 * $‸"}, "$width $in_channels", "$channels"),
        ({"block": "linear: $ch‸"}, "$channels $width", "relu"),
        ({"model": "add: {from: [stem, ‸"}, "stem unit_2 input", "inner flatten_1"),
        ({"block": "add: {from: [‸]}"}, "inner input", "stem"),
        ({"train": "‸"}, "optimizer batch_size", "epochs layers"),
        ({"train": "optimizer: ‸"}, "adamw", "relu"),
        ({"train": "optimizer: {sgd: {mom‸", "block": "linear: {out_features: [3"}, "momentum", "betas"),
        ({"train": "metrics: [f1, ‸]", "model": "relu\n   : - broken"}, "auroc", "adam"),
    ],
    ids=str,
)
def test_completion_in_half_typed_files(editor, lines, present, absent):
    editor.open(spec(**lines))
    found = editor.completions()
    assert set(present.split()) <= found.keys() and not set(absent.split()) & found.keys()


def test_snippets_fit_where_they_go(editor):
    editor.open(spec(model="con‸"))
    assert (
        editor.completions()["conv2d"].text_edit.new_text
        == "conv2d: {out_channels: ${1:16}, kernel_size: ${2:3}}"
    )
    editor.open(spec(train="optimizer: ‸"))
    assert editor.completions()["adam"].text_edit.new_text == "{adam: ${1:0.001}}"


@pytest.mark.parametrize("broken", ["tanh", "conv2d: {out_chan", "rleu", "tanh\n  half"])
def test_hints_survive_a_mistake_below_them(editor, broken):
    editor.open(spec(model=broken))
    hints = {each.position.line: (each.position.character, each.label) for each in editor.hints()}
    assert hints[10] == (len("    - unit: {name: stem, channels: $width}"), "[8, 8, 8], 32 parameters")
    assert hints[5][1] == "[8, 8, 8], 32 parameters (and 1 more)"


@pytest.mark.parametrize(
    ("lines", "words", "line"),
    [
        ({"model": "un‸it: 2"}, "`unit_3` gives [2, 8, 8], 10 parameters", 2),
        ({"block": "re‸lu"}, "`unit_2.relu_1` gives [4, 8, 8]", None),
        ({"model": "unit: $wid‸th"}, "`8`", 0),
        ({"block": "linear: $str‸ide"}, "parameter", 3),
        ({"model": "concat: {from: [st‸em, unit_2]}"}, "gives [8, 8, 8]", 10),
        ({"train": "war‸mup: 1"}, "by default `0.0`", None),
    ],
    ids=str,
)
def test_hover_and_definition(editor, lines, words, line):
    editor.open(spec(**lines))
    found = editor.definition()
    assert words in editor.hover() and (found and found.range.start.line) == line


def test_an_extended_file_gives_its_blocks_and_its_mistakes(editor):
    base = write("base.yaml", spec(block="rleu")).absolute()
    (found,) = editor.open("\nextends: base.yaml\nmodel: {layers: [un‸it: 2]}\n")
    assert "base.yaml:7" in found.message and editor.definition().uri == base.as_uri()
    base.write_text(spec())
    saved = lsp.DidSaveTextDocumentParams(lsp.TextDocumentIdentifier(base.as_uri()))
    assert editor.diagnostics_after(lambda: editor.client.text_document_did_save(saved)) == []
    editor.open("extends: ba‸se.yaml\n")
    assert editor.definition().uri == base.as_uri()


def test_no_request_fails_on_a_damaged_file(editor):
    rng, texts, answered = (
        random.Random(0),
        [Path(each).read_text() for each in sorted(SPECS.glob("*.yaml"))],
        0,
    )
    for _ in range(300):
        text = rng.choice(texts)
        at = rng.randrange(len(text))
        editor.open(
            text[:at]
            + rng.choice(["", "{", "$", "\n", "- ", ": ", '"', "["])
            + CURSOR
            + text[at + rng.choice([0, 3, 30, 9999]) :]
        )
        answered += bool(editor.completions())
        editor.hover(), editor.definition(), editor.hints(), editor.actions()
    assert answered > 50


@pytest.mark.parametrize("odd", ["\x85", "\u2028", "\u2029"])
def test_only_a_newline_ends_a_line(editor, odd):
    text = f"# pasted{odd}from a page\nmodel:\n  input: [4]\n  layers: [rellu]\n"
    assert [each.range.start.line for each in editor.open(text)] == [3]
    assert [each.span.line for each in problems(text)] == [4]
