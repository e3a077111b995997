"""torchinfo's view of a model.

It runs on a throwaway copy: torchinfo draws random numbers, moves the model and
resets its modes. Rows and totals come from the graph, because it omits functions and counts ties twice.
"""

import math
from typing import Any

import torch
import torchinfo

from nnspec.graph.graph import Graph
from nnspec.model.building import build
from nnspec.model.ops import example

# Below these, real tensors are quicker than the meta device, which imports torch's compiler.
_MOST_VALUES, _MOST_WORK = 2**25, 2**32


def statistics(graph: Graph) -> torchinfo.ModelStatistics:
    """For a batch of one row."""
    vertices = graph.vertices.values()
    values = graph.parameter_count + sum(math.prod(each.output.shape) for each in vertices if each.output)
    is_small = (
        not graph.has_opaque
        and values < _MOST_VALUES
        and sum(each.mult_adds for each in vertices) < _MOST_WORK
    )
    with torch.random.fork_rng(devices=[]):
        try:
            return _statistics(graph, "cpu" if is_small else "meta")
        except NotImplementedError, RuntimeError:  # a layer looks at values
            return _statistics(graph, "cpu")


def _statistics(graph: Graph, device: str) -> Any:
    with torch.device(device):
        model = build(graph, download=False)
        inputs = [example(x, 1, device) for x in graph.inputs.values() if x]
        return torchinfo.summary(model, input_data=inputs, depth=8, row_settings=["var_names"], verbose=0)
