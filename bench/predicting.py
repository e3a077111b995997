"""`nnspec predict` against a plain torch script with the same kind of model, as whole commands.

As a program, this file is that script: WORKLOAD INPUT OUTPUT.
"""

import sys
from pathlib import Path

from workloads import WORKLOADS, make_data, torch_model


def prepare(folder):
    """Writes the inputs and trains the runs. Returns the two commands of each case."""
    import numpy as np
    import pandas as pd
    import torch
    from PIL import Image

    import nnspec

    x, y, _, _ = make_data("table")
    frame = pd.DataFrame(x).add_prefix("x")
    frame.assign(y=y).to_csv(folder / "train.csv", index=False)
    pd.concat([frame, frame]).to_csv(folder / "rows.csv", index=False)
    pixels, labels, _, _ = make_data("cifar")
    for number, (image, label) in enumerate(zip(pixels[:10_000], labels, strict=False)):
        (folder / "images" / str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.moveaxis(image, 0, -1)).save(folder / "images" / str(label) / f"{number}.jpg")

    table = {"source": {"table": {"path": f"{folder}/train.csv", "target": "y"}}, "task": "classification"}
    images = {"source": {"image_folder": f"{folder}/images"}, "limit": 256}
    commands = {}
    for title, name, data, given in (
        ("100,000 rows", "table_mlp", table, "rows.csv"),
        ("10,000 images", "cifar_cnn", images, "images"),
    ):
        spec = {"data": data, "model": {"layers": WORKLOADS[name].layers}, "train": {"epochs": 1}}
        nnspec.run(spec, out=folder / name)
        torch.save(torch_model(name).state_dict(), folder / f"{name}.pt")
        commands[title] = {
            "nnspec": ["-m", "nnspec", "predict", name, given, "-o", "out.csv", "--device", "cpu"],
            "script": [str(Path(__file__).absolute()), name, given, "out.csv"],
        }
    return commands


def script(name, given, output):
    import pandas as pd
    import torch

    model = torch_model(name).eval()
    model.load_state_dict(torch.load(f"{name}.pt"))
    if name == "table_mlp":
        batches = torch.tensor(pd.read_csv(given).to_numpy("float32")).split(4096)
    else:
        from torchvision import datasets, transforms

        loader = torch.utils.data.DataLoader(datasets.ImageFolder(given, transforms.ToTensor()), 128)
        batches = (images for images, _ in loader)
    with torch.no_grad():
        chances = torch.cat([model(batch).softmax(1) for batch in batches]).numpy()
    pd.DataFrame(chances).add_prefix("p_").assign(prediction=chances.argmax(1)).to_csv(output)


if __name__ == "__main__":
    script(*sys.argv[1:])
