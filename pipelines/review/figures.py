"""What the decisions so far say about the flags, and about other thresholds."""

import functools
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from deepsift.pipelines.review.decided import Decided
from deepsift.pipelines.review.queue import rows_of_items
from deepsift.pipelines.review.sample import fair_sample
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.results.decisions import Choice
from deepsift.transforms.verdicts.policy import FLAGGED_FROM

_THRESHOLDS = (0.1, 0.3, FLAGGED_FROM, 0.6, 0.7, 0.8, 0.9, 0.99)


@dataclass(frozen=True)
class Rate:
    count: int
    total: int

    @classmethod
    def of(cls, hits: Array) -> "Rate":
        return cls(int(hits.sum()), len(hits))


@dataclass(frozen=True)
class AtThreshold:
    threshold: float
    flagged: int
    undecided: int
    forgeries_missed: int  # of those that were decided
    precision: Rate
    false_alarms: Rate  # this and the recall are of the random sample alone
    recall: Rate


@dataclass(frozen=True)
class Figures:
    choices: Counter[str | None]
    sampled: int
    out_of_turn: int  # decided in the sample, but after an item that still waits
    thresholds: list[AtThreshold]

    @property
    def now(self) -> AtThreshold:
        return self.thresholds[_THRESHOLDS.index(FLAGGED_FROM)]


@functools.lru_cache(1)  # every window asks every few seconds
def figures_of(decided: Decided) -> Figures:
    """Re-uploads count once. An item without a score is never flagged, and cannot be a false alarm."""
    of_items, made, fair = decided.snapshot.item_scores, decided.decisions, fair_sample(decided)
    scores, in_sample = of_items[list(made)], np.array([item in fair for item in made], bool)
    forged, genuine = (
        np.array([found.decision == choice for found in made.values()], bool)
        for choice in (Choice.FORGED, Choice.GENUINE)
    )

    def at(threshold: float) -> AtThreshold:
        count, flagged = int((of_items >= threshold).sum()), scores >= threshold
        return AtThreshold(
            threshold,
            flagged=count,
            undecided=count - int(flagged.sum()),
            forgeries_missed=int((forged & ~flagged).sum()),
            precision=Rate.of(forged[flagged & (forged | genuine)]),
            false_alarms=Rate.of(flagged[genuine & in_sample & (scores >= 0)]),
            recall=Rate.of(flagged[forged & in_sample]),
        )

    out_of_turn = sum(found.in_sample for found in made.values()) - len(fair)
    return Figures(Counter(found.decision for found in made.values()), len(fair), out_of_turn, [*map(at, _THRESHOLDS)])


@functools.lru_cache(1)
def evaluated(decided: Decided) -> dict[str, Any]:
    """What `evaluate` says of the random sample in the exported labels, for its intervals."""
    from deepsift.training.metrics import Scores, measure

    snapshot = decided.snapshot
    labelled = (item for item in fair_sample(decided) if decided.decisions[item].decision != Choice.UNSURE)
    rows = rows_of_items(snapshot, labelled)
    forged = np.array([decided.decisions[item].decision == Choice.FORGED for item in snapshot.items[rows]], bool)
    scores, uris = snapshot.scores[rows], np.array(snapshot.rows["uri"].take(rows).to_pylist(), str)
    judged = scores >= 0
    return measure(Scores(forged[judged], scores[judged], uris[judged], uris[forged & ~judged]))
