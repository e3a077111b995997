"""The end of a run: its results, the evidence for its report, and the cause if it learned nothing."""

from collections.abc import Callable
from dataclasses import replace

import torch

from nnspec.data.preprocessing import Part
from nnspec.graph.graph import Graph
from nnspec.reports.evidence import Evidence
from nnspec.reports.health import Health
from nnspec.runs.witness import Witness
from nnspec.training.loop import Trainer
from nnspec.training.meters import Figures
from nnspec.training.probing import batch_rows, probe
from nnspec.training.scoring import Scorer
from nnspec.training.world import World

Results = dict[str, Figures | None]
_TRAINING_ROWS = 2000  # that are scored again, at most
_SHUFFLES = 12


def concluded(trainer: Trainer) -> tuple[Results, Callable[[], Evidence]]:
    name = next(name for name in ("test", "validation", "train") if name in trainer.parts)
    part = trainer.parts[name]
    if name == "train":
        part = sampled(part, _TRAINING_ROWS)
    witness = Witness(trainer.scorer, part)
    sees_all = name != "train" and trainer.world.size == 1
    results = trainer.results({name: witness} if sees_all else {})
    if not sees_all:
        trainer.scorer.figures(part, World(), witness)
    return results, lambda: Evidence(part=name, outputs=witness.answers(), stall=_stall(trainer))


def sampled(part: Part, most: int) -> Part:
    places = torch.randperm(len(part), generator=torch.Generator().manual_seed(0))[:most]
    return replace(part, index=part.index[places.sort().values])


def examined(graph: Graph, model: torch.fx.GraphModule, scorer: Scorer, part: Part) -> Health:
    batch = scorer.feeder.batch(part, sampled(part, batch_rows(graph)).index)
    return probe(graph, model, batch, scorer.objectives)


def _stall(trainer: Trainer) -> str | None:
    if _heeds_its_input(trainer.scorer, trainer.parts["train"]):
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


def _heeds_its_input(scorer: Scorer, part: Part) -> bool:
    """A permutation test: whether some output's loss is lower against its own rows' targets than against others'."""
    random, losses = torch.Generator().manual_seed(0), torch.zeros(len(scorer.objectives), 1 + _SHUFFLES)
    index = part.index[torch.randperm(len(part), generator=random)[:_TRAINING_ROWS]]
    for rows in index.split(min(128, max(4, scorer.batch_rows))):
        batch = scorer.feeder.batch(part, rows)
        for sums, each, scores, target in zip(
            losses, scorer.objectives, scorer.scores(batch.inputs), batch.targets, strict=True
        ):
            y = each.answers(target)
            others = (y[torch.randperm(len(y), generator=random)] for _ in range(_SHUFFLES))
            sums += torch.stack([each.total(scores, y), *(each.total(scores, z) for z in others)]).cpu()
        chance, noise = losses[:, 1:].mean(1), losses[:, 1:].std(1)
        if (chance - losses[:, 0] > 0.005 * chance + 4 * noise).any():
            return True
    return bool((losses[:, 0] < 0.9 * chance).any())  # so few rows that nothing is significant
