"""How fast data becomes ready to train, and how memory grows with it. It makes its own files."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import nnspec
from nnspec.runs.planning import plan

RANDOM = np.random.default_rng(0)
# A child inherits its parent's peak memory, so it reports its own from /proc.
MEASURED = """
import atexit, re
from nnspec.cli import main
atexit.register(lambda: open("peak", "w").write(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]))
main()
"""


def spec(source, **train):
    layers = ["flatten", {"linear": "$outputs"}]
    return {
        "data": {"source": source},
        "model": {"layers": layers},
        "train": {"epochs": 1, "batch_size": 512, **train},
    }


def side_by_side(rounds=3, **functions):
    seconds = {name: [] for name in functions}
    for _ in range(rounds):
        for name, function in functions.items():
            start = time.perf_counter()
            function()
            seconds[name].append(time.perf_counter() - start)
    return {name: round(statistics.median(values), 2) for name, values in seconds.items()}


def ready(source):
    return plan(nnspec.load(spec(source)), lambda event: None)[0].fingerprint()


def peak_megabytes(*arguments):
    subprocess.run([sys.executable, "-c", MEASURED, *arguments], check=True, capture_output=True)
    return int(Path("peak").read_text()) // 1000


def tables():
    count = 1_000_000
    frame = pd.DataFrame(RANDOM.normal(size=(count, 17)).round(5)).add_prefix("x")
    frame = frame.assign(
        **{name: RANDOM.choice(list("abcde"), count) for name in ("region", "kind", "label")}
    )
    frame.to_csv("large.csv", index=False)
    frame[: count // 10].to_csv("small.csv", index=False)
    source = {"table": {"path": "large.csv", "target": "label"}}
    print(
        "1,000,000 rows of 20 columns, seconds:",
        side_by_side(pandas=lambda: pd.read_csv("large.csv"), nnspec=lambda: ready(source)),
    )
    nnspec.run(spec(source), {"data.source.path": "small.csv"}, out="table")
    print(
        "predict, peak MB:",
        {
            name: peak_megabytes("predict", "table", f"{name}.csv", "-o", "out.csv")
            for name in ("small", "large")
        },
    )


def images():
    x, y = RANDOM.integers(256, size=(60_000, 32, 32, 3), dtype=np.uint8), np.arange(60_000) % 10
    for number, (pixels, label) in enumerate(zip(x, y, strict=True)):
        Path("photos", str(label)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(f"photos/{label}/{number}.jpg")
    np.savez("photos.npz", x=x.transpose(0, 3, 1, 2).copy(), y=y)
    folder = {"image_folder": "photos"}
    print("60,000 images, first run, seconds:", side_by_side(1, folder=lambda: ready(folder)))
    print(
        "60,000 images, later runs, seconds:",
        side_by_side(folder=lambda: ready(folder), arrays=lambda: ready({"arrays": "photos.npz"})),
    )


def mapped():
    peaks = {}
    for count in (25_000, 250_000):
        Path(f"rows{count}").mkdir()
        np.save(f"rows{count}/x.npy", RANDOM.random((count, 1000), np.float32))
        np.save(f"rows{count}/y.npy", np.arange(count) % 2)
        Path("spec.yaml").write_text(json.dumps(spec({"arrays": f"rows{count}"})))
        peaks[f"{count // 250} MB"] = peak_megabytes("run", "spec.yaml")
    print("run on mapped arrays, peak MB:", peaks)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ["XDG_CACHE_HOME"] = scratch
        for name in sys.argv[1:] or ["tables", "images", "mapped"]:
            globals()[name]()
