"""Every command on a small and on a large input, as whole processes; and the language server's answer to an edit."""

import gc
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

ROOT = Path(__file__).absolute().parents[1]
SPECS = ROOT / "specs"
COMMAND = [sys.executable, "-m", "nnspec"]
MODEL = {"layers": [{"linear": 64, "activation": "relu"}, {"linear": "$outputs"}]}
CASES = {  # the small input, and the large one
    "check": ("digits_cnn.yaml", "deep.yaml"),
    "summary": ("digits_cnn.yaml", "gpt.yaml"),
    "draw -o a.svg": ("digits_cnn.yaml", "deep.yaml"),
    "probe": ("digits_cnn.yaml", "resnet18.yaml"),
    "explain": ("relu", "shape-mismatch"),
    "new --target y --data": ("small.csv", "large.csv"),
    "run": ("small.yaml", "large.yaml"),
    "eval": ("runs/small-001", "runs/large-001 large.csv"),
    "predict -o a.csv": ("runs/small-001", "runs/large-001 large.csv"),
    "report": ("runs/small-001", "runs/large-001"),
    "compare": ("runs/small-001", "runs"),
    "find-lr": ("small.yaml", "large.yaml"),
    "cv --folds 3": ("small.yaml", "large.yaml"),
    "export --to python": ("runs/small-001 -o a.py", "gpt.yaml -o b.py"),
    "export -o a.onnx": ("runs/small-001", "resnet18.yaml"),
    "export -o a.pt2": ("runs/small-001", "resnet18.yaml"),
    "import --input 3,224,224": ("torchvision.models:squeezenet1_1", "torchvision.models:densenet201"),
}


def write_inputs(folder):
    for each in SPECS.glob("*.yaml"):
        (folder / each.name).write_text(each.read_text())
    (folder / "deep.yaml").write_text(
        json.dumps({"model": {"input": [8], "layers": [{"linear": 8, "activation": "relu", "repeat": 5000}]}})
    )
    for name, rows in (("small", 1000), ("large", 1_000_000)):
        x = np.random.default_rng(0).normal(size=(rows, 19)).round(4)
        pd.DataFrame(x).add_prefix("x").assign(y=x[:, :4].argmax(1)).to_csv(
            folder / f"{name}.csv", index=False
        )
        data = {"source": {"table": {"path": f"{name}.csv", "target": "y"}}}
        (folder / f"{name}.yaml").write_text(
            json.dumps({"data": data, "model": MODEL, "train": {"epochs": 1}})
        )


def seconds(arguments, folder):
    started = time.perf_counter()
    subprocess.run([*COMMAND, *arguments.split()], cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - started


def edit_times():
    sys.path.append(str(ROOT / "tests"))
    from client import editing
    from lsprotocol.types import Position, Range

    with editing(*COMMAND, "lsp") as editor:
        editor.open((SPECS / "resnet18.yaml").read_text())
        gc.freeze()  # this process's own collections are not the server's
        for step in range(100):
            started = time.perf_counter()
            editor.edit(Range(Position(4, 10), Position(4, 11)), "3x["[step % 3])
            yield time.perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(Path(scratch))
        print("| command | small | large |\n| --- | --- | --- |")
        for command, inputs in CASES.items():
            print(
                f"| `{command}` |",
                *(f"{seconds(f'{command} {each}', scratch):.1f} |" for each in inputs),
                flush=True,
            )
    times = list(edit_times())
    print(
        f"an edit to resnet18.yaml: median {median(times) * 1000:.0f} ms, at most {max(times) * 1000:.0f} ms"
    )
