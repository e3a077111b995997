"""What a run keeps of its answers, so that its report can be drawn again from the folder alone."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Picture = Annotated[str, Field(pattern=r"^data:image/png;base64,[A-Za-z0-9+/=]*$")]


class _Kept(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True, ser_json_inf_nan="constants")


class Example(_Kept):
    """One row, as far as it can be shown."""

    id: str
    picture: Picture | None = None
    text: str | None = None
    truth: str
    guess: str
    chance: float | None = None  # that the model gave to its guess


class Classified(_Kept):
    kind: Literal["classes"] = "classes"
    classes: list[str]
    confusion: list[tuple[int, int, int]]  # the true class, the predicted one, and how often
    samples: list[Example] = []
    mistakes: list[Example] = []


class Labelled(_Kept):
    kind: Literal["labels"] = "labels"
    labels: list[str]
    counts: list[tuple[int, int, int]]  # for each: the rows that have it, that got it, and both


class Measured(_Kept):
    """One of the values that a model predicts, for some of the rows."""

    name: str
    truth: list[float]
    guess: list[float]


class Estimated(_Kept):
    kind: Literal["amounts"] = "amounts"
    values: list[Measured]
    feature: tuple[str, list[float]] | None = None  # the input, if it is one number
    is_series: bool = False  # then the rows are the latest, in order
    mistakes: list[Example] = []


class Rebuilt(_Kept):
    kind: Literal["pictures"] = "pictures"
    pairs: list[tuple[Picture, Picture]]  # the input, and what the model made of it


class Written(_Kept):
    kind: Literal["text"] = "text"
    prompt: str
    continuation: str


Answers = Annotated[Classified | Labelled | Estimated | Rebuilt | Written, Field(discriminator="kind")]


class Evidence(_Kept):
    part: str  # whose rows these are
    outputs: dict[str, Answers]
    stall: str | None = None  # why the model learned nothing, if it did not
