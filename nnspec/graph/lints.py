"""Warnings about models that are legal but probably not meant."""

from collections.abc import Iterator

from nnspec.catalog.layers.linear import Linear
from nnspec.diagnostics import Problem, Span
from nnspec.graph.graph import Graph
from nnspec.graph.starts import is_level


def lints(graph: Graph, origins: dict[str, Span], is_whole: bool) -> Iterator[Problem]:
    """Without `is_whole`, some layers are missing, and they may read the others or stand between them."""
    consumers = graph.consumers()
    for name, at in origins.items():
        if is_whole and not consumers[name] and name not in graph.outputs:
            yield Problem("unused-layer", f"nothing reads the input `{name}`", at, help="name it in a `from`")
    for name, vertex in graph.vertices.items():
        if is_whole and not consumers[name] and name not in graph.outputs:
            help = "name it in a `from` or in `outputs`, or remove it"
            yield Problem(
                "unused-layer", f"nothing reads `{name}`", vertex.at, help=help, related=vertex.calls
            )
        before = graph.vertices.get(vertex.sources[0])
        alone = before and len(consumers[before.name]) == 1 and before.name not in graph.outputs
        if (
            is_whole
            and before
            and alone
            and isinstance(vertex.layer, Linear)
            and isinstance(before.layer, Linear)
        ):
            yield Problem(
                "stacked-linear",
                f"`{before.name}` and `{name}` together compute no more than one linear layer",
                vertex.at,
                help="put an activation such as `relu` between them, or `identity` if this is meant",
                related=vertex.calls,
            )
        if vertex.init and is_level(vertex):
            message = f"the units of `{name}` all start with the same weights"
            help = "use a random initialiser, such as `auto`"
            yield Problem("constant-weights", message, vertex.at, help=help, related=vertex.calls)
