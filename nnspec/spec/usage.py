"""A typical way to write each choice, for examples and for editors' snippets."""

from typing import Any

from nnspec.catalog.choice import Choice
from nnspec.spec.slots import keys_of
from nnspec.spec.writer import flow

_TYPICAL: dict[str, Any] = {
    "degrees": 10,
    "embedding_dim": 64,
    "hidden_size": 64,
    "kernel_size": 2,
    "layer": "first",
    "layers": [{"linear": 16}, "relu"],
    "milestones": [10, 20],
    "model": "resnet18",
    "nhead": 4,
    "num_groups": 4,
    "num_heads": 4,
    "output_size": 4,
    "step_size": 10,
    "target": "price",
    "val": 0.1,
    "values": [[1, 0], [0, 1]],
}
_WHOLE: dict[str, dict[str, Any]] = {
    "arrays": {"path": "rows.npz"},
    "center_crop": {"size": 24},
    "color_jitter": {"brightness": 0.2, "contrast": 0.2},
    "dropout": {"p": 0.2},
    "exponential": {"gamma": 0.95},
    "image_folder": {"path": "photos"},
    "linear": {"out_features": 10},
    "pad": {"pad": [1, 1, 1, 1]},
    "permute": {"dims": [2, 3, 1]},
    "random_crop": {"padding": 4},
    "reshape": {"shape": [4, -1]},
    "resize": {"size": 64},
    "select": {"index": 0},
    "series": {"path": "days.csv", "target": "price"},
    "slice": {"start": 2, "end": 6},
    "table": {"path": "houses.csv", "target": "price"},
    "text": {"path": "book.txt"},
    "threshold": {"threshold": 1, "value": 0},
    "upsample": {"scale_factor": 2},
}


def typical_arguments(cls: type[Choice]) -> dict[str, Any]:
    """Those that it cannot do without, and those that it is seldom written without."""
    keys = keys_of(cls)
    if "out_channels" in keys and "kernel_size" in keys:
        return {"out_channels": 16, "kernel_size": 3}
    if "lr" in keys:
        return {"lr": keys["lr"].field.default}
    needed = {key: _TYPICAL.get(key, 2) for key, each in keys.items() if each.field.is_required()}
    return needed | {key: value for key, value in _WHOLE.get(cls.kind, {}).items() if key in keys}


def typical(cls: type[Choice]) -> Any:
    """In its shortest form."""
    given = typical_arguments(cls)
    return (
        {cls.kind: given[cls.short] if [*given] == [cls.short] and cls.short else given}
        if given
        else cls.kind
    )


def snippet(name: str, given: dict[str, Any], short: str | None) -> str:
    """In the syntax of the Language Server Protocol, with a stop at each value."""
    texts = (flow(value).replace("}", "\\}") for value in given.values())
    stops = [f"${{{number}:{text}}}" for number, text in enumerate(texts, 1)]
    if [*given] == [short]:
        return f"{name}: {stops[0]}"
    return f"{name}: {{{', '.join(map(': '.join, zip(given, stops, strict=True)))}}}" if given else name
