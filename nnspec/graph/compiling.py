"""From a spec, and what is known of its data, to a graph."""

from dataclasses import replace

from nnspec.catalog.signature import OUTPUT, Signature
from nnspec.catalog.sizes import UNKNOWN
from nnspec.catalog.sources import UNREAD
from nnspec.diagnostics import Problems, Refusal, listing
from nnspec.graph.controls import check_controls
from nnspec.graph.expansion import Context, Expander, frame_of
from nnspec.graph.frames import Frame, Named
from nnspec.graph.graph import Graph, Measure, Wire
from nnspec.graph.heads import pair
from nnspec.graph.interface import check_data, expected_signature, model_inputs, where_declared
from nnspec.graph.lints import lints
from nnspec.graph.placing import Placer, TooLarge
from nnspec.graph.starts import Inherited, resolve_auto
from nnspec.spec.loading import Spec
from nnspec.spec.nodes import Node
from nnspec.spec.validation import reporting


def compile_graph(
    spec: Spec, problems: Problems, signature: Signature | None = None, measure: Measure | None = None
) -> Graph:
    """Raises every error at once, those already in `problems` included.

    Without the `signature` of data that was read, or torch's `measure`, some checks wait.
    """
    graph = drafted_graph(spec, problems, signature, measure)
    problems.raise_errors()
    return replace(resolve_auto(graph), warnings=tuple(problems))


def drafted_graph(
    spec: Spec, problems: Problems, signature: Signature | None = None, measure: Measure | None = None
) -> Graph:
    """As much of the graph as the spec's mistakes leave. Only one that is past a limit is raised."""
    signature = signature or expected_signature(spec, problems)
    inputs = model_inputs(spec, signature, problems)
    targets = signature.targets if signature else {}
    origins = {name: where_declared(spec, name) for name in inputs}
    frame = frame_of({name: Named(name, Wire(name, x), origins[name]) for name, x in inputs.items()})
    frame.damaged = bool(spec.failed & {"model.inputs", "data.source"})

    placer = Placer(problems, origins, measure)
    widths = {name: target.width for name, target in targets.items()}
    expander = Expander(spec, placer, widths if len(widths) > 1 else {})
    scope = spec.scope.knowing(outputs=next(iter(widths.values()))) if len(widths) == 1 else spec.scope
    scope = scope if widths else scope.knowing(outputs=UNKNOWN)
    context = Context(scope, frame, Inherited({}).under(spec.model.init, spec.where("model.init")))
    outputs: dict[str, str] = {}
    try:
        with reporting(problems):
            if "model.layers" not in spec.failed:
                last = expander.layers(
                    spec.model.layers or Node(None, spec.where("model.layers")),
                    "",
                    Wire(*next(iter(inputs.items()))),
                    context,
                )
                outputs = _outputs(spec, frame, last, list(targets), problems)
                if not placer.vertices and not expander.gaps:
                    raise Refusal(
                        "invalid-value",
                        "the model has no layers",
                        at=spec.where("model.layers"),
                        help="add one",
                    )
    except TooLarge:
        problems.raise_errors()
    called = {each.kind for each in expander.calls.values()}
    for name, block in spec.blocks.items():
        if name not in called:
            expander.dormant.block(block, spec.scope)

    graph = Graph(
        inputs, placer.vertices, tuple(outputs.values()), uses=tuple(expander.uses), calls=expander.calls
    )
    is_whole = bool(outputs) and not expander.gaps and not problems.failed
    wanted = targets or ({OUTPUT: UNREAD} if len(outputs) == 1 else {})
    heads = [
        pair(spec, graph, name, outputs[name], target, problems)
        for name, target in wanted.items()
        if name in outputs
    ]
    waiting = [*expander.gaps, *(name for name, vertex in graph.vertices.items() if not vertex.is_known)]
    graph = replace(graph, heads=tuple(head for head in heads if head), waiting=tuple(waiting))
    if signature:
        check_data(spec, signature, problems)
    if graph.has_backbone and not isinstance(spec.data.normalize, str):
        message = "a `pretrained` layer normalises its images itself"
        problems.report("conflict", message, spec.where("data.normalize"), "remove `normalize`")
    check_controls(spec, graph, signature, is_whole, problems)
    for problem in lints(graph, origins, is_whole):
        problems.add(problem)
    return graph


def _outputs(spec: Spec, frame: Frame, last: Wire, targets: list[str], problems: Problems) -> dict[str, str]:
    """The vertex of each output, under its target's name where it has one."""
    if "model.outputs" in spec.failed:
        return {}
    names = spec.model.outputs or (
        targets if len(targets) > 1 else [name for name in targets if name in frame.names and name != OUTPUT]
    )
    found = {}
    for index, name in enumerate(names):
        at = spec.where(f"model.outputs.{index}" if spec.model.outputs else f"data.source.target.{name}")
        with reporting(problems):
            if name in found:
                raise Refusal("duplicate-name", f"`{name}` is an output twice", at=at, help="remove one")
            found[name] = frame.find(name, at).wire.name
    if len(found) < len(names):
        return {}
    if len(found) <= 1 and len(targets) <= 1:
        return {(targets or [OUTPUT])[0]: next(iter(found.values()), last.name)}
    if targets and set(targets) != set(found):
        given = "one target" if targets == [OUTPUT] else listing(targets)
        help = "give each output a column, with `target: {OUTPUT: COLUMN}`"
        problems.report(
            "loss-mismatch",
            f"the model returns {listing(found)}, but the data has {given}",
            spec.where("model.outputs"),
            help,
        )
    return found


def require_known(spec: Spec, graph: Graph) -> None:
    if graph.waiting:
        name = graph.waiting[0]
        at = graph.vertices[name].at if name in graph.vertices else spec.where("model.layers")
        help = "add `data`, or give a number in place of `$outputs`"
        if None in graph.inputs.values():
            help = "give the input's shape, as in `input: [3, 32, 32]`, or add `data`"
        raise Refusal("unknown-size", f"nothing gives the size of `{name}`", at=at, help=help)
