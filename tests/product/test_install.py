"""The package works away from its checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installed(origin):
    def call(*command):
        environment = os.environ | {"PYTHONPATH": str(Path("site").absolute())}
        return subprocess.run(command, check=True, capture_output=True, text=True, env=environment).stdout

    pip = [sys.executable, "-m", "pip", "--quiet"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    if origin == "wheel":
        call(*pip, "wheel", *offline, str(ROOT))
        package = str(next(Path().glob("nnspec-*.whl")))
    elif shutil.which("git") and (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is no git checkout")
    call(*pip, "install", *offline, "--target", "site", package)
    call(sys.executable, "site/bin/nnspec", "new", "tabular", "-o", "spec.yaml")
    assert Path("site").absolute().as_uri() in Path("spec.yaml").read_text().splitlines()[0]
    assert (
        json.loads(call(sys.executable, "site/bin/nnspec", "run", "spec.yaml", "--json"))["test"]["accuracy"]
        > 0.9
    )
