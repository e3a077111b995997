"""Tries `nnspec.from_module` on every torchvision classifier. It needs about 10 GB of memory."""

import tempfile
import warnings
from pathlib import Path

import torch
from torchvision import models

import nnspec


def attempt(name):
    module = models.get_model(name, **{"init_weights": True} if name in ("googlenet", "inception_v3") else {})
    for (
        key,
        each,
    ) in module.state_dict().items():  # so that no branch is zero, and the comparison sees all of them
        if each.is_floating_point() and (each.dim() == 1 or not each.any()):
            each.add_(0.2 * torch.rand_like(each) - 0.1 * ("var" not in key))
    side = 299 if name == "inception_v3" else 224
    with tempfile.TemporaryDirectory() as folder:
        try:
            nnspec.from_module(module, [3, side, side], out=Path(folder, "spec.yaml"))
        except nnspec.SpecError as error:
            return False, error.problems[0].message
        return True, f"{len(Path(folder, 'spec.yaml').read_text().splitlines())} lines"


if __name__ == "__main__":
    torch.manual_seed(0)
    warnings.simplefilter("ignore")  # GoogLeNet and Inception have more outputs in training
    passed, names = 0, models.list_models(models)
    for name in names:
        has_passed, remark = attempt(name)
        passed += has_passed
        print(name, remark, flush=True)
    print(f"{passed} of {len(names)} import")
