"""A graph as a table of layers."""

from typing import Any

from nnspec.graph.graph import Graph

HEADER = ("layer", "type", "shape", "parameters", "mult-adds")


def layers_json(graph: Graph) -> dict[str, Any]:
    layers = [
        {
            "name": name,
            "type": each.layer.kind,
            "shape": list(each.output.shape),
            "parameters": each.parameter_count,
            "mult_adds": each.mult_adds,
        }
        for name, each in graph.vertices.items()
        if each.output
    ]
    return {
        "parameters": graph.parameter_count,
        "trainable_parameters": graph.trainable_count,
        "layers": layers,
    }


def layer_rows(graph: Graph, most: int | None = None) -> list[list[str]]:
    rows = [
        [name, "input" if x is None or x.tokens is None else "ids", str(x or "?"), "", ""]
        for name, x in graph.inputs.items()
    ]
    for name, each in graph.vertices.items():
        count = f"{each.parameter_count:,}" if each.parameters else ""
        if each.owner != name:
            count = f"as {each.owner}"
        elif count and each.frozen is True:
            count += " frozen"
        work = f"{each.mult_adds:,}" if each.mult_adds else ""
        rows.append([name, each.layer.kind, str(each.output or "?"), count, work])
    if most and len(rows) > most:
        rows[most // 2 : -most // 2] = [[f"... {len(rows) - most} more", "", "", "", ""]]
    return rows


def totals(graph: Graph) -> str:
    text = f"{graph.parameter_count:,} parameters"
    if not graph.waiting and graph.trainable_count != graph.parameter_count:
        text += f" ({graph.trainable_count:,} train)"
    if work := sum(each.mult_adds for each in graph.vertices.values()):
        text += f", {work:,} mult-adds a row" + (" outside plugins and backbones" if graph.has_opaque else "")
    return text
