"""A sweep's space, for Optuna; and the spec of one point in it."""

from dataclasses import replace
from typing import Any

from optuna import Trial
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from nnspec.catalog.sweeps import Range
from nnspec.diagnostics import Problems, SpecError
from nnspec.graph.compiling import compile_graph
from nnspec.spec.extending import apply
from nnspec.spec.loading import Spec, read_spec
from nnspec.spec.nodes import Node
from nnspec.spec.sweeping import space_of
from nnspec.spec.writer import flow

Point = dict[str, Any]  # a number for a range, and the YAML of the value for a list


class Space:
    def __init__(self, spec: Spec) -> None:
        assert spec.sweep
        self.spec, self.sweep, self.written = spec, spec.sweep, space_of(spec.tree)
        self.options = {
            path: {flow(each.plain()): each for each in node.value}
            for path, node in self.written.items()
            if node.is_list
        }
        self.distributions = {path: self._distribution(path, each) for path, each in self.sweep.space.items()}

    def _distribution(self, path: str, given: list[Any] | Range) -> BaseDistribution:
        if not isinstance(given, Range):
            return CategoricalDistribution(list(self.options[path]))
        high = given.min + (given.count - 1) * given.step if given.step else given.max
        is_whole = all(float(each).is_integer() for each in (given.min, given.max, given.step or 1))
        if is_whole and (given.step or not self._is_valid({path: given.min + 0.37})):
            return IntDistribution(int(given.min), int(high), given.log, int(given.step or 1))
        return FloatDistribution(given.min, round(high, 12) if given.step else high, given.log, given.step)

    def _is_valid(self, point: Point) -> bool:
        try:
            compile_graph(self.spec_at(point), Problems())
        except SpecError:
            return False
        return True

    def grid_point(self, number: int) -> Point:
        point = {}
        for path, each in reversed(self.distributions.items()):
            given: Any = self.sweep.space[path]
            number, place = divmod(
                number, int(given.count) if isinstance(given, Range) else len(self.options[path])
            )
            values: Any = each
            point[path] = (
                values.choices[place] if path in self.options else round(values.low + place * values.step, 12)
            )
        return point

    def suggested(self, trial: Trial) -> Point:
        for path, each in self.distributions.items():
            if isinstance(each, IntDistribution):
                trial.suggest_int(path, each.low, each.high, step=each.step, log=each.log)
            elif isinstance(each, FloatDistribution):
                trial.suggest_float(path, each.low, each.high, step=each.step, log=each.log)
            else:
                trial.suggest_categorical(path, list(self.options[path]))
        return self.tidied(trial.params)

    def tidied(self, params: Point) -> Point:
        return {
            path: _legible(params[path], each) for path, each in self.distributions.items() if path in params
        }

    def values(self, point: Point) -> dict[str, Any]:
        return {path: self._node(path, each).plain() for path, each in point.items()}

    def _node(self, path: str, value: Any) -> Node:
        written = self.written[path]
        return (self.options[path][value] if path in self.options else Node(value, written.span)).keyed(
            written.head
        )

    def spec_at(self, point: Point) -> Spec:
        """A choice is set before its arguments, whatever their order in the space."""
        problems, tree = Problems(), self.spec.tree
        tree = tree.holding({key: each for key, each in tree.value.items() if key != "sweep"})
        changes = [
            (path, self._node(path, point[path])) for path in sorted(point, key=lambda path: path.count("."))
        ]
        spec = read_spec(replace(self.spec, tree=apply(tree, changes, problems)), {}, problems)
        problems.raise_errors()
        return spec


def _legible(value: Any, given: BaseDistribution) -> Any:
    """Four digits are as good as seventeen, unless the range is narrow or the value is at its edge."""
    if not isinstance(given, FloatDistribution):
        return value
    short = float(f"{value:.4g}")
    is_near = not given.step and abs(short - value) <= (given.high - given.low) / 1000
    return short if is_near and given.low <= short <= given.high else float(f"{value:.12g}")
