"""A graph as a table of layers."""

from typing import Any

from nnspec.cli.printing import table
from nnspec.graph.graph import Graph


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


def layers_table(graph: Graph, most: int | None = None) -> str:
    rows = [
        [name, "input" if x is None or x.tokens is None else "ids", str(x), "", ""]
        for name, x in graph.inputs.items()
    ]
    for name, each in graph.vertices.items():
        count = f"{each.parameter_count:,}" if each.parameters else ""
        count = (
            f"as {each.owner}"
            if each.owner != name
            else f"{count} frozen"
            if count and each.frozen is True
            else count
        )
        rows.append(
            [name, each.layer.kind, str(each.output), count, f"{each.mult_adds:,}" if each.mult_adds else ""]
        )
    if most and len(rows) > most:
        rows[most // 2 : -most // 2] = [[f"... {len(rows) - most} more", "", "", "", ""]]
    totals = f"{graph.parameter_count:,} parameters"
    if graph.trainable_count != graph.parameter_count:
        totals += f" ({graph.trainable_count:,} train)"
    if work := sum(each.mult_adds for each in graph.vertices.values()):
        totals += f", {work:,} mult-adds a row" + (
            " outside plugins and backbones" if graph.has_opaque else ""
        )
    return f"{table(['layer', 'type', 'shape', 'parameters', 'mult-adds'], rows, left=3)}\n{totals}"
