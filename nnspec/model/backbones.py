"""Image classifiers from torchvision and timm."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from nnspec.diagnostics import Refusal, closest, require_extra


class Backbone(nn.Module):
    """Takes pixels in 0..1, grey or colour."""

    mean: Tensor
    std: Tensor

    def __init__(self, model: str, head: bool, weights: bool) -> None:
        super().__init__()
        library, _, name = model.rpartition("/")
        self.model, mean, std = (_timm if library == "timm" else _torchvision)(name, head, weights)
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(-1, 1, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.model((x - self.mean) / self.std)


@contextmanager
def fetching(model: str) -> Iterator[None]:
    """Around the making of a `Backbone`, which is kept free of nnspec so that it can be exported as source."""
    library, _, name = model.rpartition("/")
    if library == "timm":
        require_extra("timm", "timm")
        import timm

        prefix, names = (
            "timm/",
            timm.list_pretrained(name.partition(".")[0]) if "." in name else timm.list_models(),
        )
    else:
        from torchvision import models

        prefix, names = "", models.list_models(models)
    if name not in names:
        match = closest(name, names)
        help = f"did you mean `{prefix}{match}`?" if match else "try `resnet18`, or `timm/resnet18.a1_in1k`"
        raise Refusal("unknown-name", f"finds no classifier called `{prefix}{name}`", at="model", help=help)
    try:
        yield
    except OSError as error:
        help = "check the network, or set `weights: false` to start from random ones"
        message = f"could not download the weights of `{model}`: {error}"
        raise Refusal("download-failed", message, at="model", help=help) from error


def _torchvision(name: str, head: bool, weights: bool) -> tuple[nn.Module, Any, Any]:
    from torchvision import models

    default = models.get_model_weights(name).DEFAULT
    # The same network with and without the download, so that a stored run always fits it.
    inception = (
        {"transform_input": True, "init_weights": False} if name in ("googlenet", "inception_v3") else {}
    )
    model = models.get_model(name, weights=default if weights else None, **inception)
    for auxiliary in ("aux1", "aux2", "AuxLogits") if inception else ():
        model.aux_logits = False
        setattr(model, auxiliary, None)
    if not head:
        last = [path for path, module in model.named_modules() if isinstance(module, nn.Linear | nn.Conv2d)][
            -1
        ]
        model.set_submodule(last, nn.Identity())
    return model, default.transforms().mean, default.transforms().std


def _timm(name: str, head: bool, weights: bool) -> tuple[nn.Module, Any, Any]:
    import timm

    model = timm.create_model(name, pretrained=weights, **({} if head else {"num_classes": 0}))
    return model, model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
