"""What the decisions so far say about the flags, and about other thresholds."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from deepsift.pipelines.review.index import Snapshot
from deepsift.transforms.arrays import Array
from deepsift.transforms.results.decisions import Choice, Decision
from deepsift.transforms.verdicts.policy import FLAGGED_FROM

_THRESHOLDS = (0.1, 0.3, FLAGGED_FROM, 0.6, 0.7, 0.8, 0.9, 0.99)


@dataclass(frozen=True)
class Rate:
    count: int
    total: int

    @classmethod
    def of(cls, hits: Array) -> "Rate":
        return cls(int(hits.sum()), len(hits))

    @property
    def interval(self) -> tuple[float, float]:
        """Clopper and Pearson's, at 95%."""
        from scipy import stats

        low, high = stats.binomtest(self.count, self.total).proportion_ci()
        return low, high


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
    thresholds: list[AtThreshold]

    @property
    def now(self) -> AtThreshold:
        return self.thresholds[_THRESHOLDS.index(FLAGGED_FROM)]


def figures_of(snapshot: Snapshot, decisions: Mapping[int, Decision]) -> Figures:
    """Re-uploads count once. An item without a score is never flagged, and cannot be a false alarm."""
    of_items = np.full(len(snapshot.keys), -1.0)
    np.maximum.at(of_items, snapshot.items, snapshot.scores)
    made = {item: found for item, found in decisions.items() if found.decision}
    scores, in_sample = of_items[list(made)], np.array([found.in_sample for found in made.values()], bool)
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

    return Figures(Counter(found.decision for found in made.values()), int(in_sample.sum()), [*map(at, _THRESHOLDS)])
