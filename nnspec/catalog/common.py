"""The arguments that every layer and block takes beside its own."""

from typing import Annotated, Any

from pydantic import Field

from nnspec.catalog.choice import Settings, optional
from nnspec.catalog.initializers import Init
from nnspec.catalog.layers.activations import Activation

Names = Annotated[list[str], Field(min_length=1)]


class Common(Settings):
    name: str | None = optional(None, "An ASCII identifier, used in weights and errors; by default `TYPE_N`.")
    sources: str | Names | None = optional(
        None, "The layer or layers that feed this one; by default, the one before.", alias="from"
    )
    activation: Activation | None = optional(None, "An activation to apply after it.")
    init: Init | None = optional(None, "How its parameters start; the innermost `init` wins.")
    repeat: Annotated[int, Field(ge=0)] | None = optional(None, "Copies in a row, each with its own weights.")
    each: Annotated[dict[str, list[Any]], Field(min_length=1)] | None = optional(
        None, "Copies in a row, from equally long lists of argument values."
    )
    when: bool = optional(True, "If false, the layer passes its input on.")
    freeze: bool | Names | None = optional(
        None, "`true` fixes its parameters and running statistics; a list fixes only those parameters."
    )


COMMON_KEYS = frozenset(field.alias or name for name, field in Common.model_fields.items())
