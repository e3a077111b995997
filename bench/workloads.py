"""The same work for every contestant: data, settings, and the model in nnspec's, torch's and Keras's terms."""

import os
from dataclasses import dataclass

import numpy as np

DEVICE = os.environ.get("BENCH_DEVICE", "cpu")  # or cuda


@dataclass(frozen=True)
class Workload:
    data: str
    batch_size: int
    optimizer: str
    lr: float
    layers: list
    input: dict | None = None
    normalize: tuple[float, float] | None = None  # the mean and the deviation


def conv(channels, stride=1, size=3, **more):
    return {
        "conv2d": {
            "out_channels": channels,
            "kernel_size": size,
            "stride": stride,
            "padding": size // 2,
            **more,
        }
    }


def residual(channels, stride):
    branch = [
        conv(channels, stride, bias=False),
        "batch_norm",
        "relu",
        conv(channels, bias=False),
        "batch_norm",
    ]
    shortcut = [conv(channels, stride, 1, bias=False), "batch_norm"] if stride > 1 else None
    return {"residual": {"layers": branch, "shortcut": shortcut, "activation": "relu"}}


STAGES = ((32, 1), (64, 2), (128, 2))
IDS = {"shape": [64], "tokens": 1000, "padded": False}
ENCODER = {"nhead": 4, "dim_feedforward": 256, "dropout": 0, "repeat": 2}
WORKLOADS = {
    "logistic": Workload("mnist", 64, "sgd", 0.5, ["flatten", {"linear": 10}]),
    "mnist_mlp": Workload(
        "mnist",
        200,
        "sgd",
        0.01,
        ["flatten", {"linear": 200, "activation": "relu", "repeat": 2}, {"linear": 10}],
        normalize=(0.1307, 0.3081),
    ),
    "table_mlp": Workload(
        "table", 64, "adam", 1e-3, [{"linear": 64, "activation": "relu", "repeat": 2}, {"linear": 10}]
    ),
    "cifar_cnn": Workload(
        "cifar",
        128,
        "adam",
        1e-3,
        [
            *(layer for n in (32, 64, 128) for layer in (conv(n), "batch_norm", "relu", {"max_pool2d": 2})),
            "flatten",
            {"linear": 10},
        ],
    ),
    "resnet": Workload(
        "few_cifar",
        64,
        "adam",
        1e-3,
        [
            conv(32, bias=False),
            "batch_norm",
            "relu",
            *(residual(*each) for each in STAGES),
            "global_avg_pool",
            {"linear": 10},
        ],
    ),
    "lstm": Workload(
        "tokens",
        64,
        "adam",
        3e-3,
        [{"embedding": 64}, {"lstm": {"hidden_size": 128, "output": "last"}}, {"linear": 10}],
        IDS,
    ),
    "transformer": Workload(
        "tokens",
        64,
        "adam",
        3e-3,
        [{"embedding": 64}, {"transformer_encoder_layer": ENCODER}, "global_avg_pool", {"linear": 10}],
        IDS,
    ),
}


def make_data(name):
    """`x`, `y`, `test_x`, `test_y`. Images are bytes, and come from `$NNSPEC_DATA`."""
    random = np.random.default_rng(0)
    if name == "table":
        x = random.normal(size=(51_000, 16)).astype(np.float32)
        y = (np.tanh(x @ random.normal(size=(16, 32))) @ random.normal(size=(32, 10))).argmax(1)
        return x[1000:], y[1000:], x[:1000], y[:1000]
    if name == "tokens":  # a third of a row's ids end in the digit of its class
        y, x = random.integers(10, size=4596), random.integers(1000, size=(4596, 64))
        x = np.where(random.random(x.shape) < 1 / 3, x // 10 * 10 + y[:, None], x)
        return x[500:], y[500:], x[:500], y[:500]

    import nnspec
    from nnspec.runs.planning import plan

    data = {
        "source": "mnist" if name == "mnist" else "cifar10",
        "split": {"validation": 0},
        "normalize": "none",
    }
    data["limit"] = {"cifar": 10_240, "few_cifar": 2048}.get(name)
    parts = plan(
        nnspec.load({"data": data, "model": {"layers": ["flatten", {"linear": 10}]}}),
        lambda event: None,
    )[0].parts
    rows = {"train": parts["train"].index, "test": parts["test"].index[::10]}
    return tuple(
        store[index].numpy()
        for part, index in rows.items()
        for store in (*parts[part].inputs, *parts[part].targets)
    )


def spec(workload, folder, epochs, compile):
    source = {
        "arrays": {"path": f"{folder}/{workload.data}.npz", "test_path": f"{folder}/{workload.data}_test.npz"}
    }
    normalize = dict(zip(("mean", "std"), workload.normalize, strict=True)) if workload.normalize else "none"
    return {
        "data": {"source": source, "split": {"validation": 0}, "normalize": normalize},
        "model": {"input": workload.input, "layers": workload.layers},
        "train": {
            "epochs": epochs,
            "batch_size": workload.batch_size,
            "optimizer": {workload.optimizer: workload.lr},
            "device": DEVICE,
            "compile": compile,
        },
    }


def torch_model(name):
    import torch
    from torch import nn

    class Residual(nn.Module):
        def __init__(self, before, after, stride):
            super().__init__()
            self.branch = nn.Sequential(*conv_bn(before, after, stride), nn.ReLU(), *conv_bn(after, after))
            self.shortcut = nn.Sequential(*conv_bn(before, after, stride, 1) if stride > 1 else [])

        def forward(self, x):
            return torch.relu(self.branch(x) + self.shortcut(x))

    class Summary(nn.Module):
        def forward(self, x):
            return x[1][0][0] if name == "lstm" else x.mean(1)

    def conv_bn(before, after, stride=1, size=3):
        return nn.Conv2d(before, after, size, stride, size // 2, bias=name == "cifar_cnn"), nn.BatchNorm2d(
            after
        )

    def mlp(*sizes):
        return [
            nn.Flatten(),
            *(
                each
                for n in range(len(sizes) - 1)
                for each in (nn.ReLU(), nn.Linear(*sizes[n : n + 2]))[n == 0 :]
            ),
        ]

    layers = {
        "logistic": lambda: mlp(784, 10),
        "mnist_mlp": lambda: mlp(784, 200, 200, 10),
        "table_mlp": lambda: mlp(16, 64, 64, 10)[1:],
        "cifar_cnn": lambda: [
            *(
                each
                for pair in ((3, 32), (32, 64), (64, 128))
                for each in (*conv_bn(*pair), nn.ReLU(), nn.MaxPool2d(2))
            ),
            *mlp(2048, 10),
        ],
        "resnet": lambda: [
            *conv_bn(3, 32),
            nn.ReLU(),
            *(Residual(n // stride, n, stride) for n, stride in STAGES),
            nn.AdaptiveAvgPool2d(1),
            *mlp(128, 10),
        ],
        "lstm": lambda: [
            nn.Embedding(1000, 64),
            nn.LSTM(64, 128, batch_first=True),
            Summary(),
            nn.Linear(128, 10),
        ],
        "transformer": lambda: [
            nn.Embedding(1000, 64),
            *(nn.TransformerEncoderLayer(64, 4, 256, 0, batch_first=True) for _ in range(2)),
            Summary(),
            nn.Linear(64, 10),
        ],
    }
    return nn.Sequential(*layers[name]())


def keras_model(name, shape):
    import keras
    from keras import layers

    def conv_bn(x, channels, stride=1, size=3):
        return layers.BatchNormalization(momentum=0.9)(
            layers.Conv2D(channels, size, stride, "same", use_bias=name == "cifar_cnn")(x)
        )

    x = start = keras.Input(shape, dtype="int32" if name in ("lstm", "transformer") else "float32")
    if name == "cifar_cnn":
        for channels in (32, 64, 128):
            x = layers.MaxPool2D()(layers.ReLU()(conv_bn(x, channels)))
    elif name == "resnet":
        x = layers.ReLU()(conv_bn(x, 32))
        for channels, stride in STAGES:
            branch = conv_bn(layers.ReLU()(conv_bn(x, channels, stride)), channels)
            x = layers.ReLU()(branch + (conv_bn(x, channels, stride, 1) if stride > 1 else x))
        x = layers.GlobalAvgPool2D()(x)
    elif name == "lstm":
        x = layers.LSTM(128)(layers.Embedding(1000, 64)(x))
    elif name == "transformer":
        x = layers.Embedding(1000, 64)(x)
        for _ in range(2):
            x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 16)(x, x))
            x = layers.LayerNormalization()(x + layers.Dense(64)(layers.Dense(256, "relu")(x)))
        x = layers.GlobalAvgPool1D()(x)
    x = layers.Flatten()(x)
    for width in {"mnist_mlp": (200, 200), "table_mlp": (64, 64)}.get(name, ()):
        x = layers.Dense(width, "relu")(x)
    return keras.Model(start, layers.Dense(10)(x))
