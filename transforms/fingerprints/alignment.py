"""Laying two uploads' runs over each other in time, and counting the bits that differ."""

from dataclasses import dataclass

import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.fingerprints.keys import VARIANTS, run_keys, spread, varied
from deepsift.transforms.fingerprints.layout import ACTIVE, CODINGS, WAVES, Fingerprint, Kind, Run

BITS = {Kind.SOUND: 22, **{kind: len(waves) for kind, waves in WAVES.items()}}
_SPEEDS = (1, 1.05, 1.1, 1.15, 1.2, 1.25, 0.95, 0.9, 0.85, 0.8)  # of the query
_MOST_PAIRS, _MOST_VOTERS = 2_000_000, 2000
_FARTHEST = 11
_VOTE_SECONDS = 0.1
_UNRELATED = 0.33  # the share of differing bits above which a step counts against an alignment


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


@dataclass(frozen=True)
class Differences:
    """For each step of a run: how many bits could be compared with the other upload, and how many of those differ."""

    seconds: Array
    codes: Array
    other_codes: Array  # of the nearest step
    counted: Array
    errors: Array

    @property
    def is_active(self) -> Array:
        return np.asarray((self.codes & ACTIVE) > 0)

    @property
    def support(self) -> Array:
        return np.asarray(_UNRELATED * self.counted - self.errors)


def aligned(query: Fingerprint, known: Fingerprint, kind: Kind) -> Alignment | None:
    """The alignment for which most pairs of near keys vote, refined to a fraction of a step."""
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
            ends = offsets.searchsorted(offsets + 1.6 * max(_VOTE_SECONDS, CODINGS[kind].step_seconds))
            votes = (sums[ends] - sums[:-1]) * (1 if speed == 1 else 0.93)
            if votes[at := votes.argmax()] > most:
                middle = np.average(offsets[at : ends[at]], weights=weights[order][at : ends[at]])
                best, most = Alignment(speed, float(middle), variant), votes[at]
    return best


def differences(
    own: Fingerprint, other: Fingerprint, kind: Kind, alignment: Alignment, *, own_is_known: bool
) -> list[Differences]:
    """Each of an upload's own runs against the other's. Of several faces at a time, the likest is taken."""
    others = other.of(kind)
    starts, ends = np.array([run.seconds[[0, -1]] for run in others]).reshape(-1, 2).T
    own_variant, other_variant = (0, alignment.variant) if own_is_known else (alignment.variant, 0)
    found = []
    for run in own.of(kind):
        seconds = (alignment.in_query if own_is_known else alignment.in_known)(run.seconds)
        bits = varied(run.codes, kind, own_variant)
        overlapping = np.flatnonzero((starts <= seconds[-1]) & (seconds[0] <= ends))
        tried = [_against(run, bits, seconds, others[at], other_variant) for at in overlapping]
        columns = np.zeros((3, len(bits)), np.uint64)
        for one in sorted(tried, key=lambda one: one[2].sum() / (1 + one[1].sum())):
            columns = np.where(columns[1] > 0, columns, one)
        found.append(Differences(run.seconds, run.codes, columns[0], *columns[1:].astype(float)))
    return found


def _against(run: Run, bits: Array, seconds: Array, other: Run, variant: int) -> Array:
    """A step falls between two of the other's. A bit that flips between them could be either, so it is left out."""
    codes = other.codes
    other_bits, place = varied(codes, run.kind, variant), seconds / CODINGS[run.kind].step_seconds - other.first_step
    before, after, nearest = (
        at.clip(0, len(codes) - 1).astype(int) for at in (place + 0.1, np.ceil(place - 0.1), place + 0.5)
    )
    is_compared = (place > -0.3) & (place < len(codes) - 0.7) & ((run.codes & ACTIVE) > 0)
    steady = ~(other_bits[before] ^ other_bits[after]) & np.uint64(2 ** BITS[run.kind] - 1)
    errors = np.bitwise_count((bits ^ other_bits[before]) & steady)
    return np.asarray(np.array([codes[nearest], np.bitwise_count(steady), errors], np.uint64) * is_compared)
