"""Writes reference.md from the catalogue."""

import inspect
from pathlib import Path

from nnspec.catalog import sections, sources, sweeps
from nnspec.catalog.common import Common
from nnspec.catalog.initializers import Init, Initializer
from nnspec.catalog.layers import GROUPS, Layer
from nnspec.catalog.loggers import Logger
from nnspec.catalog.losses import Loss
from nnspec.catalog.metrics import Metric
from nnspec.catalog.optimizers import Optimizer
from nnspec.catalog.schedules import Schedule
from nnspec.catalog.transforms import Augmentation, Transform
from nnspec.diagnostics.codes import ERRORS, WARNINGS
from nnspec.reference.entries import keys_table

SECTIONS = {
    "The top level": sections.Document,
    "`model`": sections.Model,
    "An input's shape": sections.Input,
    "`init`": Init,
    "`weights`": sections.Weights,
    "A block": sections.Block,
    "Every layer and block": Common,
    "`data`": sections.Data,
    "`split`": sections.Split,
    "An input of a table": sources.TableInput,
    "`train`": sections.Train,
    "`regularize`": sections.Regularize,
    "`early_stopping`": sections.EarlyStopping,
    "`sweep`": sweeps.Sweep,
    "A range of a sweep": sweeps.Range,
}
FAMILIES = {
    "Initialisers": Initializer,
    "Sources": sources.DataSource,
    "Transforms": Transform,
    "Augmentations": Augmentation,
    "Losses": Loss,
    "Optimisers": Optimizer,
    "Schedules": Schedule,
    "Metrics": Metric,
    "Loggers": Logger,
}


def choices(classes, level):
    """Choices with the same arguments share one table."""
    groups = {}
    for cls in classes:
        groups.setdefault(keys_table(cls), []).append(cls)
    for table, members in groups.items():
        yield f"{'#' * level} {', '.join(f'`{cls.kind}`' for cls in members)}\n"
        summaries = [inspect.cleandoc(cls.__doc__) for cls in members]
        lines = [f"- `{cls.kind}`: {summary}\n" for cls, summary in zip(members, summaries, strict=True)]
        yield "".join(lines) if len(members) > 1 else f"{summaries[0]}\n"
        yield table


def parts():
    yield "# Reference\n"
    yield (
        "Every key and choice, generated from the catalogue by `make generated`. "
        "`(short)` marks the argument that `name: VALUE` sets.\n"
    )
    yield "## Sections\n"
    for title, cls in SECTIONS.items():
        yield from (f"### {title}\n", keys_table(cls))
    yield "## Layers\n"
    for module in GROUPS:
        title, _, remark = module.__doc__.partition(".")
        yield from (f"### {title}\n", f"{remark.strip()}\n" if remark else "")
        yield from choices([cls for cls in Layer.options.values() if cls.__module__ == module.__name__], 4)
    for title, family in FAMILIES.items():
        yield f"## {title}\n"
        yield from choices(family.options.values(), 3)
    for title, codes in (("Errors", ERRORS), ("Warnings", WARNINGS)):
        yield f"## {title}\n"
        yield "| code | meaning |\n| --- | --- |\n" + "".join(
            f"| `{code}` | {text} |\n" for code, text in codes.items()
        )


def text():
    return "\n".join(filter(None, parts()))


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(text(), encoding="utf-8")
