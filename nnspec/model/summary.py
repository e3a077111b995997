"""torchinfo's view of a model.

It runs on a throwaway copy on the meta device: torchinfo draws random numbers, moves the model and
resets its modes. Rows and totals come from the graph, because it omits functions and counts ties twice.
"""

from typing import Any

import torch
import torchinfo

from nnspec.graph.graph import Graph
from nnspec.model.building import build
from nnspec.model.ops import example


def statistics(graph: Graph) -> torchinfo.ModelStatistics:
    """For a batch of one row."""
    with torch.random.fork_rng(devices=[]):
        try:
            return _statistics(graph, "meta")
        except NotImplementedError, RuntimeError:  # a layer looks at values
            return _statistics(graph, "cpu")


def _statistics(graph: Graph, device: str) -> Any:
    with torch.device(device):
        model = build(graph, download=False)
        inputs = [example(x, 1, device) for x in graph.inputs.values() if x]
        return torchinfo.summary(model, input_data=inputs, depth=8, row_settings=["var_names"], verbose=0)
