"""Adding one layer to the graph: its sizes, its shape, its parameters."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from nnspec.catalog import limits
from nnspec.catalog.layers.base import Inputs, Layer, Parameters
from nnspec.catalog.layers.embeddings import Embedding
from nnspec.catalog.layers.linear import Linear
from nnspec.catalog.layers.merging import Mismatch
from nnspec.catalog.layers.norms import Norm
from nnspec.catalog.layers.pretrained import Opaque
from nnspec.catalog.sizes import differ, known
from nnspec.catalog.tensor import Tensor, Undecided
from nnspec.diagnostics import Problems, Refusal, Span, plural
from nnspec.graph.graph import Measure, Vertex, Wire
from nnspec.graph.repairs import explain
from nnspec.spec.nodes import Node
from nnspec.spec.validation import placed


class TooLarge(Exception):
    """A limit has been reported, and going on would only take time."""


class Site(NamedTuple):
    """Where a layer was written."""

    name: str
    at: Span
    arguments: dict[str, Node]


class Placer:
    def __init__(self, problems: Problems, origins: dict[str, Span], measure: Measure | None) -> None:
        self.problems, self.measure = problems, measure
        self.origins = origins  # where each input comes from
        self.vertices: dict[str, Vertex] = {}
        self.counts: list[int] = []  # the parameters of each
        self.parameter_count = 0

    def place(
        self, site: Site, layer: Layer, wires: Sequence[Wire], original: str | None, tie: str | None = None
    ) -> Vertex:
        """`original` names the vertex that this one repeats under `reuse`."""
        if site.name in self.vertices:
            first = (("first here", self.vertices[site.name].at),)
            self.problems.report(
                "duplicate-name", f"two layers are called `{site.name}`", site.at, "rename one", first
            )
        inputs = tuple(wire.tensor for wire in wires if wire.tensor)
        sources = tuple(wire.name for wire in wires)
        vertex = Vertex(site.name, layer, site.at, self.problems.context, sources, inputs, None, site.name)
        try:
            _require_count(layer, len(wires))
            if len(inputs) == len(wires):
                vertex = self._infer(site, vertex, wires, tie)
                vertex = self._share(vertex, original) if original else vertex
        except Refusal as refusal:
            self._report(refusal, site, wires)
            kept = wires[0].tensor if layer.keeps_shape and inputs and inputs[0].tokens is None else None
            vertex = replace(vertex, inputs=(), output=kept and replace(kept, name=site.name))
        except Undecided:
            pass
        self.vertices[site.name] = vertex
        self._spend(vertex)
        return vertex

    def _infer(self, site: Site, vertex: Vertex, wires: Sequence[Wire], tie: str | None) -> Vertex:
        layer, inputs = vertex.layer, vertex.inputs
        if not layer.takes_ids and any(x.tokens is not None for x in inputs):
            raise Refusal(
                "token-ids", "needs numbers, but gets token ids", help="put an `embedding` before it"
            )
        if not all(x.rank for x in inputs) and not (
            isinstance(layer, Embedding | Opaque) or layer.keeps_shape
        ):
            raise Refusal(
                "shape-mismatch", "gets one value with no axis", help="use `keepdim: true`, or `slice`"
            )
        sizes = layer.sizes(inputs)
        if tie:
            assert isinstance(layer, Linear)
            sizes["out_features"] = self._tied_width(tie, sizes["in_features"])
        for name, size in sizes.items():
            if (written := getattr(layer, name)) and differ(written, size):
                message = (
                    f"has `{name}: {written}`, "
                    f"but {'the embedding' if name == 'out_features' else 'its input'} gives {size}"
                )
                help = f"leave `{name}` out to have it inferred"
                self._report(Refusal("shape-mismatch", message, at=name, help=help), site, wires)
        layer = layer.model_copy(update=sizes) if sizes else layer
        output = layer.infer(inputs)
        if doubt := layer.doubt(inputs):
            self._report(doubt, site, wires)
        if isinstance(layer, Opaque):
            output, parameters = self._measure(layer, inputs)
        else:
            parameters = layer.parameters()
        if output.rank > limits.AXES or math.prod(output.shape) > limits.SIZE:
            message = (
                f"gives {output}, past the limit of {limits.AXES} axes or {limits.SIZE:,} values for one row"
            )
            raise Refusal("limit", message, help="make it smaller")
        if tie:
            del parameters["weight"]
        output = replace(output, name=site.name)
        return replace(
            vertex, layer=layer, output=output, parameters=parameters, tie=tie and self.vertices[tie].owner
        )

    def _tied_width(self, tie: str, features: int) -> int:
        other = self.vertices.get(tie)
        if other is None or not isinstance(other.layer, Embedding):
            raise Refusal(
                "conflict", f"is tied to `{tie}`, which is no `embedding`", at="tie", help="try `reuse`"
            )
        if other.output is None:
            raise Undecided
        if differ(width := other.layer.embedding_dim, features):
            message = f"gets {features} features, but the vectors of `{tie}` have {width}"
            raise Refusal("shape-mismatch", message, at="tie", help=f"give its input {width} features")
        return other.layer.num_embeddings

    def _measure(self, layer: Layer, inputs: Inputs) -> tuple[Tensor, Parameters]:
        sizes = [size for x in inputs for size in (*x.shape, x.tokens)]
        if self.measure is None or not known([*sizes, *layer.arguments().values()]):
            raise Undecided
        shape, parameters = self.measure(layer, inputs)
        x = inputs[0]
        output = (
            replace(x, shape=shape, time=None)
            if len(shape) == x.rank and x.tokens is None
            else Tensor.of(shape)
        )
        if x.time and len(shape) > max(1, x.time.axis) and shape[x.time.axis] == x.shape[x.time.axis]:
            output = replace(output, time=x.time)
        return output, parameters

    def _share(self, vertex: Vertex, original: str) -> Vertex:
        if not (vertex.parameters or vertex.tie or isinstance(vertex.layer, Norm | Opaque)):
            return vertex
        first = self.vertices.get(original)
        if first and not (first.is_known and vertex.is_known):
            raise Undecided
        mine, theirs = (each and each.layer.module(each.inputs) for each in (vertex, first))
        if not (first and mine and theirs and (mine.target, mine.kwargs) == (theirs.target, theirs.kwargs)):
            made_for = f", which were made for {', '.join(map(str, first.inputs))}" if first else ""
            message = f"cannot use the weights of `{original}`{made_for}"
            raise Refusal("shape-mismatch", message, help="give `reuse` an input like the original's")
        return replace(vertex, owner=first.owner, parameters={}, tie=None)

    def _report(self, refusal: Refusal, site: Site, wires: Sequence[Wire]) -> None:
        problem = placed(refusal, f"`{site.name}`", site.arguments, site.at)
        mismatch = refusal if isinstance(refusal, Mismatch) else None
        self.problems.add(explain(problem, mismatch, wires, self.vertices, self.origins))

    def _spend(self, vertex: Vertex) -> None:
        self.counts.append(count := vertex.parameter_count)
        self.parameter_count += count if count > 0 else 0
        if self.parameter_count > limits.PARAMETERS:
            message = f"`{vertex.name}` takes the model past the limit of {limits.PARAMETERS:,} parameters"
            self.problems.report("limit", message, vertex.at, "make it smaller")
            raise TooLarge


def _require_count(layer: Layer, count: int) -> None:
    fewest, most = layer.arity
    if fewest <= count <= most:
        return
    wanted = plural(fewest, "input") if count < fewest else plural(most, "input")
    bound = "" if fewest == most else "at least " if count < fewest else "at most "
    help = "name them with `from: [a, b]`" if count < fewest else "join them first, with `concat` or `add`"
    raise Refusal("input-count", f"takes {bound}{wanted}, but gets {count}", at="from", help=help)
