"""One contestant on one workload, in a process of its own: NAME WORKLOAD FOLDER EPOCHS.

It writes its epoch times, its test accuracy and its peak memory to result.json.
"""

import csv
import json
import os
import re
import sys
import time
from functools import partial
from itertools import pairwise
from pathlib import Path

from workloads import DEVICE, WORKLOADS, keras_model, spec, torch_model


def arrays(workload, folder, part=""):
    import numpy as np

    with np.load(f"{folder}/{workload.data}{part}.npz") as file:
        return file["x"], file["y"]


def floats(x, workload):
    if x.dtype == "uint8":
        x = x.astype("float32")
        x /= 255
    if workload.normalize:
        x -= workload.normalize[0]
        x /= workload.normalize[1]
    return x


def differences(times):
    return [end - start for start, end in pairwise(times)]


def by_nnspec(name, workload, folder, epochs, compile):
    from nnspec.cli import main

    Path("spec.yaml").write_text(json.dumps(spec(workload, folder, epochs, compile)))
    sys.argv[1:] = ["run", "spec.yaml", "--out", "run"]
    try:
        main()
    except SystemExit as exit:
        assert not exit.code
    with Path("run/history.csv").open() as file:
        seconds = [float(row["train_seconds"]) for row in csv.DictReader(file)]
    return seconds, json.loads(Path("run/run.json").read_text())["results"]["test"]["accuracy"]


def torch_parts(name, workload):
    import torch

    torch.manual_seed(0)
    model = torch_model(name).to(DEVICE)
    return model, {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[workload.optimizer](
        model.parameters(), workload.lr
    )


def torch_accuracy(model, workload, folder):
    import torch

    x, y = arrays(workload, folder, "_test")
    with torch.no_grad():
        guesses = torch.cat(
            [
                model.to(DEVICE).eval()(rows.to(DEVICE)).argmax(1).cpu()
                for rows in torch.from_numpy(floats(x, workload)).split(workload.batch_size)
            ]
        )
    return float((guesses.numpy() == y).mean())


def loader(workload, folder):
    """As the tutorials have it: torchvision's data sets make a picture of each row, and `ToTensor` converts it."""
    import torch

    x, y = arrays(workload, folder)
    if x.dtype != "uint8":
        return torch.utils.data.DataLoader(
            torch.utils.data.TensorDataset(*map(torch.from_numpy, (x, y))), workload.batch_size, shuffle=True
        )

    from PIL import Image
    from torchvision.transforms import Compose, Normalize, ToTensor

    pictures = x.transpose(0, 2, 3, 1).squeeze().copy()
    convert = Compose([ToTensor(), *([Normalize(*workload.normalize)] if workload.normalize else [])])

    class Pictures(torch.utils.data.Dataset):
        def __len__(self):
            return len(y)

        def __getitem__(self, row):
            return convert(Image.fromarray(pictures[row])), int(y[row])

    return torch.utils.data.DataLoader(Pictures(), workload.batch_size, shuffle=True)


def by_loop(name, workload, folder, epochs, in_memory):
    import torch

    model, optimizer = torch_parts(name, workload)
    if in_memory:
        x, y = arrays(workload, folder)
        x, y = torch.from_numpy(floats(x, workload)).to(DEVICE), torch.from_numpy(y).to(DEVICE)
    else:
        batches = loader(workload, folder)
    times = [time.perf_counter()]
    for _ in range(epochs):
        if in_memory:
            batches = (
                (x[rows], y[rows])
                for rows in torch.randperm(len(x), device=DEVICE).split(workload.batch_size)
            )
        for inputs, targets in batches:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(inputs.to(DEVICE)), targets.to(DEVICE)).backward()
            optimizer.step()
        torch.get_device_module(DEVICE).synchronize()
        times.append(time.perf_counter())
    return differences(times), torch_accuracy(model, workload, folder)


def by_lightning(name, workload, folder, epochs):
    import lightning
    import torch

    model, optimizer = torch_parts(name, workload)
    times = []

    class Module(lightning.LightningModule):
        def training_step(self, batch):
            return torch.nn.functional.cross_entropy(self.model(batch[0]), batch[1])

        def configure_optimizers(self):
            return optimizer

        def on_train_start(self):
            times.append(time.perf_counter())

        on_train_epoch_end = on_train_start

    module = Module()
    module.model = model
    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    lightning.Trainer(accelerator=DEVICE, devices=1, max_epochs=epochs, **quiet).fit(
        module, loader(workload, folder)
    )
    return differences(times), torch_accuracy(model, workload, folder)


def by_keras(name, workload, folder, epochs, steps):
    os.environ |= {"KERAS_BACKEND": "jax", "JAX_PLATFORMS": DEVICE}
    import keras

    def read(part):
        x, y = arrays(workload, folder, part)
        return floats(x.transpose(0, 2, 3, 1).copy() if x.ndim == 4 else x, workload), y

    x, y = read("")
    model, times = keras_model(name, x.shape[1:]), [time.perf_counter()]
    optimizer = {"sgd": keras.optimizers.SGD, "adam": keras.optimizers.Adam}[workload.optimizer](workload.lr)
    model.compile(
        optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True), steps_per_execution=steps
    )
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: times.append(time.perf_counter()))
    model.fit(x, y, workload.batch_size, epochs, verbose=0, callbacks=[clock])
    x, y = read("_test")
    return differences(times), float((model.predict(x, workload.batch_size, verbose=0).argmax(1) == y).mean())


def by_ludwig(name, workload, folder, epochs):
    """For the table alone. It needs an environment of its own, because it pins old libraries."""
    import pandas as pd
    from ludwig.api import LudwigModel
    from ludwig.callbacks import Callback

    def frame(part):
        x, y = arrays(workload, folder, part)
        return pd.DataFrame(x).add_prefix("x").assign(y=y.astype(str))

    starts, seconds = [], []

    class Clock(Callback):
        def on_epoch_start(self, *arguments, **more):
            starts.append(time.perf_counter())

        def on_epoch_end(self, *arguments, **more):
            seconds.append(time.perf_counter() - starts[-1])

    config = {
        "input_features": [{"name": f"x{column}", "type": "number"} for column in range(16)],
        "output_features": [{"name": "y", "type": "category"}],
        "combiner": {"type": "concat", "num_fc_layers": 2, "output_size": 64},
        "trainer": {
            "epochs": epochs,
            "batch_size": workload.batch_size,
            "learning_rate": workload.lr,
            "optimizer": {"type": workload.optimizer},
            "early_stop": -1,
        },
    }
    model = LudwigModel(config, callbacks=[Clock()])
    model.train(training_set=frame(""), skip_save_log=True, skip_save_progress=True)
    test = frame("_test")
    return seconds, float((model.predict(test)[0]["y_predictions"].astype(str) == test["y"]).mean())


CONTESTANTS = {
    "nnspec": partial(by_nnspec, compile="auto"),
    "nnspec_compiled": partial(by_nnspec, compile=True),
    "hand_loop": partial(by_loop, in_memory=True),
    "tutorial_loop": partial(by_loop, in_memory=False),
    "lightning": by_lightning,
    "keras_jax": partial(by_keras, steps=1),
    "keras_jax_tuned": partial(by_keras, steps=32),
    "ludwig": by_ludwig,
}

if __name__ == "__main__":
    contestant, name, folder, epochs = sys.argv[1:]
    seconds, accuracy = CONTESTANTS[contestant](name, WORKLOADS[name], folder, int(epochs))
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1000
    Path("result.json").write_text(json.dumps({"epochs": seconds, "accuracy": accuracy, "megabytes": peak}))
