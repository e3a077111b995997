"""Each bad input with its code, its place and words that its message must have. `§` marks the place."""

import pytest
from support import codes, mlp, problems, refusal, write

import nnspec
from nnspec.diagnostics.render import render


def layers(*items, input="[3, 8, 8]", rest=""):
    return f"model:\n  input: {input}\n  layers:\n" + "".join(f"    - {item}\n" for item in items) + rest


def trained(train="", data="", last="linear: $outputs", source="iris"):
    return f"data:\n  source: {source}\n  {data}\nmodel:\n  layers:\n    - {last}\ntrain:\n  {train}\n"


CONV = "conv2d: {out_channels: 4, kernel_size: 3}"
CASES = [
    ("duplicate-key", "first here", trained("epochs: 1\n  §epochs: 2")),
    ("merged-layers", "put a `-` before `dropout`", layers("max_pool2d: 2\n      §dropout: 0.1")),
    ("yaml-syntax", "write a list", layers("conv2d: {out_channels: 4, kernel_size: §(3, 3)}")),
    ("invalid-value", "write `[3, 3]`", layers("max_pool2d: §(3, 3)")),
    ("yaml-syntax", "put it in quotes", layers("linear: {out_features: §max(8, $c)}")),
    ("yaml-syntax", "write `lr: 0.1`", trained("optimizer: {sgd: {§lr:0.1}}")),
    ("invalid-value", "write `null`", trained("clip_grad_norm: §None")),
    ("unknown-name", "write `null`", trained("schedule: §None")),
    ("invalid-expression", "write `$w`", layers("linear: §${w}")),
    ("yaml-syntax", "write `$w`", layers("linear: {out_features: §${w}}")),
    ("yaml-syntax", "tabs", "model:\n§\tlayers: []\n"),
    ("yaml-syntax", "is refused", "model: §!!python/object/apply:os.getpid []\n"),
    ("unknown-name", "never imports code", layers("§os.system: ls")),
    ("unknown-key", "`adam` has no key `momentum`", trained("optimizer: {adam: {§momentum: 0.9}}")),
    ("unknown-key", "did you mean `lr`?", trained("optimizer: {adam: {§learning_rate: 0.1}}")),
    ("unknown-key", "did you mean `epochs`?", trained("§epoch: 3")),
    ("unknown-key", "stands beside", trained("optimizer:\n    sgd:\n    §lr: 0.1")),
    ("unknown-key", "nothing works in place", layers("relu: {§inplace: true}")),
    ("unknown-name", "did you mean `batch_norm`?", layers("§BatchNorm2d")),
    ("unknown-name", "did you mean `linear`?", layers("§dense: 3")),
    ("unknown-name", "did you mean `cross_entropy`?", trained("loss: §CrossEntropyLoss")),
    ("no-effect", "no validation rows", trained("§early_stopping: {patience: 2}", "split: {validation: 0}")),
    ("no-effect", "no validation rows", trained("schedule: §plateau", "split: {validation: 0}")),
    ("no-effect", "matches no parameter", trained("groups: {§head: {lr: 0.1}}")),
    ("no-effect", "works on images", trained(data="augment: [§horizontal_flip]")),
    ("no-effect", "not a metric for classification", trained("metrics: [§rmse]")),
    (
        "no-effect",
        "no bias of its own",
        layers("flatten", "linear: {out_features: 2, bias: false, §init: {bias: ones}}"),
    ),
    ("no-effect", "finds no `wieght`", layers("flatten", "linear: {out_features: 2, freeze: §[wieght]}")),
    ("unknown-name", "never pick anything", trained("monitor: §test_accuracy")),
    ("unknown-name", "add `f1` to `metrics`", trained("monitor: §val_f1")),
    ("invalid-value", "not `true`", layers("linear: {out_features: §true}")),
    ("invalid-value", "write `true`", trained("shuffle: §yes")),
    ("invalid-value", "`$w` is 5 from here", layers("linear: §$w / 2", rest="vars: {w: 5}")),
    ("invalid-value", "no short form", layers("relu", rest="  init: {weight: {normal: §0.1}}")),
    ("invalid-value", "batch axis", layers("softmax: §0")),
    ("invalid-value", "at most 1", layers("dropout: §1.5")),
    ("missing-key", "needs `kernel_size`", layers("§conv2d: {out_channels: 4}")),
    *[
        ("invalid-name", "", layers(f"relu: {{name: §{name}}}"))
        for name in ('a"b', "class", "graph", "train", "é", "_x", "input")
    ],
    ("duplicate-name", "first here", layers("relu: {name: a}", "tanh: {name: §a}")),
    ("unknown-variable", "did you mean `$width`?", layers("linear: §$widht", rest="vars: {width: 4}")),
    ("invalid-expression", "cannot hold", layers("linear: §$w.__class__", rest="vars: {w: 4}")),
    ("invalid-expression", "cannot be computed", layers("linear: §$w // 0", rest="vars: {w: 4}")),
    ("recursion", "$a -> $b -> $a", layers("linear: $a", rest="vars: {§a: $b, b: $a}")),
    ("recursion", "calls itself", layers("loop", rest="blocks: {loop: {layers: [§loop]}}")),
    ("recursion", "extends itself", "extends: §spec.yaml\n"),
    ("unknown-reference", "did you mean `stem`?", layers("relu: {name: stem}", "tanh: {from: §stme}")),
    ("unknown-reference", "does not come before", layers("relu: {from: §later}", "tanh: {name: later}")),
    ("input-count", "needs two inputs", layers("§add")),
    (
        "shape-mismatch",
        "its input gives 192",
        layers("flatten", "linear: {out_features: 2, in_features: §100}"),
    ),
    ("shape-mismatch", "does not fit in [3, 8, 8]", layers("max_pool2d: §9")),
    ("shape-mismatch", "`shortcut`", layers(f"§residual: [{CONV}]")),
    ("shape-mismatch", "set `out_features: $outputs`", trained(last="§linear: 5")),
    ("shape-mismatch", "`flatten` or `global_avg_pool`", trained(last=f"§{CONV}", source="mnist")),
    (
        "shape-mismatch",
        "start with `flatten`",
        "data: {source: mnist}\n" + layers("linear: 10", input="§[784]"),
    ),
    (
        "wrong-axis",
        "add `transpose`",
        layers("embedding: 4", "§conv1d: {out_channels: 2, kernel_size: 1}", input="{shape: [9], tokens: 5}"),
    ),
    ("token-ids", "put an `embedding`", layers("§linear: 4", input="{shape: [9], tokens: 5}")),
    ("loss-mismatch", "over one unit", trained(last="linear: 1\n    - §softmax", source="breast_cancer")),
    ("loss-mismatch", "needs log-probabilities", trained("loss: nll", last="§linear: 3")),
    (
        "loss-mismatch",
        "the task is regression",
        trained("loss: cross_entropy", last="§linear: 2", source="{make_regression: {n_targets: 2}}"),
    ),
    (
        "unknown-key",
        "has no key `kernel`",
        layers("relu", rest="blocks: {idle: {layers: [max_pool2d: {§kernel: 2}]}}"),
    ),
    ("unknown-name", "no layer `rleu`", layers("tanh", "sequential: {when: false, layers: [§rleu]}")),
    ("conflict", "equally long", layers("conv2d: {each: {out_channels: [1, 2], kernel_size: §[1]}}")),
    ("activation-on-logits", "never be predicted", trained(last="linear: 3\n    - §relu")),
    ("activation-on-logits", "limits the scores", trained(last="linear: 3\n    - §relu\n    - softmax")),
    ("bounded-output", "standardised", trained(last="linear: 1\n    - §sigmoid", source="diabetes")),
    ("stacked-linear", "no more than one", layers("flatten", "linear: 4", "§linear: 2")),
    ("unused-layer", "nothing reads `relu_1`", layers("§relu", "tanh: {from: input}")),
    (
        "constant-weights",
        "same weights",
        layers("flatten", "§linear: {out_features: 4, init: {weight: zeros}}"),
    ),
    ("limit", "2,147,483,647", layers("linear: §99999999999")),
    ("limit", "20,000 layers", layers("relu: {repeat: §1000000000}")),
    ("invalid-value", "write `1000000000`", layers("relu: {repeat: §1e9}")),
    ("limit", "past the limit", layers("linear: §$n ** 9 ** 9", rest="vars: {n: 9}")),
    ("limit", "10,000,000,000 parameters", layers("§linear: 1000000", input="[1000000]")),
]


@pytest.mark.parametrize(
    ("code", "words", "text"), CASES, ids=[f"{code}-{words}" for code, words, _ in CASES]
)
def test_one_message_at_its_place(code, words, text):
    before = text[: text.index("§")]
    (problem,) = problems(text.replace("§", ""))
    assert (problem.code, problem.span.line, problem.span.column) == (
        code,
        before.count("\n") + 1,
        len(before) - before.rfind("\n"),
    )
    assert words in render(problem)


def test_the_whole_text_of_an_error():
    text = layers(
        "conv2d: {name: stem, out_channels: 64, kernel_size: 1}",
        "conv2d: {name: conv2, out_channels: 128, kernel_size: 1}",
        "add: {name: skip, from: [stem, conv2]}",
    )
    assert refusal(nnspec.load, write("resnet.yaml", text)).splitlines() == [
        "error[shape-mismatch]: `skip` adds tensors of different shapes",
        "  --> resnet.yaml:6:38",
        "   |",
        " 6 |     - add: {name: skip, from: [stem, conv2]}",
        "   |                                      ^^^^^ [128, 8, 8]",
        "   = note: `stem` (line 4) is [64, 8, 8]",
        "   = note: `conv2` (line 5) is [128, 8, 8]",
        "   = help: set `out_channels: 64` on `conv2`",
    ]


def test_independent_mistakes_come_together_and_their_effects_do_not():
    text = layers(
        "dropout: 2",
        "max_pool2d: 99",
        "rleu",
        "flatten",
        "linear: -1",
        rest="  init: {weight: nromal}\ntrain: {epochs: 0}\ndata: {limit: x}",
    )
    assert [problem.span.line for problem in problems(text)] == [4, 5, 6, 8, 9, 10, 11]


def test_a_mistake_in_a_block_shows_its_call_and_comes_once():
    text = layers(
        "unit: {size: 9, repeat: 3}",
        rest="blocks:\n  unit:\n    params: [size]\n    layers: [max_pool2d: $size]",
    )
    (problem,) = problems(text)
    assert problem.span.line == 8
    assert ("in this call of `unit`", 4) in [(role, span.line) for role, span in problem.places]


def test_origins_in_other_files_and_in_overrides():
    write("base/base.yaml", layers("max_pool2d: 9"))
    (problem,) = problems("name: child\nextends: base/base.yaml")
    assert (str(problem.span), [f"{span} {role}" for role, span in problem.places]) == (
        "base/base.yaml:4:19",
        ["spec.yaml:2:10 extended here"],
    )
    (problem,) = problems(mlp(), ["train.epochs=many"])
    assert str(problem.span) == "--set:1:14"


def bomb(first, step):
    return (
        "vars:\n"
        + f"  v0: {first}\n"
        + "".join(f"  v{n + 1}: {step.replace('N', str(n)).replace('M', str(n + 1))}\n" for n in range(40))
    )


@pytest.mark.parametrize(
    "text",
    [
        bomb("&v0 [1]", "&vM [*vN, *vN]"),
        bomb("[1]", "[$vN, $vN]") + layers("reshape: $v40"),
        layers(
            "b30",
            rest="blocks:\n  b0: {layers: [relu]}\n"
            + "".join(f"  b{n + 1}: {{layers: [b{n}, b{n}]}}\n" for n in range(30)),
        ),
        layers(
            "b30",
            rest="blocks:\n  b0: {layers: []}\n"
            + "".join(f"  b{n + 1}: {{layers: [b{n}, b{n}]}}\n" for n in range(30)),
        ),
        layers(
            "relu: {name: r0}",
            *[f"sequential: {{name: r{n + 1}, layers: [reuse: r{n}, reuse: r{n}]}}" for n in range(30)],
        ),
        layers("relu: {name: r0}", *[f"reuse: {{name: r{n + 1}, layer: r{n}}}" for n in range(900)]),
        "model: " + "[" * 5000,
        "#" * 4_000_001,
    ],
    ids=["aliases", "variables", "blocks", "empty blocks", "reuse", "chain", "nesting", "size"],
)
def test_bombs_are_refused(text):
    assert set(codes(text)) == {"limit"}
