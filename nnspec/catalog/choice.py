"""The base of everything that a spec configures."""

from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field

from nnspec.catalog import limits

Size = Annotated[int, Field(ge=1, le=limits.SIZE)]
Count = Annotated[int, Field(ge=0, le=limits.SIZE)]
Index = Annotated[int, Field(ge=-limits.SIZE, le=limits.SIZE)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Real = Annotated[float, Field(ge=-1e38, le=1e38)]  # what fits in float32
Positive = Annotated[float, Field(gt=0, le=1e38)]
NonNegative = Annotated[float, Field(ge=0, le=1e38)]
Probability = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(ge=0, lt=1)]


class RelativePath:
    """Marks a path, which validation makes absolute from the file that holds it."""


File = Annotated[str, Field(min_length=1), RelativePath]


def required(description: str, **bounds: Any) -> Any:
    return Field(description=description, **bounds)


def optional(default: Any, description: str, **bounds: Any) -> Any:
    return Field(default, description=description, **bounds)


def inferred(description: str) -> Any:
    """A size that comes from the layer's input. It is 0 until the graph fills it in."""
    return Field(0, description=f"{description} Inferred; checked when written.", json_schema_extra=INFERRED)


INFERRED: dict[str, Any] = {"inferred": True}


class Settings(BaseModel):
    """A mapping with known keys."""

    # Validators are built on first use, which keeps start-up independent of the catalogue's size.
    model_config = ConfigDict(
        frozen=True,
        strict=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        protected_namespaces=(),
    )

    def check(self) -> None:
        """Raise a `Refusal` if values that are each valid do not go together."""

    def changed(self, *names: str) -> list[str]:
        """Those of `names` that are not at their defaults."""
        fields = type(self).model_fields
        return [name for name in names if name in fields and getattr(self, name) != fields[name].default]


class Choice(Settings):
    """One of a family of alternatives, written `name`, `name: VALUE` or `name: {argument: value}`.

    A subclass with `family=` starts a family; one with `name=` joins every family above it.
    """

    family: ClassVar[str]
    options: ClassVar[dict[str, type[Any]]]
    kind: ClassVar[str]
    short: ClassVar[str | None] = None  # the argument that `name: VALUE` sets
    aliases: ClassVar[dict[str, str]] = {}  # other libraries' words, for suggestions only

    def __init_subclass__(cls, family: str | None = None, name: str | None = None, **rest: Any) -> None:
        super().__init_subclass__(**rest)
        if family:
            cls.family, cls.options = family, {}
        if name:
            cls.kind = name
            for base in cls.__mro__:
                if "options" in vars(base):
                    vars(base)["options"][name] = cls

    @classmethod
    def summary(cls) -> str:
        return " ".join((cls.__doc__ or "").split())

    def arguments(self, *leave_out: str) -> dict[str, Any]:
        """The values as torch takes them."""
        return {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in vars(self).items()
            if name not in leave_out
        }
