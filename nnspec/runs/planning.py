"""Everything that comes before training: the data is read, and the checks that waited for it finish."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from nnspec.catalog.signature import Signature
from nnspec.data.preparing import Prepared, Request, prepare
from nnspec.data.preprocessing import Preprocessing
from nnspec.data.reading import read, source_for
from nnspec.data.rows import Reading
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


class Loader:
    """The data of runs that follow each other. It is read once, and prepared once for runs that ask for the same."""

    def __init__(self, given: Any = None, runs: int = 1) -> None:
        self.given = given  # from Python, in place of the source's rows
        self.runs = runs  # that can share one compiled step
        self._read: dict[str, Reading] = {}
        self._prepared: dict[str, Prepared] = {}

    def plan(self, spec: Spec, watch: Watcher, fitted: Preprocessing | None = None) -> tuple[Prepared, Graph]:
        # Data from Python replaces the source, so nothing that the source promises holds.
        early = compile_graph(spec if self.given is None else without_source(spec), Problems())
        request = Request(spec.data, spec.train, declared_inputs(spec), early.has_backbone)
        shapes = [
            (name, x.shape, x.axis, x.assumed, x.tokens, bool(x.mask)) for name, x in request.declared.items()
        ]
        key = repr((spec.data, spec.train.loss, shapes, request.pretrained))
        if (data := self._prepared.get(key)) is None or fitted not in (None, data.preprocessing):
            with located(spec, "data.source" if self.given is None else None):
                source, given = source_for(spec.data.source, self.given)
                reading = self._read.get(repr(source)) or read(source, given)
                data = prepare(
                    request, source, reading, lambda done, total: watch(Decoding(done, total)), fitted
                )
            self._read = {repr(source): reading} if self.runs > 1 or self._prepared else {}  # it is large
            self._prepared = dict([*self._prepared.items()][-1:]) | {key: data}
        return data, final_graph(spec, data.signature)


def plan(spec: Spec, watch: Watcher, fitted: Preprocessing | None = None) -> tuple[Prepared, Graph]:
    return Loader().plan(spec, watch, fitted)


def without_source(spec: Spec) -> Spec:
    return replace(
        spec, data=spec.data.model_copy(update={"source": None}), failed=spec.failed | {"data.source"}
    )


def final_graph(spec: Spec, signature: Signature) -> Graph:
    graph = compile_graph(spec, Problems(), signature, measure)
    require_known(spec, graph)
    return graph
