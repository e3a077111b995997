"""A graph as a Python file that needs only torch."""

import subprocess
import sys
from collections.abc import Iterator, Sequence

from nnspec.catalog.tensor import Op
from nnspec.diagnostics.render import printable
from nnspec.graph.graph import Graph
from nnspec.interop.bodies import RESERVED, Body
from nnspec.interop.sharing import parametrized, unused
from nnspec.interop.spelling import Code, Hole, Speller, text
from nnspec.interop.steps import Nest, Value, nested

_IMPORTS = ("import torch", "from torch import nn", "from torch.nn import functional as F")
_GROUPS = ("sequential", "residual")


def python_source(
    graph: Graph, about: Sequence[str], classes: Sequence[object] | None, download: bool
) -> str:
    """`about` is the file's docstring, by paragraph."""
    speller, top, written = Speller(), nested(graph), dict[str, str]()
    for each in top.steps():  # so that no class takes the name of something borrowed
        if each.vertex and (op := each.vertex.layer.module(each.vertex.inputs)):
            speller.name(op)
    calls: dict[Nest, Code] = {}
    levels: dict[int, list[Nest]] = {}
    _gather(top, graph, levels)
    for _, nests in sorted(levels.items()):
        alike: dict[str, list[Body]] = {}
        for nest in nests:
            body = Body(graph, speller, nest, calls, download)
            outline = [[part if isinstance(part, str) else part.name for part in line] for line in body.init]
            lines = [line for line, _ in body.forward(_parameters(nest), nest.gives)]
            alike.setdefault(repr((graph.calls[nest.path].kind, outline, lines)), []).append(body)
        for bodies in alike.values():
            name = unused(_title(bodies[0].nest, graph), {"Model", "F", *written, *speller.borrowed}, "")
            written[name], constructors = _shared_class(name, bodies, graph)
            calls |= constructors
    inputs: dict[Value, str] = {}
    for name in graph.inputs:
        inputs[name] = (
            "x"
            if name == "input" and len(graph.inputs) == 1
            else unused(name, RESERVED - {"x", "y", "z"} | {*graph.inputs} - {name})
        )
    body = Body(graph, speller, top, calls, download)
    shapes = ", ".join(
        f"{inputs[name]} is {x}" + " of ids" * bool(x and x.tokens) for name, x in graph.inputs.items()
    )
    init = [text(line, lambda: None) for line in body.init]
    model = _class(
        "Model",
        f"Without the batch axis, {shapes}.",
        [],
        init,
        [*inputs.values()],
        body.forward(inputs, graph.outputs),
    )
    borrowed = list(dict.fromkeys(speller.borrowed.values()))
    imports = [each for each in borrowed if each.startswith(("import ", "from "))]
    paragraphs = "\n\n".join(printable(each).replace("\\", "\\\\").replace('"', '\\"') for each in about)
    parts = [
        f'"""{paragraphs}\n"""',
        "\n".join([*imports, *_IMPORTS]),
        f"CLASSES = {list(classes)!r}" if classes else "",
        *(each for each in borrowed if each not in imports),
        *written.values(),
        model,
    ]
    return _tidied("\n\n".join(parts))


def _gather(nest: Nest, graph: Graph, levels: dict[int, list[Nest]]) -> int:
    """Blocks are classes, and so are groups that are repeated. A class's level is above those that it holds."""
    level = max([_gather(each, graph, levels) for each in nest.members if isinstance(each, Nest)], default=0)
    call = graph.calls.get(nest.path)
    if call and (call.kind not in _GROUPS or nest.path.rpartition(".")[2].isdigit()):
        levels.setdefault(level, []).append(nest)
        return level + 1
    return level


def _title(nest: Nest, graph: Graph) -> str:
    kind = graph.calls[nest.path].kind
    words = kind if kind not in _GROUPS else f"{nest.path.split('.')[-2].rstrip('_0123456789')}_step"
    title = "".join(word[:1].upper() + word[1:] for word in words.split("_"))
    return title if title.isidentifier() and title not in ("None", "True", "False") else f"Block{title}"


def _parameters(nest: Nest) -> dict[Value, str]:
    names: dict[Value, str] = {}
    for value in nest.reads:
        names[value] = unused("mask" if isinstance(value, Op) else "other" if names else "x", names.values())
    return names


def _shared_class(name: str, bodies: list[Body], graph: Graph) -> tuple[str, dict[Nest, Code]]:
    holes = [[part for line in each.init for part in line if isinstance(part, Hole)] for each in bodies]
    columns = [(same[0].name, tuple(each.value for each in same)) for same in zip(*holes, strict=True)]
    given = [graph.calls[each.nest.path].arguments for each in bodies]
    known = {key: tuple(each[key] for each in given) for key in given[0]}
    parameters, expressions = parametrized(columns, known, RESERVED)
    first, remaining = bodies[0], iter(expressions)
    init = [text(line, lambda: next(remaining)) for line in first.init]
    inputs = _parameters(first.nest)
    about = f"The shapes are those of `{first.nest.path}`." if bodies[1:] else ""
    source = _class(
        name, about, [*parameters], init, [*inputs.values()], first.forward(inputs, first.nest.gives)
    )
    return source, {
        body.nest: [f"{name}(", *(Hole(key, values[number]) for key, values in parameters.items()), ")"]
        for number, body in enumerate(bodies)
    }


def _class(
    name: str,
    about: str,
    parameters: list[str],
    init: list[str],
    inputs: list[str],
    forward: list[tuple[str, str]],
) -> str:
    def lines() -> Iterator[str]:
        yield f"class {name}(nn.Module):"
        yield from [f'    """{about}"""'] if about else ()
        if init:
            yield f"    def __init__({', '.join(['self', *parameters])}):"
            yield from (f"        {line}" for line in ("super().__init__()", *init))
        yield f"    def forward({', '.join(['self', *inputs])}):"
        yield from (f"        {line}" + (f"  # {comment}" if comment else "") for line, comment in forward)

    return "\n".join(lines())


def _tidied(source: str) -> str:
    for command in (["check", "--select", "I,F401,F811,F841", "--fix-only", "--unsafe-fixes"], ["format"]):
        ruff = [sys.executable, "-P", "-m", "ruff", *command, "--isolated", "--no-cache", "--quiet", "-"]
        source = subprocess.run(ruff, input=source, capture_output=True, encoding="utf-8", check=True).stdout
    return source
