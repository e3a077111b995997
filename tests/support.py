import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from click.testing import CliRunner
from safetensors.torch import load_file

import nnspec
from nnspec.cli.root import nnspec as command

ROOT = Path(__file__).parents[1]
SPECS = ROOT / "specs"
SHARED = ROOT.parent / "shared" / "data"
OWN_FILES = {
    "char_gpt": "tiny_shakespeare.txt",
    "forecast": "daily_min_temperatures.csv",
    "text_lstm": "sms.tsv",
}
COMMAND = [sys.executable, "-m", "nnspec"]

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data in ../shared/data is absent")
needs_images = pytest.mark.skipif(
    not Path(os.environ.get("NNSPEC_DATA", "absent"), "MNIST").is_dir(),
    reason="NNSPEC_DATA does not hold the image sets",
)


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def model(shape, *layers, **more):
    return {"model": {"input": shape, "layers": list(layers), **more}}


def mlp(source="iris", data=None, layers=None, **train):
    layers = layers or ["flatten", {"linear": 8}, "tanh", {"linear": "$outputs"}]
    return {
        "data": {"source": source, **(data or {})},
        "model": {"layers": layers},
        "train": {"epochs": 2, "device": "cpu", **train},
    }


def problems(spec, overrides=None):
    return nnspec.check(write("spec.yaml", spec) if isinstance(spec, str) else spec, overrides)


def codes(spec, overrides=None):
    return [problem.code for problem in problems(spec, overrides)]


def refusal(function, *args, **kwargs):
    """The text of the error that the call raises."""
    with pytest.raises(nnspec.SpecError) as caught:
        function(*args, **kwargs)
    return str(caught.value)


def cli(*arguments):
    return CliRunner().invoke(command, [str(each) for each in arguments], catch_exceptions=False)


def process(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=240, **options
    )


def weights(run):
    return load_file(Path(getattr(run, "path", run)) / "model.safetensors")


def assert_same_weights(left, right, **tolerance):
    torch.testing.assert_close(weights(left), weights(right), **(tolerance or {"rtol": 0, "atol": 0}))


def timeless(history):
    return [{name: value for name, value in row.items() if name != "train_seconds"} for row in history]
