"""What `explain` says about a name. Its examples are checked as they are shown, so their shapes are real."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nnspec.catalog import plugins
from nnspec.catalog.choice import Choice
from nnspec.catalog.layers import Layer
from nnspec.diagnostics import Problem, Problems, Refusal, Source, SpecError, closest
from nnspec.diagnostics.codes import ERRORS, WARNINGS
from nnspec.graph.compiling import compile_graph
from nnspec.graph.graph import Graph
from nnspec.reference.entries import FAMILIES, Argument, arguments
from nnspec.reference.mistakes import SPECS, TOLD
from nnspec.spec.loading import read_spec
from nnspec.spec.usage import typical
from nnspec.spec.writer import flow

_VECTOR, _STEPS, _IMAGE = [16], [12, 16], [8, 32, 32]
_INPUTS = (_VECTOR, _STEPS, _IMAGE, [3, 32, 32], [8, 16, 32, 32], {"shape": [12], "tokens": 100})
_BY_WORD = {"1d": {"shape": [8, 32], "layout": "channels_first"}, "2d": _IMAGE, "3d": _INPUTS[4]}
_BY_WORD |= dict.fromkeys(("flatten", "global", "upsample", "pad", "instance", "response"), _IMAGE)
_BY_WORD |= dict.fromkeys(("mean", "max", "select"), _STEPS)


@dataclass(frozen=True)
class Explanation:
    name: str
    family: str  # or `error`, or `warning`
    summary: str
    arguments: list[Argument]
    example: str  # YAML, or else empty
    remark: str = ""  # the shapes of a layer's example, or a code's example in words
    problem: Problem | None = None  # what `check` says about a code's example


def explain(name: str) -> list[Explanation]:
    """`linear` is both a layer and a schedule."""
    if name in plugins.installed():
        plugins.load_installed(name)
    codes = ERRORS | WARNINGS
    if name in codes:
        problem = (
            next((each for each in _checked(SPECS[name])[1] if each.code == name), None)
            if name in SPECS
            else None
        )
        kind = "error" if name in ERRORS else "warning"
        return [Explanation(name, kind, codes[name], [], SPECS.get(name, ""), TOLD.get(name, ""), problem)]
    if found := [_choice(family, family.options[name]) for family in FAMILIES if name in family.options]:
        return found
    aliases = {alias: meant for family in FAMILIES for alias, meant in family.aliases.items()}
    match = closest(name, [*aliases, *names()])
    help = f"did you mean `{aliases.get(match, match)}`?" if match else "`nnspec explain` lists the names"
    raise Refusal("unknown-name", f"nothing is called `{name}`", help=help)


def index() -> dict[str, list[str]]:
    return {family.family: list(family.options) for family in FAMILIES} | {
        "error": [*ERRORS],
        "warning": [*WARNINGS],
    }


def names() -> list[str]:
    return sorted({name for each in index().values() for name in each})


def _choice(family: type[Choice], cls: type[Choice]) -> Explanation:
    if issubclass(cls, Layer):
        return Explanation(cls.kind, family.family, cls.summary(), arguments(cls), *_layer_example(cls))
    *sections, key = FAMILIES[family].split(".")
    value = flow([typical(cls)] if key.endswith("[]") else typical(cls))
    lines = [*(f"{each}:" for each in sections), f"{key.removesuffix('[]')}: {value}"]
    example = "".join(f"{'  ' * depth}{line}\n" for depth, line in enumerate(lines))
    return Explanation(cls.kind, family.family, cls.summary(), arguments(cls), example)


def _layer_example(cls: type[Layer]) -> tuple[str, str]:
    """On the first kind of input that the layer takes."""
    preferred = [shape for word, shape in _BY_WORD.items() if word in cls.kind]
    text = ""
    for shape in (*preferred, *_INPUTS):
        graph, problems = _checked(text := _layer_spec(cls, shape))
        if graph and not problems:
            shapes = ", ".join(map(str, graph.inputs.values()))
            if graph.waiting:
                return text, f"takes {shapes}; `summary` measures its output"
            return (
                text,
                f"takes {shapes} and gives {graph.tensor(graph.outputs[0])}, with {graph.parameter_count:,} parameters",
            )
    return text, ""


def _layer_spec(cls: type[Layer], shape: Any) -> str:
    item = flow(typical(cls)).removeprefix("{").removesuffix("}")
    if cls.arity[0] > 1 or "other" in cls.model_fields:
        item += f"{':' * (item == cls.kind)}\n      from: [a, b]"
        return f"model:\n  inputs: {flow({'a': shape, 'b': shape})}\n  layers:\n    - {item}\n"
    before = "    - linear: {name: first, out_features: 16, activation: relu}\n" * (cls.kind == "reuse")
    return f"model:\n  input: {flow(shape)}\n  layers:\n{before}    - {item}\n"


def _checked(text: str) -> tuple[Graph | None, tuple[Problem, ...]]:
    try:
        graph = compile_graph(read_spec(Source("example.yaml", text, Path()), {}, found := Problems()), found)
    except SpecError as error:
        return None, error.problems
    return graph, graph.warnings
