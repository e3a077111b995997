"""The layers. Importing a module registers its layers in `Layer.options`."""

from nnspec.catalog.layers import (
    activations,
    attention,
    axes,
    convolutions,
    dropout,
    embeddings,
    linear,
    merging,
    norms,
    pooling,
    pretrained,
    recurrent,
    reducing,
    resampling,
    structure,
)
from nnspec.catalog.layers.base import Layer

# In the order of the reference.
GROUPS = (
    linear,
    convolutions,
    pooling,
    reducing,
    activations,
    norms,
    dropout,
    axes,
    resampling,
    merging,
    embeddings,
    recurrent,
    attention,
    pretrained,
    structure,
)

__all__ = ["GROUPS", "Layer"]
