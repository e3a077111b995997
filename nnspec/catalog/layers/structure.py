"""Structure. The graph expands these into other layers."""

from typing import Annotated, Any

from nnspec.catalog.choice import optional, required
from nnspec.catalog.layers.base import Layer


class LayerList:
    """Marks a list of layers. It stays unread until the graph reaches it and knows its input."""


Layers = Annotated[Any, LayerList]


class Sequential(Layer, name="sequential"):
    """A group of layers, to name, repeat, freeze or switch off as one."""

    short = "layers"

    layers: Layers = required("The layers, in order.")


class Residual(Layer, name="residual"):
    """Adds its input to the output of its layers."""

    short = "layers"

    layers: Layers = required("The layers of the branch.")
    shortcut: Layers = optional(None, "Layers that bring the input to the branch's shape.")


class Reuse(Layer, name="reuse"):
    """Applies an earlier layer or block again, with the same weights."""

    short = "layer"

    layer: str = required("The name of the earlier layer or block.")
