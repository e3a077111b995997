"""The lines of a drafted model and of its training."""

import math

from nnspec.catalog.tensor import Tensor

_CONV_UNIT = """
blocks:
  conv_unit:                       # finds patterns, then halves the height and the width
    params: [channels]
    layers:
      - conv2d: {out_channels: $channels, kernel_size: 3, padding: 1, bias: false}
      - batch_norm
      - relu
      - max_pool2d: {kernel_size: 2, ceil_mode: true}
"""
_HIDDEN = ["linear: {out_features: 128, activation: relu}", "linear: {out_features: 64, activation: relu}"]
_LAST = "linear: $outputs             # one unit for each class, or for each amount"


def _features(x: Tensor, is_image: bool) -> list[str]:
    """Layers that turn one input into a vector."""
    if is_image:
        halvings = max(1, min(5, int(math.log2(max(x.shape[1:]) / 3))))
        channels = [min(32 * 2**index, 128) for index in range(halvings)]
        return [f"conv_unit: {{each: {{channels: {channels}}}}}", "flatten", "dropout: 0.2"]
    if x.tokens is not None and x.rank:
        embedding = "embedding: {embedding_dim: 64, init: {weight: {normal: {std: 0.1}}}}"
        return [embedding, "dropout: 0.2", "lstm: 64", "global_max_pool", "dropout: 0.2"]
    if x.tokens is not None:
        return ["embedding: {embedding_dim: 16, init: {weight: {normal: {std: 0.1}}}}"]
    if x.rank == 2:
        return ["gru: {hidden_size: 64, output: last}"]
    return [*(["flatten"] if x.rank > 1 else []), *_HIDDEN]


def model_text(inputs: dict[str, Tensor], images: frozenset[str]) -> str:
    lines = ["model:", "  layers:                          # the size of each layer's input is inferred"]
    if len(inputs) == 1:
        name, x = next(iter(inputs.items()))
        lines += [f"    - {layer}" for layer in _features(x, name in images)]
    else:
        for name, x in inputs.items():
            lines += [
                "    - sequential:",
                f"        name: {name}_features",
                f"        from: {name}",
                "        layers:",
            ]
            lines += [f"          - {layer}" for layer in _features(x, name in images)]
        lines += [
            f"    - concat: {{from: [{', '.join(f'{name}_features' for name in inputs)}]}}",
            f"    - {_HIDDEN[1]}",
        ]
    return "\n".join([*lines, f"    - {_LAST}\n"]) + (_CONV_UNIT if images else "")


def train_text(rows: int, inputs: dict[str, Tensor]) -> str:
    """Small data gets small batches and many epochs, so that there are enough updates."""
    batch_size = 32 if rows < 5000 else 128 if rows < 200_000 else 512
    updates = (
        2500 if any(x.rank > 1 or (x.tokens is not None and x.rank) for x in inputs.values()) else 12_000
    )
    epochs = max(5, min(60, round(updates * batch_size / rows)))
    return f"""train:
  epochs: {epochs}
  batch_size: {batch_size}
  optimizer: {{adamw: 5e-3}}         # one value is the learning rate
  schedule: one_cycle              # the weights of the best epoch on the validation rows are kept
"""
