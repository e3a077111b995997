"""Reading the `sweep` section. Its values are left as they were written, until a trial takes one."""

from dataclasses import replace

from nnspec.catalog.sweeps import Sweep
from nnspec.diagnostics import Problems, Refusal
from nnspec.spec.extending import apply
from nnspec.spec.nodes import Node
from nnspec.spec.validation import Validator, reporting

_FIXED = {
    "data.split": "trials must be scored on the same rows",
    "train.monitor": "trials must be scored by the same figure",
    "train.devices": "`--jobs` runs trials side by side",
    "sweep": "it is the sweep itself",
    "extends": "it is applied first",
    "set": "it is applied first",
}
_RESCALING = ("train.loss", "data.normalize", "data.task")


def space_of(tree: Node) -> dict[str, Node]:
    space = tree.value["sweep"].value.get("space")
    return space.value if space and space.is_mapping else {}


def read_sweep(tree: Node, monitor: str, validator: Validator) -> Sweep | None:
    section = tree.value.get("sweep")
    if section is None or not section.is_mapping:
        return None
    given, space = dict(section.value), space_of(tree)
    if space:
        closed = {
            path: replace(node, dynamic=False) if node.is_list else node for path, node in space.items()
        }
        given["space"] = given["space"].holding(closed)
    with reporting(validator.problems):
        sweep = validator.settings(Sweep, given, "`sweep`", section.head)
        for path, node in space.items():
            with reporting(validator.problems):
                _check_path(tree, path, node, monitor, validator.problems)
        return sweep
    return None


def _check_path(tree: Node, path: str, node: Node, monitor: str, problems: Problems) -> None:
    for fixed, reason in _FIXED.items():
        if f"{path}.".startswith(f"{fixed}.") or fixed.startswith(f"{path}."):
            raise Refusal("conflict", f"`{path}` cannot be swept: {reason}", at=node.head, help="remove it")
    if path.startswith(_RESCALING) and monitor.endswith("loss"):
        message = f"`{path}` changes what the loss measures, so `{monitor}` cannot compare trials"
        raise Refusal(
            "conflict",
            message,
            at=node.head,
            help="set `train.monitor` to a metric, such as `val_accuracy` or `val_rmse`",
        )
    if not any(path.startswith(f"{other}.") for other in space_of(tree)):  # or else it depends on that choice
        apply(
            tree, [(path, (node.value[0] if node.is_list else node.value["min"]).keyed(node.head))], problems
        )
