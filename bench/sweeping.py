"""A 32-trial sweep of a small tabular MLP, unpruned, against the same trials as Optuna loops.

As a program, this file is such a loop: `hand_loop` or `lightning`, and the data's folder.
"""

import json
import sys
from pathlib import Path

from workloads import make_data

SPACE = {"width": [32, 64, 128, 256], "depth": [1, 2], "lr": [3e-4, 1e-3, 3e-3, 1e-2]}
EPOCHS, BATCH = 10, 64


def prepare(folder):
    """Writes the data and the spec. Returns each contestant's command."""
    import numpy as np

    x, y, _, _ = make_data("table")
    for name, rows in (("train", slice(8000)), ("validation", slice(8000, 10_000))):
        np.savez(folder / f"{name}.npz", x=x[rows], y=y[rows])
    source = {"arrays": {"path": "train.npz", "validation_path": "validation.npz"}}
    spec = {
        "vars": {"width": 64, "depth": 2},
        "data": {"source": source, "split": {"test": 0}, "normalize": "none"},
        "model": {"layers": [{"linear": "$width", "activation": "relu", "repeat": "$depth"}, {"linear": 10}]},
        "train": {"epochs": EPOCHS, "batch_size": BATCH, "optimizer": "adam", "device": "cpu"},
        "sweep": {
            "method": "grid",
            "prune": False,
            "space": {
                "vars.width": SPACE["width"],
                "vars.depth": SPACE["depth"],
                "train.optimizer.lr": SPACE["lr"],
            },
        },
    }
    (folder / "sweep.yaml").write_text(json.dumps(spec))
    ours, here = ["-m", "nnspec", "sweep", folder / "sweep.yaml"], Path(__file__).absolute()
    peers = {peer: [here, peer, folder] for peer in ("hand_loop", "lightning")}
    return {"nnspec": ours, "nnspec --jobs 2": [*ours, "--jobs", 2], **peers}


def by_hand(model, lr, train, validation):
    import torch
    from torch.nn.functional import cross_entropy

    optimizer, losses = torch.optim.Adam(model.parameters(), lr), []
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(train[0])).split(BATCH):
            optimizer.zero_grad()
            cross_entropy(model(train[0][rows]), train[1][rows]).backward()
            optimizer.step()
        with torch.no_grad():
            losses.append(cross_entropy(model(validation[0]), validation[1]).item())
    return min(losses)


def by_lightning(model, lr, train, validation):
    import lightning
    import torch
    from torch.nn.functional import cross_entropy
    from torch.utils.data import DataLoader, TensorDataset

    losses = []

    class Module(lightning.LightningModule):
        def training_step(self, batch):
            return cross_entropy(self.model(batch[0]), batch[1])

        def validation_step(self, batch):
            losses.append(self.training_step(batch).item())

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), lr)

    module = Module()
    module.model = model
    quiet = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    loaders = (
        DataLoader(TensorDataset(*train), BATCH, shuffle=True),
        DataLoader(TensorDataset(*validation), 2000),
    )
    lightning.Trainer(accelerator="cpu", max_epochs=EPOCHS, num_sanity_val_steps=0, **quiet).fit(
        module, *loaders
    )
    return min(losses)


def loop(peer, folder):
    import numpy as np
    import optuna
    import torch
    from torch import nn

    parts = [
        [torch.from_numpy(np.load(f"{folder}/{name}.npz")[key]) for key in "xy"]
        for name in ("train", "validation")
    ]

    def objective(trial):
        width, depth, lr = (trial.suggest_categorical(*each) for each in SPACE.items())
        hidden = [each for n in range(depth) for each in (nn.Linear(width if n else 16, width), nn.ReLU())]
        model = nn.Sequential(*hidden, nn.Linear(width, 10))
        return {"hand_loop": by_hand, "lightning": by_lightning}[peer](model, lr, *parts)

    optuna.create_study(sampler=optuna.samplers.GridSampler(SPACE)).optimize(objective)


if __name__ == "__main__":
    loop(*sys.argv[1:])
