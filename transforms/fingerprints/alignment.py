"""Laying two uploads over each other in time."""

from dataclasses import dataclass

import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.fingerprints.keys import VARIANTS, run_keys, spread
from deepsift.transforms.fingerprints.layout import STEP_SECONDS, Fingerprint, Kind

_SPEEDS = (1, 1.05, 1.1, 1.15, 1.2, 1.25, 0.95, 0.9, 0.85, 0.8)  # of the query
_MOST_PAIRS, _MOST_VOTERS = 2_000_000, 2000
_FARTHEST = 11
_VOTE_SECONDS = 0.1


@dataclass(frozen=True)
class Alignment:
    """The time `seconds` of the query shows `seconds * speed + offset` of the known upload."""

    speed: float
    offset: float
    variant: int = 0

    def in_query(self, known_seconds: Array) -> Array:
        return (known_seconds - self.offset) / self.speed

    def in_known(self, query_seconds: Array) -> Array:
        return query_seconds * self.speed + self.offset


def aligned(query: Fingerprint, known: Fingerprint, kind: Kind) -> Alignment | None:
    """The alignment for which most pairs of near keys vote."""
    known_keys, known_seconds = run_keys(known, kind)
    best, most = None, 0.0
    for variant in VARIANTS[kind]:
        keys, seconds = run_keys(query, kind, variant)
        if not len(keys) or not len(known_keys):
            return None
        taken = spread(np.arange(len(known_keys)), max(1, _MOST_PAIRS // len(keys)))
        distances = np.bitwise_count(keys[:, None] ^ known_keys[taken])
        rows, columns = np.nonzero(distances <= _FARTHEST)
        nearest = np.argsort(distances[rows, columns], kind="stable")[:_MOST_VOTERS]
        rows, columns = rows[nearest], columns[nearest]
        weights = _FARTHEST + 1.0 - distances[rows, columns]
        for speed in _SPEEDS if weights.sum() > most else ():
            offsets = known_seconds[taken[columns]] - speed * seconds[rows]
            order = np.argsort(offsets)
            offsets, sums = offsets[order], np.append(0, weights[order].cumsum())
            ends = offsets.searchsorted(offsets + 1.6 * max(_VOTE_SECONDS, STEP_SECONDS[kind]))
            votes = (sums[ends] - sums[:-1]) * (1 if speed == 1 else 0.93)
            if votes[at := votes.argmax()] > most:
                middle = np.average(offsets[at : ends[at]], weights=weights[order][at : ends[at]])
                best, most = Alignment(speed, float(middle), variant), votes[at]
    return best
