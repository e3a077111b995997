"""The end of a run: its results, the evidence for its report, and the cause if it learned nothing."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace

import torch

from nnspec.data.preprocessing import Part
from nnspec.data.targets import Classes
from nnspec.graph.graph import Graph, Head
from nnspec.reports.evidence import Evidence
from nnspec.reports.health import Health
from nnspec.runs.witness import Witness
from nnspec.training.loop import Trainer
from nnspec.training.meters import Figures
from nnspec.training.probing import batch_rows, probe
from nnspec.training.scoring import Scorer
from nnspec.training.world import World

Results = dict[str, Figures | None]
_TRAINING_ROWS = 2000  # that are scored again for a report, when none are held out


def concluded(trainer: Trainer) -> tuple[Results, Evidence]:
    name = next(name for name in ("test", "validation", "train") if name in trainer.parts)
    part = trainer.parts[name]
    if name == "train":
        part = sampled(part, _TRAINING_ROWS)
    witness = Witness(trainer.scorer, part)
    sees_all = name != "train" and trainer.world.size == 1
    results = trainer.results({name: witness} if sees_all else {})
    if not sees_all:
        trainer.scorer.figures(part, World(), witness)
    return results, Evidence(part=name, outputs=witness.answers(), stall=_stall(trainer, results))


def sampled(part: Part, most: int) -> Part:
    places = torch.randperm(len(part), generator=torch.Generator().manual_seed(0))[:most]
    return replace(part, index=part.index[places.sort().values])


def examined(graph: Graph, model: torch.fx.GraphModule, scorer: Scorer, part: Part) -> Health:
    batch = scorer.feeder.batch(part, sampled(part, batch_rows(graph)).index)
    return probe(graph, model, batch, scorer.objectives)


def _stall(trainer: Trainer, results: Results) -> str | None:
    parts = [each for each in results.values() if each]
    if not all(_is_at_chance(trainer, head, figures) for head in trainer.graph.heads for figures in parts):
        return None
    start = "the loss stayed at chance: the model does no better than ignoring its input."
    try:
        findings = examined(trainer.graph, trainer.model, trainer.scorer, trainer.parts["train"]).findings
    except RuntimeError:  # no room for the probe, say; the run itself is sound
        return start
    if not findings:
        return (
            f"{start} No layer looks at fault, so check the labels, and try `nnspec find-lr` or more epochs."
        )
    causes = " ".join(f"{each.fault.capitalize()}: {each.message}; {each.remedy}." for each in findings[:2])
    return f"{start} The probable layer is `{findings[0].layer}`. {causes}"


def _is_at_chance(trainer: Trainer, head: Head, figures: Mapping[str, float]) -> bool:
    prefix = f"{head.name}." if len(trainer.graph.heads) > 1 else ""
    codec = trainer.feeder.preprocessing.targets[head.name]
    if isinstance(codec, Classes):
        shares = [count / sum(codec.counts) for count in codec.counts if count]
        entropy = -sum(share * math.log(share) for share in shares)
        noise = 2 * math.sqrt(max(shares) * (1 - max(shares)) / figures["rows"])
        is_guessing = figures.get(f"{prefix}accuracy", 0) <= max(shares) + 0.01 + noise
        return is_guessing and (
            head.loss.kind in ("mse", "l1", "huber") or figures[f"{prefix}loss"] >= 0.98 * entropy
        )
    if head.task == "next_token":
        return figures[f"{prefix}loss"] >= 0.98 * math.log(trainer.scorer.objectives[0].units)
    if head.task == "multilabel":
        shares = [each for each in getattr(codec, "shares", ()) if 0 < each < 1]
        entropy = -sum(each * math.log(each) + (1 - each) * math.log(1 - each) for each in shares)
        return (
            figures[f"{prefix}loss"]
            >= 0.98 * entropy / trainer.scorer.objectives[trainer.graph.heads.index(head)].units
        )
    return figures.get(f"{prefix}r2", 1) <= 0.01
