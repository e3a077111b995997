"""A graph as boxes, groups and arrows, with as much folded away as it takes to stay readable."""

from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from nnspec.catalog.layers.activations import Activation
from nnspec.diagnostics import plural
from nnspec.graph.graph import Graph, Vertex

MOST_BOXES = 400


class Box(NamedTuple):
    title: str
    detail: str
    role: str  # `end`, `block`, `weights`, `activation` or `other`


@dataclass
class Group:
    title: str
    boxes: list[int] = field(default_factory=list)
    groups: dict[str, Group] = field(default_factory=dict)


class Outline(NamedTuple):
    boxes: list[Box]
    top: Group
    arrows: list[tuple[int, int, str]]  # from, to, and the shape


def outline(graph: Graph, most: int = MOST_BOXES, depth: int | None = None) -> Outline:
    """Blocks below `depth` become one box each; by default, the depth is the largest that keeps to `most`."""
    paths = {name: _path(name) for name in graph.vertices}
    depth = min(depth or 2**31, max(map(len, paths.values()), default=1))
    while depth > 1 and len({path[:depth] for path in paths.values()}) > most:
        depth -= 1
    order = list(dict.fromkeys(path[:depth] for path in paths.values()))
    hidden = set(order[most // 2 : -most // 2]) if len(order) > most else set()
    members: dict[tuple[str, ...], list[Vertex]] = {}
    for name, path in paths.items():
        members.setdefault(("…",) if path[:depth] in hidden else path[:depth], []).append(
            graph.vertices[name]
        )

    boxes = [Box(name, "", "end") for name in graph.inputs]
    top = Group("", list(range(len(boxes))))
    places = {name: place for place, name in enumerate(graph.inputs)}
    sizes = Counter(path[:end] for path in members for end in range(1, len(path)))
    for path, vertices in members.items():
        group = top
        for end in range(1, len(path)):
            if sizes[path[:end]] > 1:
                group = group.groups.setdefault(".".join(path[:end]), Group(path[end - 1]))
        group.boxes.append(len(boxes))
        places |= {vertex.name: len(boxes) for vertex in vertices}
        boxes.append(_box(path[-1], vertices))

    def shape(name: str) -> str:
        return str(graph.tensor(name) or "?")

    arrows = [
        (places[source], places[name], shape(source))
        for name, vertex in graph.vertices.items()
        for source in vertex.sources
        if places.get(source, places[name]) != places[name]
    ]
    for name in filter(places.__contains__, graph.outputs):
        top.boxes.append(len(boxes))
        arrows.append((places[name], len(boxes), shape(name)))
        boxes.append(Box("output" if len(graph.outputs) == 1 else f"output {name}", "", "end"))
    return Outline(boxes, top, list(dict.fromkeys(arrows)))


def _path(name: str) -> tuple[str, ...]:
    """A copy's number stays with its name: `blocks.0.relu_1` is in the group `blocks.0`."""
    path: list[str] = []
    for step in name.split("."):
        path[len(path) - step[0].isdigit() :] = [f"{path[-1]}.{step}" if step[0].isdigit() else step]
    return tuple(path)


def _box(title: str, vertices: list[Vertex]) -> Box:
    count, first = sum(each.parameter_count for each in vertices), vertices[0]
    size = f", {count:,} parameters" if count else ""
    if len(vertices) > 1:
        return Box(title, plural(len(vertices), "layer") + size, "block")
    if isinstance(first.layer, Activation):
        return Box(first.layer.kind, "", "activation")
    kind = "" if title.startswith(first.layer.kind) else first.layer.kind
    size = f", the weights of {first.owner}" if first.owner != first.name else size
    return Box(title, (kind + size).removeprefix(", "), "weights" if size else "other")


def mermaid(drawn: Outline) -> str:
    def lines(group: Group, indent: str) -> list[str]:
        found = []
        for place in group.boxes:
            title, detail, role = drawn.boxes[place]
            text = f'["{title}{"<br>" * bool(detail)}{detail}"]'
            found.append(f"{indent}n{place}" + (f"({text})" if role in ("end", "activation") else text))
        for inner in group.groups.values():
            found.append(f'{indent}subgraph g{next(numbers)} ["{inner.title}"]')
            found += [*lines(inner, indent + "  "), f"{indent}end"]
        return found

    numbers = iter(range(2**31))
    arrows = [f'  n{start} -->|"{shape}"| n{end}' for start, end, shape in drawn.arrows]
    return "\n".join(["flowchart TD", *lines(drawn.top, "  "), *arrows]) + "\n"
