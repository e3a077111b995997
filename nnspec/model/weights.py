"""Weights in safetensors files."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from nnspec.catalog.patterns import matches
from nnspec.catalog.sections import Weights
from nnspec.catalog.sizes import show
from nnspec.diagnostics import Refusal, listing

FILE_NAME = "model.safetensors"


def storable(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """safetensors refuses tied and channels-last tensors, so each is copied whole."""
    return {
        name: each.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, each in tensors.items()
    }


def read_weights(path: Path, at: str | None = None) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        help = "give a run folder or a safetensors file; pickles are never read"
        raise Refusal(
            "unreadable-file", f"cannot read weights from `{path}`: {error}", at=at, help=help
        ) from None


def start_from(model: nn.Module, weights: str | Weights) -> None:
    """Load `model.weights`. Every difference must be covered by `skip`."""
    path, skip = (Path(weights), []) if isinstance(weights, str) else (Path(weights.path), weights.skip)
    stored = read_weights(path / FILE_NAME if path.is_dir() else path, "model.weights")
    own = model.state_dict()
    for index, pattern in enumerate(skip):
        if not any(matches(name, pattern) for name in own.keys() | stored.keys()):
            help = f"the layers are {listing(dict.fromkeys(name.partition('.')[0] for name in own))}"
            raise Refusal(
                "no-effect", f"`{pattern}` matches no weight", at=f"model.weights.skip.{index}", help=help
            )
    names = [name for name in {**own, **stored} if not any(matches(name, pattern) for pattern in skip)]
    require_fit(
        {name: own[name] for name in names if name in own},
        {name: stored[name] for name in names if name in stored},
        path,
    )
    model.load_state_dict(own | {name: stored[name] for name in names})


def require_fit(own: Mapping[str, Tensor], stored: Mapping[str, Tensor], path: Path) -> None:
    differences = {}
    for name in {**own, **stored}:
        if name not in stored or name not in own:
            differences[name] = f"`{name}` is only in the {'model' if name in own else 'file'}"
        elif own[name].shape != stored[name].shape:
            differences[name] = (
                f"`{name}` is {show(own[name].shape)} here and {show(stored[name].shape)} in the file"
            )
    if differences:
        layers = list(dict.fromkeys(name.rpartition(".")[0] for name in differences))
        raise Refusal(
            "weights-mismatch",
            f"the weights in `{path}` do not fit the model",
            at="model.weights",
            notes=list(differences.values())[:8],
            help=f"to start those layers afresh, write `weights: {{path: ..., skip: [{', '.join(layers[:8])}]}}`",
        )
