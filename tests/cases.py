"""A use of each layer, with the hand-written torch that it must equal."""

import math

import torch
from support import model
from torch import nn
from torch.nn import functional as F

VECTOR, STEPS, IMAGE, VOLUME = [6], [5, 8], [4, 8, 8], [2, 4, 6, 6]
SIGNAL = {"shape": [4, 9], "layout": "channels_first"}
IDS = {"shape": [5], "tokens": 11, "padded": False}
BY_RANK = {1: (SIGNAL, 4), 2: (IMAGE, 4), 3: (VOLUME, 2)}


class Using(nn.Module):
    """A module or a parameter, called as `function` says."""

    def __init__(self, part, function):
        super().__init__()
        self.part, self.function = part, function

    def forward(self, *inputs):
        return self.function(self.part, *inputs)


def causal(steps):
    return nn.Transformer.generate_square_subsequent_mask(steps)


def waves(steps, width):
    rows = [
        [(math.cos if i % 2 else math.sin)(t / 10000 ** (2 * (i // 2) / width)) for i in range(width)]
        for t in range(steps)
    ]
    return torch.tensor(rows)


def drop_path(x):
    return x * torch.empty(len(x), 1, 1).bernoulli_(0.6) / 0.6


PLAIN = "ReLU ReLU6 SELU SiLU Mish Hardswish Sigmoid Hardsigmoid Tanh Softsign Tanhshrink Identity".split()  # noqa: SIM905
CASES = [
    *[(name.lower(), IMAGE, getattr(nn, name)()) for name in PLAIN],
    ("log_sigmoid", VECTOR, nn.LogSigmoid()),
    ({"leaky_relu": 0.2}, VECTOR, nn.LeakyReLU(0.2)),
    ({"prelu": "$in_channels"}, IMAGE, nn.PReLU(4)),
    ({"rrelu": {"lower": 0.1}}, VECTOR, nn.RReLU(0.1)),
    ({"elu": 0.5}, VECTOR, nn.ELU(0.5)),
    ({"celu": 0.5}, VECTOR, nn.CELU(0.5)),
    ({"gelu": "tanh"}, VECTOR, nn.GELU("tanh")),
    ({"softplus": 2}, VECTOR, nn.Softplus(2)),
    ({"threshold": {"threshold": 0.1, "value": -1}}, VECTOR, nn.Threshold(0.1, -1)),
    ({"hardtanh": {"max_val": 0.5}}, VECTOR, nn.Hardtanh(-1, 0.5)),
    ({"softshrink": 0.2}, VECTOR, nn.Softshrink(0.2)),
    ({"hardshrink": 0.2}, VECTOR, nn.Hardshrink(0.2)),
    ("glu", STEPS, nn.GLU(-1)),
    ("softmax", IMAGE, nn.Softmax(1)),
    ("softmax", STEPS, nn.Softmax(-1)),
    ({"log_softmax": 1}, STEPS, nn.LogSoftmax(1)),
    ("softmin", VECTOR, nn.Softmin(1)),
    ({"linear": 3}, VECTOR, nn.Linear(6, 3)),
    ({"linear": {"out_features": 3, "bias": False}}, STEPS, nn.Linear(8, 3, bias=False)),
    *[
        case
        for n, (shape, channels) in BY_RANK.items()
        for case in [
            (
                {f"conv{n}d": {"out_channels": 6, "kernel_size": 3, "stride": 2, "padding": 1, "groups": 2}},
                shape,
                getattr(nn, f"Conv{n}d")(channels, 6, 3, 2, 1, groups=2),
            ),
            (
                {f"conv_transpose{n}d": {"out_channels": 3, "kernel_size": 3, "stride": 2}},
                shape,
                getattr(nn, f"ConvTranspose{n}d")(channels, 3, 3, 2),
            ),
            ({f"max_pool{n}d": 2}, shape, getattr(nn, f"MaxPool{n}d")(2)),
            (
                {f"avg_pool{n}d": {"kernel_size": 3, "padding": 1}},
                shape,
                getattr(nn, f"AvgPool{n}d")(3, padding=1),
            ),
            ({f"lp_pool{n}d": {"norm_type": 2, "kernel_size": 2}}, shape, getattr(nn, f"LPPool{n}d")(2, 2)),
            ({f"adaptive_max_pool{n}d": 3}, shape, getattr(nn, f"AdaptiveMaxPool{n}d")(3)),
            ({f"adaptive_avg_pool{n}d": 3}, shape, getattr(nn, f"AdaptiveAvgPool{n}d")(3)),
            ({f"dropout{n}d": 0.4}, shape, getattr(nn, f"Dropout{n}d")(0.4)),
            ("batch_norm", shape, getattr(nn, f"BatchNorm{n}d")(channels)),
            (
                {"instance_norm": {"affine": True}},
                shape,
                getattr(nn, f"InstanceNorm{n}d")(channels, affine=True),
            ),
        ]
    ],
    ("global_avg_pool", IMAGE, lambda x: x.mean((2, 3))),
    ("global_avg_pool", STEPS, lambda x: x.mean(1)),
    ("global_max_pool", IMAGE, lambda x: F.adaptive_max_pool2d(x, 1).flatten(1)),
    ({"mean": {"dim": -1, "keepdim": True}}, IMAGE, lambda x: x.mean(-1, keepdim=True)),
    ({"max": 1}, IMAGE, lambda x: x.max(1).values),
    ("batch_norm", VECTOR, nn.BatchNorm1d(6)),
    ("batch_norm", STEPS, Using(nn.BatchNorm1d(8), lambda norm, x: norm(x.mT).mT)),
    ({"group_norm": 2}, IMAGE, nn.GroupNorm(2, 4)),
    ("layer_norm", STEPS, nn.LayerNorm(8)),
    (
        "layer_norm",
        IMAGE,
        Using(nn.LayerNorm(4), lambda norm, x: norm(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)),
    ),
    ({"layer_norm": [4, 8, 8]}, IMAGE, nn.LayerNorm([4, 8, 8])),
    ("rms_norm", STEPS, nn.RMSNorm(8)),
    ({"local_response_norm": 3}, IMAGE, nn.LocalResponseNorm(3)),
    ({"dropout": 0.3}, VECTOR, nn.Dropout(0.3)),
    ({"alpha_dropout": 0.3}, VECTOR, nn.AlphaDropout(0.3)),
    ({"feature_alpha_dropout": 0.3}, IMAGE, nn.FeatureAlphaDropout(0.3)),
    ({"drop_path": 0.4}, STEPS, drop_path),
    ("flatten", IMAGE, nn.Flatten()),
    ({"reshape": [-1, 16]}, IMAGE, lambda x: x.view(-1, 16, 16)),
    ({"permute": [2, 3, 1]}, IMAGE, lambda x: x.permute(0, 2, 3, 1)),
    ("transpose", STEPS, lambda x: x.mT),
    ({"select": -1}, STEPS, lambda x: x[:, -1]),
    ({"slice": {"dim": 2, "start": 1, "step": 2}}, IMAGE, lambda x: x[:, :, 1::2]),
    ({"pad": {"pad": [1, 2, 0, 1], "mode": "reflect"}}, IMAGE, nn.ReflectionPad2d((1, 2, 0, 1))),
    (
        {"upsample": {"scale_factor": 2, "mode": "bilinear"}},
        IMAGE,
        nn.Upsample(scale_factor=2, mode="bilinear"),
    ),
    ({"pixel_shuffle": 2}, IMAGE, nn.PixelShuffle(2)),
    ({"pixel_unshuffle": 2}, IMAGE, nn.PixelUnshuffle(2)),
    ({"mul": 0.5}, VECTOR, lambda x: x / 2),
    ("add", ([2, 3], [3]), lambda a, b: a + b[:, None]),
    ("sub", (VECTOR, VECTOR), lambda a, b: a - b),
    ("mul", (IMAGE, [4, 1, 1]), lambda a, b: a * b),
    ("concat", (IMAGE, [2, 8, 8]), lambda a, b: torch.cat([a, b], 1)),
    ("concat", (STEPS, [5, 3]), lambda a, b: torch.cat([a, b], 2)),
    ({"embedding": 4}, IDS, nn.Embedding(11, 4)),
    ({"embedding_bag": 4}, IDS, nn.EmbeddingBag(11, 4)),
    ("positional_embedding", STEPS, Using(nn.Parameter(torch.empty(5, 8)), lambda table, x: x + table)),
    ({"positional_embedding": "sinusoidal"}, STEPS, lambda x: x + waves(5, 8)),
    (
        "class_token",
        STEPS,
        Using(
            nn.Parameter(torch.empty(1, 8)), lambda token, x: torch.cat([token.repeat(len(x), 1, 1), x], 1)
        ),
    ),
    ({"rnn": 3}, STEPS, Using(nn.RNN(8, 3, batch_first=True), lambda rnn, x: rnn(x)[0])),
    (
        {"gru": {"hidden_size": 3, "output": "last"}},
        STEPS,
        Using(nn.GRU(8, 3, batch_first=True), lambda gru, x: gru(x)[1][0]),
    ),
    (
        {"lstm": {"hidden_size": 3, "num_layers": 2, "bidirectional": True, "output": "last"}},
        STEPS,
        Using(
            nn.LSTM(8, 3, 2, batch_first=True, bidirectional=True),
            lambda lstm, x: torch.cat(list(lstm(x)[1][0][-2:]), 1),
        ),
    ),
    (
        {"multihead_attention": {"num_heads": 2, "causal": True}},
        STEPS,
        Using(
            nn.MultiheadAttention(8, 2, batch_first=True),
            lambda attend, x: attend(x, x, x, attn_mask=causal(5))[0],
        ),
    ),
    (
        {"multihead_attention": 2},
        (STEPS, [7, 3]),
        Using(
            nn.MultiheadAttention(8, 2, kdim=3, vdim=3, batch_first=True),
            lambda attend, x, m: attend(x, m, m)[0],
        ),
    ),
    (
        {"transformer_encoder_layer": {"nhead": 2, "dim_feedforward": 9, "dropout": 0}},
        STEPS,
        nn.TransformerEncoderLayer(8, 2, 9, 0, batch_first=True),
    ),
    (
        {
            "transformer_decoder_layer": {
                "nhead": 2,
                "dim_feedforward": 9,
                "dropout": 0,
                "norm_first": True,
                "activation": "gelu",
                "causal": True,
            }
        },
        (STEPS, [7, 8]),
        Using(
            nn.TransformerDecoderLayer(8, 2, 9, 0, "gelu", batch_first=True, norm_first=True),
            lambda layer, x, m: layer(x, m, causal(5)),
        ),
    ),
    ({"sequential": [{"linear": 3}, "relu"]}, VECTOR, nn.Sequential(nn.Linear(6, 3), nn.ReLU())),
    ({"residual": [{"linear": 6}]}, VECTOR, Using(nn.Linear(6, 6), lambda linear, x: x + linear(x))),
]


def kind_of(layer):
    return layer if isinstance(layer, str) else next(iter(layer))


def spec_of(layer, shapes):
    if not isinstance(shapes, tuple):
        return model(shapes, layer)
    item = ({layer: None} if isinstance(layer, str) else layer) | {"from": ["a", "b"]}
    return {"model": {"inputs": dict(zip("ab", shapes, strict=True)), "layers": [item]}}
