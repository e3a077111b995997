"""Everything that comes before training: the data is read, and the checks that waited for it finish."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from nnspec.catalog.signature import Signature
from nnspec.data.preparing import Prepared, Request, prepare
from nnspec.data.preprocessing import Preprocessing
from nnspec.diagnostics import Problems, Refusal, SpecError
from nnspec.graph.compiling import compile_graph, require_known
from nnspec.graph.graph import Graph
from nnspec.graph.interface import declared_inputs
from nnspec.model.ops import measure
from nnspec.spec.loading import Spec
from nnspec.training.events import Decoding, Watcher


@contextmanager
def located(spec: Spec, otherwise: str | None = None) -> Iterator[None]:
    """Gives a refusal the place in the spec that its path names."""
    try:
        yield
    except Refusal as refusal:
        path = refusal.path or otherwise
        raise SpecError([refusal.located(spec.where(path) if path else None)]) from refusal.__cause__


def plan(
    spec: Spec, given: Any, watch: Watcher, fitted: Preprocessing | None = None
) -> tuple[Prepared, Graph]:
    """`given` is data from Python, or None."""
    # Data from Python replaces the source, so nothing that the source promises holds.
    early = compile_graph(spec if given is None else without_source(spec), Problems())
    request = Request(spec.data, spec.train, declared_inputs(spec), early.has_backbone)
    with located(spec, "data.source" if given is None else None):
        data = prepare(request, given, lambda done, total: watch(Decoding(done, total)), fitted)
    return data, final_graph(spec, data.signature)


def without_source(spec: Spec) -> Spec:
    return replace(
        spec, data=spec.data.model_copy(update={"source": None}), failed=spec.failed | {"data.source"}
    )


def final_graph(spec: Spec, signature: Signature) -> Graph:
    graph = compile_graph(spec, Problems(), signature, measure)
    require_known(spec, graph)
    return graph
