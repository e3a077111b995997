"""Seeded random models that use the whole language: blocks, copies, groups, branches and shared weights."""

import random

import nnspec

ACTIVATIONS = ["relu", "tanh", "gelu", {"leaky_relu": 0.2}, "prelu", "silu"]


def random_spec(seed, padded=False):
    """Every layer keeps the shape, so any wiring fits."""
    rng = random.Random(seed)
    is_image = not padded and rng.random() < 0.5

    def plain():
        size = rng.choice([1, 3])
        conv = {"out_channels": 4, "kernel_size": size, "padding": size // 2, "groups": rng.choice([1, 2, 4])}
        pool = {"kernel_size": 3, "stride": 1, "padding": 1}
        images = [
            {"conv2d": conv},
            {"batch_norm": None},
            {"group_norm": 2},
            {"max_pool2d": pool},
            {"transpose": {"dim0": 2, "dim1": 3}},
        ]
        steps = [
            {"linear": 4},
            {"gru": {"hidden_size": 2, "bidirectional": True}},
            {"multihead_attention": {"num_heads": 2, "causal": rng.random() < 0.5}},
            {"positional_embedding": None},
        ]
        either = [{"layer_norm": None}, {"mul": rng.choice([0.5, -1.5])}, {"dropout": 0.1}, {"softmax": None}]
        return dict(rng.choice([*(images if is_image else steps) * 2, *either]))

    def layers(depth, blocks, outer=()):
        found, names = [], list(outer)
        for number in range(rng.randint(1, 4)):
            form = rng.choice(
                ["plain"] * 3
                + ["merge", "reuse"] * bool(names)
                + ["block"] * 2 * bool(blocks)
                + ["group"] * (depth < 2)
            )
            if form == "merge":
                item = {rng.choice(["add", "mul", "sub"]): None, "from": [rng.choice(names), names[-1]]}
            elif form == "group":
                item = {rng.choice(["residual", "sequential"]): layers(depth + 1, blocks, names)}
            else:
                item = (
                    {"reuse": rng.choice(names)}
                    if form == "reuse"
                    else {rng.choice(blocks): rng.choice([2, 3])}
                    if form == "block"
                    else plain()
                )
            item |= rng.choice([{}, {}, {"activation": rng.choice(ACTIVATIONS)}]) | rng.choice(
                [{}, {}, {}, {"repeat": rng.randint(1, 3)}]
            )
            if form == "plain" and rng.random() < 0.2:
                item |= rng.choice(
                    [{"freeze": True}, {"when": False}, {"from": rng.choice(names)} if names else {}]
                )
            found.append(item | {"name": f"{'abc'[depth]}{number}"})
            names.append(found[-1]["name"])
        return found

    while True:
        blocks = {}
        for name in ("unit", "stage"):
            blocks[name] = {"params": ["scale"], "layers": [*layers(1, list(blocks)), {"mul": "1 / $scale"}]}
        start = [] if is_image else [{"embedding": 4}]
        shape = [4, 5, 5] if is_image else {"shape": [6], "tokens": 9, "padded": padded}
        model = {
            "input": shape,
            "layers": [*start, *layers(0, list(blocks)), "global_avg_pool", {"linear": 3}],
        }
        spec = {"blocks": blocks, "model": model}
        if all(each.severity == "warning" for each in nnspec.check(spec)):
            return spec
