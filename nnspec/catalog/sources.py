"""Where data comes from, and what is known of it without reading it."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from nnspec.catalog.choice import (
    Choice,
    Count,
    File,
    NonNegative,
    Probability,
    Real,
    Seed,
    Settings,
    Size,
    optional,
    required,
)
from nnspec.catalog.signature import INPUT, OUTPUT, Signature, Target, Task
from nnspec.catalog.sizes import UNKNOWN, Shape
from nnspec.catalog.tensor import Tensor
from nnspec.diagnostics import Refusal

Column = str | Count
Columns = Annotated[list[Column], Field(min_length=1)]
ColumnType = Literal["number", "category", "boolean", "date", "day_first", "month_first", "text"]
ImageSize = Size | Annotated[list[Size], Field(min_length=2, max_length=2)]
UNREAD = Target(None, None, UNKNOWN)


class DataSource(Choice, family="source"):
    aliases: ClassVar[dict[str, str]] = {"csv": "table", "images": "image_folder", "npz": "arrays"}

    def signature(self) -> Signature:
        return Signature({INPUT: None}, {OUTPUT: UNREAD})

    def own_parts(self) -> set[str]:
        """Which of `validation` and `test` are known to come apart from the training rows."""
        return {part for part in ("validation", "test") if getattr(self, f"{part}_path", None)}


def _signature(shape: Shape, task: Task, width: int) -> Signature:
    images = frozenset([INPUT] if len(shape) == 3 else [])
    return Signature({INPUT: Tensor.of(shape)}, {OUTPUT: Target(task, (width,), width)}, images)


def pair(size: int | list[int]) -> tuple[int, int]:
    return (size[0], size[1]) if isinstance(size, list) else (size, size)


def _image(size: int | list[int] | None, channels: int | None) -> Tensor:
    return Tensor((UNKNOWN if channels is None else channels, *pair(UNKNOWN if size is None else size)))


class ScikitLearn(DataSource):
    """`sklearn.datasets.load_NAME` or `sklearn.datasets.NAME`, with the same arguments."""


class Digits(ScikitLearn, name="digits"):
    """1,797 handwritten digits of 8 by 8 pixels."""

    n_class: int = optional(10, "How many of the digits to keep.", ge=2, le=10)

    def signature(self) -> Signature:
        return _signature((1, 8, 8), "classification", self.n_class)


class Iris(ScikitLearn, name="iris"):
    """150 flowers of 3 species, with 4 measurements each."""

    def signature(self) -> Signature:
        return _signature((4,), "classification", 3)


class Wine(ScikitLearn, name="wine"):
    """178 wines of 3 cultivars, with 13 measurements each."""

    def signature(self) -> Signature:
        return _signature((13,), "classification", 3)


class BreastCancer(ScikitLearn, name="breast_cancer"):
    """569 tumours, malignant or benign, with 30 measurements each."""

    def signature(self) -> Signature:
        return _signature((30,), "classification", 2)


class Diabetes(ScikitLearn, name="diabetes"):
    """The progress of the disease in 442 patients, from 10 measurements."""

    scaled: bool = optional(True, "Whether scikit-learn centres and scales the features.")

    def signature(self) -> Signature:
        return _signature((10,), "regression", 1)


class Generated(ScikitLearn):
    short = "n_samples"

    n_samples: Size = optional(100, "Number of rows.")
    shuffle: bool = optional(True, "Whether to shuffle them.")
    random_state: Seed = optional(0, "The seed. Unlike scikit-learn's, it is fixed by default.")


class MakeRegression(Generated, name="make_regression"):
    """Random points around a linear function."""

    n_features: Size = optional(100, "Number of features.")
    n_informative: Count = optional(10, "How many of them matter.")
    n_targets: Size = optional(1, "Number of targets.")
    bias: Real = optional(0.0, "The function's intercept.")
    effective_rank: Size | None = optional(None, "Makes the features correlated, with about this rank.")
    tail_strength: Probability = optional(0.5, "With `effective_rank`: the weight of the other directions.")
    noise: NonNegative = optional(0.0, "Standard deviation of the noise on the targets.")

    def signature(self) -> Signature:
        return _signature((self.n_features,), "regression", self.n_targets)


class MakeClassification(Generated, name="make_classification"):
    """Random clusters of points, some for each class."""

    n_features: Size = optional(20, "Number of features.")
    n_informative: Size = optional(2, "How many of them matter.")
    n_redundant: Count = optional(2, "How many are combinations of those.")
    n_repeated: Count = optional(0, "How many are copies.")
    n_classes: Size = optional(2, "Number of classes.", ge=2)
    n_clusters_per_class: Size = optional(2, "Number of clusters in each class.")
    weights: list[Probability] | None = optional(None, "Each class's share of the rows.")
    flip_y: Probability = optional(0.01, "The share of rows that get a random class.")
    class_sep: NonNegative = optional(1.0, "How far apart the clusters are.")
    hypercube: bool = optional(True, "Whether the clusters sit on the corners of a cube.")
    shift: Real | None = optional(0.0, "Added to the features; null for a random amount.")
    scale: Real | None = optional(1.0, "A factor on the features; null for a random one.")

    def check(self) -> None:
        if self.n_informative + self.n_redundant + self.n_repeated > self.n_features:
            message = "has more informative, redundant and repeated features than `n_features`"
            raise Refusal("conflict", message, at="n_features", help="raise `n_features`")
        clusters = self.n_classes * self.n_clusters_per_class
        if (needed := (clusters - 1).bit_length()) > self.n_informative:
            message = f"cannot place {clusters} clusters in {self.n_informative} informative features"
            raise Refusal(
                "conflict", message, at="n_classes", help=f"set `n_informative` to {needed} or more"
            )

    def signature(self) -> Signature:
        return _signature((self.n_features,), "classification", self.n_classes)


class MakeMoons(Generated, name="make_moons"):
    """Two interleaved half circles in the plane."""

    noise: NonNegative | None = optional(None, "Standard deviation of the noise on the points.")

    def signature(self) -> Signature:
        return _signature((2,), "classification", 2)


class Torchvision(DataSource):
    """Read from torchvision's files under `$NNSPEC_DATA`."""

    shape: ClassVar[Shape] = (1, 28, 28)
    classes: ClassVar[int] = 10

    def signature(self) -> Signature:
        return _signature(self.shape, "classification", self.classes)

    def own_parts(self) -> set[str]:
        return {"test"}


class Mnist(Torchvision, name="mnist"):
    """70,000 handwritten digits of 28 by 28 pixels."""


class FashionMnist(Torchvision, name="fashion_mnist"):
    """70,000 grey pictures of clothes in 10 classes, 28 by 28 pixels."""


class Cifar10(Torchvision, name="cifar10"):
    """60,000 colour photos in 10 classes, 32 by 32 pixels."""

    shape = (3, 32, 32)


class Cifar100(Torchvision, name="cifar100"):
    """60,000 colour photos in 100 classes, 32 by 32 pixels."""

    shape = (3, 32, 32)
    classes = 100


class Files(DataSource):
    short = "path"

    path: File | None = optional(
        None, "The training data, relative to the spec. Python's `data=` replaces it."
    )
    validation_path: File | None = optional(None, "Validation data in the same form, in place of a split.")
    test_path: File | None = optional(None, "Test data in the same form, in place of a split.")


class ImageFolder(Files, name="image_folder"):
    """Images in one folder for each class, or in `train`, `validation` and `test` folders of those."""

    size: ImageSize | None = optional(
        None, "What each image is resized to: a side, or `[height, width]`. By default, from the images."
    )
    channels: Literal[1, 3] | None = optional(None, "1 for grey, 3 for colour. By default, from the images.")

    def signature(self) -> Signature:
        target = Target("classification", (UNKNOWN,), UNKNOWN)
        return Signature({INPUT: _image(self.size, self.channels)}, {OUTPUT: target}, frozenset([INPUT]))


class Arrays(Files, name="arrays"):
    """An `.npz` file with `x` and `y`, or a folder with `x.npy` and `y.npy`, which are memory-mapped."""


class TableInput(Settings):
    """One input of the model. Give one of `columns`, `category`, `text` and `image`."""

    columns: Columns | None = optional(None, "Columns that become one vector of numbers.")
    category: Column | None = optional(None, "A column whose values become ids, for an `embedding`.")
    text: Column | None = optional(None, "A column whose text becomes a padded sequence of ids.")
    image: Column | None = optional(None, "A column of image paths, relative to the table.")
    length: Size = optional(64, "For `text`: the number of tokens to cut or pad to.")
    tokens: Literal["word", "char"] = optional("word", "For `text`: what a token is.")
    vocabulary: Size = optional(20_000, "For `text` and `category`: how many of the commonest to keep.")
    size: ImageSize | None = optional(None, "For `image`: what each is resized to.")
    channels: Literal[1, 3] | None = optional(None, "For `image`: 1 for grey, 3 for colour.")

    def check(self) -> None:
        own = {
            "columns": (),
            "category": ("vocabulary",),
            "text": ("length", "tokens", "vocabulary"),
            "image": ("size", "channels"),
        }
        given = self.changed(*own)
        if len(given) != 1:
            message = "needs exactly one of `columns`, `category`, `text` and `image`"
            raise Refusal("conflict", message, help="give each its own input")
        for name in self.changed("length", "tokens", "vocabulary", "size", "channels"):
            if name not in own[given[0]]:
                raise Refusal(
                    "no-effect", f"has no use for `{name}` with `{given[0]}`", at=name, help="remove it"
                )

    def tensor(self, name: str) -> Tensor:
        if self.image is not None:
            return _image(self.size, self.channels)
        if self.text is not None:
            return Tensor.ids([self.length], UNKNOWN, name, padded=True)
        return Tensor((UNKNOWN,)) if self.columns else Tensor.ids([], UNKNOWN, name, padded=False)


class Tabular(Files):
    drop: Column | list[Column] = optional([], "Columns to leave out.")
    header: bool | None = optional(None, "Whether the first row names the columns; by default, detected.")
    types: dict[str, ColumnType] = optional({}, "How to read some columns; by default, from their values.")
    sheet: str | None = optional(None, "For a workbook with several sheets: the one to read.")


class Table(Tabular, name="table"):
    """A CSV, TSV, Parquet, JSON Lines or xlsx file with a row for each example."""

    target: Column | Columns | Annotated[dict[str, Column | Columns], Field(min_length=1)] | None = optional(
        None, "The column to predict (a name, or a position from 0), a list of them, or one for each output."
    )
    inputs: Annotated[dict[str, TableInput], Field(min_length=1)] | None = optional(
        None, "The model's inputs by name; by default, one vector of all other columns."
    )

    def check(self) -> None:
        if self.inputs and self.changed("drop"):
            message = "reads only the columns that `inputs` names, so `drop` does nothing"
            raise Refusal("no-effect", message, at="drop", help="remove it")

    def signature(self) -> Signature:
        targets = dict.fromkeys(self.target if isinstance(self.target, dict) else [OUTPUT], UNREAD)
        if self.inputs is None:
            return Signature({INPUT: Tensor((UNKNOWN,))}, targets)
        images = frozenset(name for name, each in self.inputs.items() if each.image is not None)
        return Signature({name: each.tensor(name) for name, each in self.inputs.items()}, targets, images)


class Series(Tabular, name="series"):
    """A table in time order, cut into windows. The model forecasts what follows each window."""

    target: Column | Columns = required("The column or columns to forecast.")
    time: Column | None = optional(None, "The column to sort by; by default, the one date column if any.")
    window: Size = optional(32, "Number of rows that the model sees.")
    horizon: Size = optional(1, "Number of rows to forecast.")

    def signature(self) -> Signature:
        width = self.horizon * (len(self.target) if isinstance(self.target, list) else 1)
        window = Tensor((self.window, UNKNOWN), axis=1)
        return Signature({INPUT: window}, {OUTPUT: Target("regression", (width,), width)})


class Text(Files, name="text"):
    """A plain text. The model learns to predict each next token."""

    tokens: Literal["char", "word"] = optional("char", "What a token is.")
    context: Size = optional(128, "Number of tokens that the model sees.")
    vocabulary: Size = optional(20_000, "How many of the commonest tokens to keep.")

    def signature(self) -> Signature:
        ids = Tensor.ids([self.context], UNKNOWN, INPUT, padded=False)
        return Signature({INPUT: ids}, {OUTPUT: Target("next_token", (self.context, UNKNOWN), UNKNOWN)})
