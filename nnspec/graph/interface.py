"""The model's inputs and targets, from what the spec declares and what the data gives."""

import math
from dataclasses import replace

from nnspec.catalog.losses import Distance, OverClasses
from nnspec.catalog.sections import Input
from nnspec.catalog.signature import INPUT, OUTPUT, Signature, Target, Task
from nnspec.catalog.sizes import UNKNOWN, differ, shapes_differ
from nnspec.catalog.sources import UNREAD, Arrays, ImageFolder, Series, Text
from nnspec.catalog.tensor import Tensor
from nnspec.catalog.transforms import (
    CenterCrop,
    Cropping,
    HorizontalFlip,
    Mixing,
    Mixup,
    RandomRotation,
    VerticalFlip,
)
from nnspec.diagnostics import Problem, Problems, Refusal, Span, listing, suggest
from nnspec.spec.loading import Spec
from nnspec.spec.names import require_module_name
from nnspec.spec.validation import reporting

_MOVING = (HorizontalFlip, VerticalFlip, Cropping, RandomRotation, CenterCrop)


def declared_inputs(spec: Spec) -> dict[str, Tensor]:
    model = spec.model
    written = model.inputs or ({} if model.input is None else {INPUT: model.input})
    return {name: _declared(name, shape) for name, shape in written.items()}


def _declared(name: str, shape: list[int] | Input) -> Tensor:
    if isinstance(shape, list):
        return replace(Tensor.of(shape), name=name)
    if shape.tokens is not None:
        return Tensor.ids(shape.shape, shape.tokens, name, shape.padded)
    return replace(Tensor.of(shape.shape, shape.layout), name=name)


def expected_signature(spec: Spec, problems: Problems) -> Signature | None:
    """What can be said of the data without reading it."""
    data, source = spec.data, spec.data.source
    if source is None:
        return None
    signature = source.signature()
    inputs = dict(signature.inputs)
    for name in signature.images:
        image = inputs[name]
        assert image
        inputs[name] = None
        try:
            if not spec.failed & {"data.transform", "data.augment"}:
                inputs[name] = replace(image, shape=data.image_shape(image.shape))
        except Refusal as refusal:
            problems.add(spec.place(refusal))
    targets = {
        name: _target(spec, name, target, inputs, problems) for name, target in signature.targets.items()
    }
    held_out = frozenset(
        source.own_parts()
        | {part for part in ("validation", "test") if getattr(data.split, part)}
        | ({"test"} if data.split.fold else set())
    )
    undecided = isinstance(source, ImageFolder) or "data.split" in spec.failed
    return Signature(inputs, targets, signature.images, None if undecided else held_out)


def _target(
    spec: Spec, name: str, target: Target, inputs: dict[str, Tensor | None], problems: Problems
) -> Target:
    task: Task | None = spec.data.task_of(name)
    if "data.task" in spec.failed:
        return UNREAD
    if task and task != target.task and (task == "next_token" or isinstance(spec.data.source, Text | Series)):
        message = f"`{task}` is not a task for this source"
        help = "`next_token` is the task of `text`, and `regression` that of `series`"
        problems.report("conflict", message, spec.where("data.task"), help)
        return UNREAD
    if task == "reconstruction":
        x = next(iter(inputs.values()))
        return Target(task, x.shape if x else None, math.prod(x.shape) if x else UNKNOWN)
    if task is None and target.task is None and isinstance(spec.train.loss_of(name), OverClasses):
        task = "classification"
    if task is None or task == target.task:
        scaled = target.task == "regression" and spec.data.normalize != "none"
        return replace(target, standardized=scaled and isinstance(spec.train.loss_of(name), Distance | None))
    return Target(task, None, UNKNOWN)


def model_inputs(spec: Spec, signature: Signature | None, problems: Problems) -> dict[str, Tensor | None]:
    declared = declared_inputs(spec)
    given = signature.inputs if signature else {}
    if spec.failed & {"model.input", "model.inputs"}:
        return {INPUT: None}
    if len(declared) == len(given) == 1:
        given = {next(iter(declared)): next(iter(given.values()))}
    elif declared and given and set(declared) != set(given) and not isinstance(spec.data.source, Arrays):
        message = f"the model takes {listing(declared)}, but the data gives {listing(given)}"
        problems.report(
            "conflict", message, where_declared(spec, ""), "use the same names, or leave the model's out"
        )
        given = {}
    inputs: dict[str, Tensor | None] = {}
    for name in declared or given or [INPUT]:
        if name != INPUT:
            with reporting(problems):
                require_module_name(name, where_declared(spec, name))
        inputs[name] = _reconcile(spec, name, declared.get(name), given.get(name), problems)
    return inputs


def where_declared(spec: Spec, name: str) -> Span:
    if spec.model.input is not None:
        return spec.where("model.input")
    return spec.where(f"model.inputs.{name}" if spec.model.inputs else f"data.source.inputs.{name}")


def _reconcile(
    spec: Spec, name: str, declared: Tensor | None, given: Tensor | None, problems: Problems
) -> Tensor | None:
    if declared and given:
        kinds_differ = (declared.tokens is None) != (given.tokens is None)
        if (
            kinds_differ
            or shapes_differ(declared.shape, given.shape)
            or (given.tokens or 0) > (declared.tokens or 0)
        ):
            theirs, mine = (
                f"{x}{'' if x.tokens is None else f' of {x.tokens} ids'}" for x in (given, declared)
            )
            help = "leave the input out to take it from the data"
            if (
                declared.rank == 1
                and not kinds_differ
                and not differ(math.prod(given.shape), declared.shape[0])
            ):
                help += ", and start with `flatten`"
            message = f"the model's input is {mine}, but the data gives {theirs}"
            related = (("the data", spec.where("data.source")),)
            problems.add(
                Problem("shape-mismatch", message, where_declared(spec, name), help=help, related=related)
            )
        elif declared.tokens is not None:
            return Tensor.ids(declared.shape, declared.tokens, name, bool(declared.mask and given.mask))
        elif declared.assumed:
            return replace(declared, axis=given.axis, assumed=given.assumed)
    x = declared or given
    if x and x.tokens is not None:
        return Tensor.ids(x.shape, x.tokens, name, x.mask is not None)
    return x and replace(x, name=name)


def check_data(spec: Spec, signature: Signature, problems: Problems) -> None:
    """Settings of `data` that do not suit the inputs or the targets."""
    data, tensors = spec.data, [x for x in signature.inputs.values() if x]
    is_known = len(tensors) == len(signature.inputs)
    steps = [("transform", *each) for each in enumerate(data.transform)] + [
        ("augment", *each) for each in enumerate(data.augment)
    ]
    for key, index, step in steps:
        at = spec.where(f"data.{key}.{index}")
        if is_known and not signature.images and not isinstance(step, Mixup):
            problems.report(
                "no-effect", f"`{step.kind}` works on images, and the data has none", at, "remove it"
            )
        elif isinstance(step, _MOVING) and any(
            len(each.shape or ()) > 1 and each.task != "reconstruction" for each in signature.targets.values()
        ):
            problems.report(
                "conflict",
                f"`{step.kind}` would move the image away from its pixels' targets",
                at,
                "remove it",
            )
        elif isinstance(step, Mixing) and any(x.tokens is not None for x in tensors):
            problems.report("conflict", f"`{step.kind}` cannot blend token ids", at, "remove it")
        elif isinstance(step, Mixing) and not isinstance(step, Mixup) and is_known and len(tensors) > 1:
            problems.report(
                "conflict", f"`{step.kind}` needs the image to be the only input", at, "use `mixup`"
            )
    if not isinstance(data.normalize, str):
        at = spec.where("data.normalize")
        counts = {
            len(each) for each in (data.normalize.mean, data.normalize.std) if isinstance(each, list)
        } - {1}
        scaled = [signature.inputs[name] for name in signature.images] or [
            x for x in tensors if x.tokens is None
        ]
        for x in scaled:
            if x and any(differ(count, x.channels) for count in counts):
                message = f"`normalize` has {max(counts)} values for the {x.channels} channels of {x}"
                problems.report("shape-mismatch", message, at, "give one value, or one for each channel")
        if is_known and not scaled:
            problems.report("no-effect", "token ids are not normalised", at, "remove `normalize`")
    by_output = {
        "data.task": data.task,
        "train.loss": spec.train.loss,
        "train.loss_weights": spec.train.loss_weights,
    }
    names = [name for name in signature.targets if name != OUTPUT]
    for path, values in by_output.items():
        for name in values if isinstance(values, dict) else ():
            if name not in signature.targets:
                help = suggest(name, names) or "name the outputs in the source's `target: {NAME: COLUMN}`"
                problems.report(
                    "unknown-reference", f"no target is called `{name}`", spec.where(f"{path}.{name}"), help
                )
