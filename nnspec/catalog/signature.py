"""What the data gives a model and asks of it."""

from dataclasses import dataclass
from typing import Literal

from nnspec.catalog.sizes import Shape
from nnspec.catalog.tensor import Tensor

Task = Literal["classification", "multilabel", "regression", "reconstruction", "next_token"]
INPUT = "input"  # the name of a lone input
OUTPUT = "output"  # the name of a lone target


@dataclass(frozen=True)
class Target:
    task: Task | None  # None until the data has been read
    shape: Shape | None  # of the model's output
    width: int  # what `$outputs` stands for
    standardized: bool = False


@dataclass(frozen=True)
class Signature:
    inputs: dict[str, Tensor | None]  # None where even the rank needs the data
    targets: dict[str, Target]
    images: frozenset[str] = frozenset()  # the inputs that are pictures
    held_out: frozenset[str] | None = None  # which of `validation` and `test` have rows, once that is known
