"""An example of each diagnostic code."""


def _layers(shape: str, *items: str, more: str = "") -> str:
    return f"{more}model:\n  input: {shape}\n  layers:\n" + "".join(f"    - {each}\n" for each in items)


def _on(source: str, *items: str, more: str = "") -> str:
    return (
        f"data: {{source: {source}}}\nmodel:\n  layers:\n"
        + "".join(f"    - {each}\n" for each in items)
        + more
    )


_IDS = "{shape: [12], tokens: 100}"

# `check` finds the code in each of these.
SPECS = {
    "unreadable-file": "extends: no_such_file.yaml\n",
    "yaml-syntax": _layers("[4]", "linear: {out_features: 8"),
    "duplicate-key": _layers("[4]", "linear: {out_features: 8, out_features: 2}"),
    "merged-layers": _layers("[4]", "linear: 8\n      dropout: 0.2"),
    "unknown-key": _layers("[4]", "linear: {out_feature: 8}"),
    "unknown-name": _layers("[4]", "BatchNorm1d"),
    "missing-key": _layers("[3, 8, 8]", "conv2d: {out_channels: 8}"),
    "invalid-value": _layers("[4]", "dropout: 20"),
    "conflict": _layers("[4]", "linear: {repeat: 2, each: {out_features: [8, 4]}}"),
    "no-effect": _layers("[4]", "relu: {init: {weight: zeros}}"),
    "invalid-expression": _layers("[4]", "linear: $width / 0", more="vars: {width: 8}\n"),
    "unknown-variable": _layers("[4]", "linear: $widht", more="vars: {width: 8}\n"),
    "invalid-path": _layers("[4]", "linear: 8", more="set: {model.layers.fc.bias: false}\n"),
    "invalid-name": _layers("[4]", "linear: {out_features: 8, name: class}"),
    "duplicate-name": _layers("[4]", "relu: {name: a}", "tanh: {name: a}"),
    "unknown-reference": _layers("[4]", "relu: {name: hidden}", "add: {from: [input, hiden]}"),
    "recursion": _layers("[4]", "loop", more="blocks:\n  loop: {layers: [relu, loop]}\n"),
    "limit": _layers("[4]", "relu: {repeat: 1000000}"),
    "input-count": _layers("[4]", "concat"),
    "shape-mismatch": _layers("[4]", "linear: {out_features: 8, name: wide}", "add: {from: [input, wide]}"),
    "wrong-axis": _layers(_IDS, "embedding: 8", "conv1d: {out_channels: 4, kernel_size: 3}"),
    "token-ids": _layers(_IDS, "linear: 8"),
    "padding-leak": _layers(_IDS, "embedding: 8", "batch_norm"),
    "sees-future": _on("{text: book.txt}", "embedding: 8", "multihead_attention: 2", "linear: $outputs"),
    "loss-mismatch": _on("iris", "linear: $outputs", more="train: {loss: nll}\n"),
    "activation-on-logits": _on("iris", "linear: $outputs", "relu"),
    "bounded-output": _on("diabetes", "linear: 1", "sigmoid"),
    "stacked-linear": _layers("[4]", "linear: 8", "linear: 2"),
    "unused-layer": _layers("[4]", "linear: 8", "linear: {out_features: 2, from: input}"),
    "constant-weights": _layers("[4]", "linear: {out_features: 8, init: {weight: zeros}}"),
    "suspicious-axis": _layers("[3, 8, 8]", "linear: 10"),
}

# These need data, torch or a run, so they are told.
TOLD = {
    "unknown-size": "`summary` of a model with neither `input` nor `data`. Add `input: [3, 32, 32]`.",
    "weights-mismatch": "`model.weights` names a run whose last layer had other classes. "
    "Write `weights: {path: RUN, skip: [LAYER]}`.",
    "invalid-plugin": "A `--plugin` file fails on import, or a layer's `forward` returns a tuple. Return one tensor.",
    "inexpressible": "`import` of a module whose `forward` calls `torch.fft`. Register that part with `@nnspec.layer`.",
    "missing-package": "`pretrained: timm/resnet18` without timm. Run `pip install 'nnspec[timm]'`.",
    "download-failed": "`source: mnist` with no network. Put the files under `$NNSPEC_DATA`, or try `digits`.",
    "invalid-data": "A test file has a class that no training row has. Correct the label, or train on some such rows.",
    "unavailable-device": "`--device cuda` on a machine with no GPU. Pass `--device cpu`.",
    "invalid-run": "`run --out DIR` where DIR holds a run. Use `resume`, or another folder.",
}
