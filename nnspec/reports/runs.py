"""A run's report, and what a notebook shows of a spec or a run."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from xml.etree.ElementTree import Element

from nnspec.diagnostics.wording import number
from nnspec.graph.graph import Graph
from nnspec.reports.answers import answer_rows
from nnspec.reports.charts import Series, chart
from nnspec.reports.diagram import diagram
from nnspec.reports.evidence import Evidence
from nnspec.reports.layers import HEADER, layer_rows, totals
from nnspec.reports.markup import prose, table, tag
from nnspec.reports.outline import outline
from nnspec.reports.page import card, headlines, html, page, row
from nnspec.spec.loading import Spec

History = Sequence[Mapping[str, float]]
PARTS = {"train": "train", "val": "validation", "test": "test"}  # by the prefix of their columns
_MOST_BOXES, _MOST_LAYERS = 48, 1000


def report(
    spec: Spec,
    text: str,
    graph: Graph,
    record: Mapping[str, Any],
    history: History,
    evidence: Evidence | None,
) -> str:
    """`text` is the resolved spec."""
    results = {part: figures for part, figures in record["results"].items() if figures}
    shown = next((part for part in ("test", "validation", "train") if part in results), "")
    figures = [
        (f"{shown} {name}", number(value)) for name, value in results.get(shown, {}).items() if name != "rows"
    ]
    seconds = sum(each["train_seconds"] for each in history)
    about = [
        ("parameters", f"{record['parameters']:,}"),
        (f"epochs, in {seconds:,.1f} s on {record['decisions']['device']}", str(record["epochs"])),
    ]
    warnings = [] if record["status"] == "finished" else [f"This run is not finished: {record['status']}."]
    warnings += [evidence.stall] if evidence and evidence.stall else []
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    return page(
        spec.name,
        tag("p", spec.description),
        (tag("div", prose(each), class_="card warning") for each in warnings),
        headlines([*figures[1:6], *figures[:1], *about]),
        tag("h2", "Training") if history else None,
        row(*curves(history, record["kept_epoch"]), kind="charts"),
        row(
            card("Results", results_table(results)) if results else None,
            card("Data", (tag("p", prose(each)) for each in record["data"])),
        ),
        _answers(evidence) if evidence else None,
        tag("h2", "Model"),
        row(
            card("", tag("div", _diagram(graph), class_="scroll")),
            card(totals(graph), _layers(graph)),
            kind="tall",
        ),
        tag("h2", "Spec"),
        row(card("", tag("pre", text))),
        tag("p", versions),
    )


def _answers(evidence: Evidence) -> Iterator[Element]:
    for name, found in evidence.outputs.items():
        yield tag("h2", f"On the {evidence.part} rows" + (f": {name}" if len(evidence.outputs) > 1 else ""))
        yield from answer_rows(found)


def figure_names(history: History) -> list[str]:
    columns = history[0] if history else ()
    return [name[6:] for name in columns if name.startswith("train_") and name != "train_seconds"]


def is_wide(series: Sequence[Series]) -> bool:
    """Whether only a logarithmic axis would show the end of these curves."""
    values = [value for each in series for value in each.y if value == value]
    return bool(values) and 0 < 50 * min(values) < max(values)


def curves(history: History, kept: int | None) -> Iterator[Element]:
    epochs = [each["epoch"] for each in history]
    for name in figure_names(history):
        series = [
            Series(part, epochs, [each[f"{prefix}_{name}"] for each in history], colour=place)
            for place, (prefix, part) in enumerate(PARTS.items())
            if f"{prefix}_{name}" in history[0]
        ]
        mark = (kept, f"kept: epoch {kept}") if kept else None
        yield chart(
            name, series, "epoch", mark=mark, log_y=name.endswith(("loss", "perplexity")) and is_wide(series)
        )
    if history:
        yield chart(
            "learning rate",
            [Series("", epochs, [each["lr"] for each in history], colour=3)],
            "epoch",
        )


def results_table(results: Mapping[str, Mapping[str, float] | None]) -> Element:
    present = {part: figures for part, figures in results.items() if figures}
    names = list(next(iter(present.values()), ()))
    return table(
        ["", *present], ([name, *(number(each[name]) for each in present.values())] for name in names)
    )


def _diagram(graph: Graph) -> Element:
    return diagram(outline(graph, _MOST_BOXES))


def _layers(graph: Graph) -> Element:
    return table(HEADER, layer_rows(graph, _MOST_LAYERS), left=3)


def _cell(title: str, remark: str, *parts: Element) -> str:
    """It brings no style sheet, which would change the whole notebook."""
    style = "display: flex; flex-wrap: wrap; gap: 16px; align-items: start; max-height: 640px; overflow: auto"
    return html(tag("div", tag("p", tag("b", title), f": {remark}"), tag("div", parts, style=style)))


def spec_cell(spec: Spec, graph: Graph) -> str:
    return _cell(spec.name, totals(graph), _diagram(graph), _layers(graph))


def run_cell(name: str, record: Mapping[str, Any], history: History) -> str:
    remark = f"{record['status']} after {record['epochs']} epochs"
    return _cell(
        name, remark, results_table(record["results"]), *list(curves(history, record["kept_epoch"]))[:-1]
    )
