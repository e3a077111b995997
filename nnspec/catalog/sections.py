"""The sections of a spec."""

from typing import Annotated, Any, Literal

from pydantic import Field

from nnspec.catalog import limits
from nnspec.catalog.choice import (
    File,
    Fraction,
    NonNegative,
    Positive,
    Real,
    Seed,
    Settings,
    Size,
    optional,
    required,
)
from nnspec.catalog.common import Names
from nnspec.catalog.initializers import Init
from nnspec.catalog.layers.structure import Layers
from nnspec.catalog.loggers import Logger
from nnspec.catalog.losses import Loss
from nnspec.catalog.metrics import Metric
from nnspec.catalog.optimizers import Adamw, Optimizer
from nnspec.catalog.schedules import Schedule
from nnspec.catalog.signature import Task
from nnspec.catalog.sizes import Shape
from nnspec.catalog.sources import Column, DataSource
from nnspec.catalog.sweeps import Sweep
from nnspec.catalog.tensor import Layout
from nnspec.catalog.transforms import Augmentation, Cropping, Transform
from nnspec.diagnostics import Refusal

DEVICE = r"^(auto|cpu|mps|cuda(:(0|[1-9]\d?))?)$"
Axes = Annotated[list[Size], Field(min_length=1, max_length=limits.AXES)]


class Input(Settings):
    shape: list[Size] = required("The sizes, without the batch axis.", max_length=limits.AXES)
    tokens: Size | None = optional(None, "For integer ids: how many different ones there are.")
    padded: bool = optional(True, "For a sequence of ids: whether id 0 is padding.")
    layout: Layout | None = optional(
        None, "Where the channels are; by default, last of two axes, else first."
    )

    def check(self) -> None:
        if self.tokens is None and not self.shape:
            raise Refusal("invalid-value", "needs at least one axis", at="shape", help="write `[1]`")
        for name in self.changed("layout" if self.tokens else "padded"):
            message = f"has no use for `{name}` {'with' if self.tokens else 'without'} `tokens`"
            raise Refusal("no-effect", message, at=name, help="remove it")


class Weights(Settings):
    path: File = required("A run folder or a safetensors file.")
    skip: list[str] = optional([], "Layers or patterns of parameter names to leave as initialised.")


class Model(Settings):
    layers: Layers = required("The layers, in order.")
    input: Axes | Input | None = optional(
        None, "The input's shape, without the batch; by default, the data's."
    )
    inputs: Annotated[dict[str, Axes | Input], Field(min_length=1)] | None = optional(
        None, "The shapes of several inputs, by name."
    )
    outputs: Names | None = optional(None, "The layers whose values are returned; by default, the last.")
    init: Init | None = optional(None, "How linear, convolution, recurrent and attention layers start.")
    weights: File | Weights | None = optional(None, "A run folder or a safetensors file to start from.")

    def check(self) -> None:
        if self.input is not None and self.inputs is not None:
            raise Refusal("conflict", "has both `input` and `inputs`", at="input", help="keep one of them")


class Block(Settings):
    layers: Layers = required("The layers, in order.")
    params: list[str | dict[str, Any]] = optional(
        [], "A name alone is required; `{name: value}` gives a default."
    )
    inputs: Names | None = optional(None, "Names for the tensors that a call's `from` gives it.")


class Split(Settings):
    validation: Fraction = optional(0.1, "The share of the rows that picks the weights to keep.")
    test: Fraction = optional(0.1, "The share that is scored at the end, if the source has no test part.")
    by: Column | None = optional(
        None,
        "`stratified` (the default for classes), `random`, `time` (the latest rows are held out), "
        "or a column to hold out the largest values of.",
    )
    group: Column | None = optional(None, "A column whose rows stay together when they share a value.")
    seed: Seed = optional(0, "The seed of the split and of `limit`.")
    fold: Annotated[list[Size], Field(min_length=2, max_length=2)] | None = optional(
        None, "`[2, 5]` makes the second of five folds the test part, as `nnspec cv` does."
    )

    def check(self) -> None:
        if self.fold and (self.fold[0] > self.fold[1] or self.fold[1] < 2):
            raise Refusal(
                "invalid-value",
                "needs a fold's number and then the count, of 2 or more",
                at="fold",
                help="write `[1, 5]`",
            )
        if self.validation + self.test >= 1:
            raise Refusal("conflict", "leaves no rows for training", help="lower `validation` or `test`")
        if self.by == "group" and self.group is None:
            raise Refusal("missing-key", "needs `group`", at="by", help="name the column: `group: COLUMN`")
        if self.group is not None and self.by not in (None, "group", "random"):
            raise Refusal("conflict", "cannot follow both `by` and `group`", at="by", help="remove one")


class Statistics(Settings):
    mean: Real | Annotated[list[Real], Field(min_length=1)] = required("For all channels, or for each.")
    std: Positive | Annotated[list[Positive], Field(min_length=1)] = required(
        "For all channels, or for each."
    )


class Data(Settings):
    source: DataSource | None = optional(None, "Where the rows come from. Only Python's `data=` replaces it.")
    task: Task | dict[str, Task] | None = optional(None, "What to learn, or that for each output; inferred.")
    split: Split = optional(Split.model_construct(), "Which rows are held out.")
    normalize: Literal["auto", "none"] | Statistics = optional(
        "auto", "`auto` centres and scales by the training rows; or `none`; or `{mean, std}`."
    )
    limit: Size | None = optional(None, "Train on a seeded sample of this many rows.")
    transform: list[Transform] = optional([], "Steps on every image.")
    augment: list[Augmentation] = optional([], "Random steps on training rows only.")

    def files(self) -> list[str]:
        paths = (getattr(self.source, key, None) for key in ("path", "validation_path", "test_path"))
        return [path for path in paths if path]

    def task_of(self, output: str) -> Task | None:
        return self.task.get(output) if isinstance(self.task, dict) else self.task

    def image_shape(self, shape: Shape) -> Shape:
        """What the model sees of an image of this shape."""
        for index, step in enumerate(self.transform):
            try:
                shape = step.infer(shape)
            except Refusal as refusal:
                message, help = f"`{step.kind}` {refusal.problem.message}", refusal.problem.help
                raise Refusal("shape-mismatch", message, at=f"data.transform.{index}", help=help) from None
        for index, augmentation in enumerate(self.augment):
            if isinstance(augmentation, Cropping):
                shape = augmentation.infer(shape, f"data.augment.{index}")
        return shape


class Regularize(Settings):
    l1: NonNegative = optional(0.0, "The factor on the sum of the weights' absolute values.")
    l2: NonNegative = optional(0.0, "The factor on the sum of their squares.")


class EarlyStopping(Settings):
    patience: Size = optional(5, "Stop after this many epochs in a row without improvement.")
    min_delta: NonNegative = optional(0.0, "The least change that counts as improvement.")


class Train(Settings):
    epochs: Size = optional(10, "Passes over the training rows.")
    batch_size: Size = optional(64, "Rows in each batch, over all devices together.")
    shuffle: bool = optional(True, "Whether each epoch takes the rows in a new order.")
    loss: Loss | dict[str, Loss] | None = optional(None, "The loss, or one for each output; from the task.")
    loss_weights: dict[str, NonNegative] = optional({}, "The factor on each output's loss; by default, 1.")
    optimizer: Optimizer = optional(Adamw.model_construct(), "How gradients become steps.")
    groups: dict[str, dict[str, Any]] = optional(
        {}, "Optimiser arguments by layer name or parameter pattern; the last match wins."
    )
    schedule: Schedule | None = optional(None, "How the learning rate changes.")
    warmup: NonNegative = optional(0.0, "Epochs over which a factor on the rate rises to 1.")
    regularize: Regularize | None = optional(None, "A penalty on parameters that have two or more axes.")
    clip_grad_norm: Positive | None = optional(None, "Scale the gradient down to at most this norm.")
    accumulate: Size = optional(1, "Batches in each update.")
    ema: float | None = optional(
        None, "Score and keep a moving average of the weights, with this decay.", gt=0, lt=1
    )
    early_stopping: EarlyStopping | None = optional(None, "Stop when the figure in `monitor` stalls.")
    monitor: str = optional("val_loss", "The figure that picks the weights to keep, or `last`.")
    metrics: list[Metric] = optional([], "Figures to report beside the task's own.")
    track_test: bool = optional(False, "Whether to show test figures each epoch. They never pick anything.")
    seed: Seed = optional(0, "The seed of the weights, the order of the rows, augmentation and dropout.")
    device: str = optional("auto", "`auto` (cuda, then mps, then cpu), or one of those.", pattern=DEVICE)
    devices: int = optional(1, "Number of processes that share each batch.", ge=1, le=64)
    precision: Literal["fp32", "bf16", "fp16"] = optional("fp32", "Number format of the forward pass.")
    compile: bool | Literal["auto"] = optional(
        "auto", "Whether to compile the training step; `auto` does where the run is long enough to repay it."
    )
    log: list[Logger] = optional([], "Where live curves go, beside the terminal.")
    checkpoint_seconds: NonNegative = optional(60.0, "Time between checkpoints within a long epoch.")

    def check(self) -> None:
        if self.devices > self.batch_size:
            message = f"cannot share a batch of {self.batch_size} among {self.devices} processes"
            raise Refusal("conflict", message, at="devices", help="raise `batch_size`")

    def loss_of(self, output: str) -> Loss | None:
        return self.loss.get(output) if isinstance(self.loss, dict) else self.loss


class Document(Settings):
    nnspec: Literal[1] = optional(1, "The version of the format.")
    name: str | None = optional(None, "The name of its runs; by default, the file's stem.")
    description: str | None = optional(None, "What the spec is for.")
    extends: File | list[File] | None = optional(None, "The spec or specs that this one changes.")
    set: dict[str, Any] = optional({}, "Values by dotted path, applied after `extends`, like `--set`.")
    vars: dict[str, Any] = optional({}, "Values that expressions use as `$name`.")
    blocks: dict[str, Block] = optional({}, "Groups of layers with parameters, used like layers.")
    model: Model = required("The network.")
    data: Data | None = optional(None, "What it learns from.")
    train: Train = optional(Train.model_construct(), "How it learns.")
    sweep: Sweep | None = optional(None, "What `nnspec sweep` searches. Other commands only check it.")
