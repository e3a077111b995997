"""The choices that can be looked up, and the table of a choice's arguments."""

from typing import Any, NamedTuple

from nnspec.catalog.choice import Choice, Settings
from nnspec.catalog.initializers import Initializer
from nnspec.catalog.layers import Layer
from nnspec.catalog.loggers import Logger
from nnspec.catalog.losses import Loss
from nnspec.catalog.metrics import Metric
from nnspec.catalog.optimizers import Optimizer
from nnspec.catalog.schedules import Schedule
from nnspec.catalog.sources import DataSource
from nnspec.catalog.transforms import Augmentation, Transform
from nnspec.spec.expected import takes
from nnspec.spec.long_form import plain
from nnspec.spec.slots import keys_of
from nnspec.spec.writer import flow

# Each with the place in a spec where it is chosen; `[]` marks a list.
FAMILIES: dict[type[Choice], str] = {
    Layer: "model.layers[]",
    Initializer: "model.init.weight",
    DataSource: "data.source",
    Transform: "data.transform[]",
    Augmentation: "data.augment[]",
    Loss: "train.loss",
    Optimizer: "train.optimizer",
    Schedule: "train.schedule",
    Metric: "train.metrics[]",
    Logger: "train.log[]",
}


class Argument(NamedTuple):
    name: str
    is_short: bool
    default: str  # `required`, YAML in backticks, or empty
    takes: str
    meaning: str


def arguments(cls: type[Settings]) -> list[Argument]:
    return [
        Argument(
            key, key == getattr(cls, "short", None), _default(field), takes(cls, key), field.description or ""
        )
        for key, (_, _, field) in keys_of(cls).items()
    ]


def _default(field: Any) -> str:
    if field.is_required():
        return "required"
    value = plain(field.default)
    is_plain = isinstance(value, bool | int | float | str | list) and value != []
    return f"`{flow(value)}`" if is_plain and not field.json_schema_extra else ""


def keys_table(cls: type[Settings]) -> str:
    """As Markdown."""
    rows = [
        f"| `{each.name}`{' (short)' * each.is_short} | {each.default} | {each.meaning} |\n"
        for each in arguments(cls)
    ]
    return "| key | default | meaning |\n| --- | --- | --- |\n" + "".join(rows) if rows else ""
