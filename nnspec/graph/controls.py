"""Settings of `train` that do not suit the model or the data."""

from nnspec.catalog.metrics import Metric, TopK
from nnspec.catalog.patterns import matches
from nnspec.catalog.schedules import Plateau
from nnspec.catalog.signature import Signature
from nnspec.diagnostics import Problems, closest, suggest
from nnspec.graph.graph import Graph, Head
from nnspec.spec.loading import Spec

LAST = "last"  # as `monitor`: keep the last epoch's weights


def figures(heads: tuple[Head, ...]) -> dict[str, bool]:
    """The name of each figure of a part, and whether more of it is better."""
    found = {"loss": False}
    for head in heads:
        prefix = f"{head.name}." if len(heads) > 1 else ""
        found |= {f"{prefix}loss": False} | {
            prefix + metric.figure: metric.maximize for metric in head.metrics
        }
    return found


def check_controls(
    spec: Spec, graph: Graph, signature: Signature | None, is_whole: bool, problems: Problems
) -> None:
    train = spec.train
    help: str | None

    def refuse(code: str, path: str, message: str, help: str | None) -> None:
        problems.report(code, message, spec.where(f"train.{path}"), help)

    held_out = signature.held_out if signature else None
    is_unwatched = train.monitor == LAST or (
        held_out is not None and "validation" not in held_out and train.monitor.startswith("val_")
    )
    watchers = {"early_stopping": train.early_stopping, "schedule": isinstance(train.schedule, Plateau)}
    for key, is_on in watchers.items():
        if is_on and is_unwatched:
            cause = "`monitor` is `last`" if train.monitor == LAST else "there are no validation rows"
            help = "hold some out with `split: {validation: 0.1}`, or set `monitor: train_loss`"
            refuse(
                "no-effect",
                key,
                f"`{'plateau' if key == 'schedule' else key}` has nothing to watch: {cause}",
                help,
            )
    if train.track_test and held_out is not None and "test" not in held_out:
        refuse(
            "no-effect",
            "track_test",
            "there are no test rows to track",
            "hold some out with `split: {test: 0.1}`",
        )
    if train.loss_weights and signature and len(signature.targets) == 1:
        refuse("no-effect", "loss_weights", "there is only one loss to weigh", "remove `loss_weights`")

    if signature and len(graph.heads) == len(signature.targets) and "train.metrics" not in spec.failed:
        for index, metric in enumerate(train.metrics):
            heads = [head for head in graph.heads if head.task in metric.tasks]
            if not heads:
                message = f"`{metric.kind}` is not a metric for {graph.heads[0].task}"
                refuse("no-effect", f"metrics.{index}", message, f"it is for {' and '.join(metric.tasks)}")
            elif isinstance(metric, TopK) and all(
                metric.k > signature.targets[head.name].width for head in heads
            ):
                refuse(
                    "conflict", f"metrics.{index}", f"there are fewer than {metric.k} classes", "lower `k`"
                )
        options = [LAST, *(f"{part}_{name}" for part in ("val", "train") for name in figures(graph.heads))]
        if train.monitor not in options:
            help = suggest(
                f"val_{train.monitor}" if f"val_{train.monitor}" in options else train.monitor, options
            )
            if train.monitor.startswith("test_"):
                help = "test figures never pick anything; use a `val_` figure"
            elif train.monitor.startswith("val_") and train.monitor[4:] in Metric.options:
                help = f"add `{train.monitor[4:]}` to `metrics`"
            refuse(
                "unknown-name", "monitor", f"no figure that can be watched is called `{train.monitor}`", help
            )

    if is_whole and all(vertex.output for vertex in graph.vertices.values()):
        names = graph.parameter_names()
        for pattern in spec.groups:
            if not any(matches(name, pattern) for name in names):
                match = closest(pattern, [*graph.vertices][:2000])
                help = (
                    f"did you mean `{match}`?"
                    if match
                    else f"names look like `{names[-1]}`; `*` matches anything"
                    if names
                    else None
                )
                at = (
                    spec.scope.evaluate(spec.scope.follow(spec.tree.value["train"]).value["groups"])
                    .value[pattern]
                    .head
                )
                problems.report("no-effect", f"`{pattern}` matches no parameter that trains", at, help)
