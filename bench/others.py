"""Shipped specs that the benchmark does not hold, against a hand loop over the same module and rows.

With a spec's file as its argument, this is that loop.
"""

import csv
import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from run import timed
from workloads import make_data

SPECS = Path(__file__).absolute().parents[1] / "specs"
EPOCHS = 3
ENLARGED = {
    "data.transform": [{"resize": 128}],
    "model.input": [3, 128, 128],
    "model.layers.fc.out_features": 10,
}
CASES = {  # the data, its rows, the batch size, and other changes
    "resnet18": ("cifar", 192, 32, ENLARGED),
    "mobilenet_v2": ("cifar", 192, 32, ENLARGED),
    "vit": ("cifar", 512, 128, {"data.augment": [], "train.warmup": 0}),
}


def hand_loop(path):
    import torch

    import nnspec
    from nnspec.data.batches import Feeder
    from nnspec.model.building import build
    from nnspec.runs.planning import plan

    spec = nnspec.load(path)
    data, graph = plan(spec, lambda event: None)
    model, part = build(graph), data.parts["train"]
    (x,), (y,) = Feeder(data.preprocessing, spec.data, torch.device("cpu")).batch(part, part.index)
    x, optimizer, seconds = x.contiguous(), torch.optim.AdamW(model.parameters()), []
    for _ in range(EPOCHS):
        started = time.perf_counter()
        for rows in torch.randperm(len(x)).split(spec.train.batch_size):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
        seconds.append(time.perf_counter() - started)
    Path("loop.json").write_text(json.dumps(seconds))


def write_case(folder, name, source, limit, batch_size, changes):
    import numpy as np

    x, y, _, _ = make_data(source)
    rows = np.random.default_rng(0).permutation(len(x))[:limit]
    np.savez(folder / "rows.npz", x=x[rows], y=y[rows])
    data = {"data.source": {"arrays": "rows.npz"}, "data.split": {"validation": 0, "test": 0}}
    train = {"epochs": EPOCHS, "batch_size": batch_size, "optimizer": "adamw", "device": "cpu"}
    spec = {"extends": str(SPECS / f"{name}.yaml"), "train": train, "set": data | changes}
    (folder / "spec.yaml").write_text(json.dumps(spec))


def main():
    print("| spec | nnspec | hand loop | ratio |\n| --- | --- | --- | --- |")
    for name, case in CASES.items():
        ours, theirs = [], []
        with tempfile.TemporaryDirectory() as scratch:
            write_case(folder := Path(scratch), name, *case)
            for turn in range(2):
                timed(["-m", "nnspec", "run", "spec.yaml", "--out", turn], folder)
                with (folder / str(turn) / "history.csv").open() as file:
                    ours += [float(row["train_seconds"]) for row in csv.DictReader(file)][1:]
                timed([Path(__file__).absolute(), "spec.yaml"], folder)
                theirs += json.loads((folder / "loop.json").read_text())[1:]
        ours, theirs = median(ours), median(theirs)
        print(f"| `{name}` | {ours:.2f} | {theirs:.2f} | {theirs / ours:.2f}x |", flush=True)


if __name__ == "__main__":
    hand_loop(*sys.argv[1:]) if sys.argv[1:] else main()
