"""How the runs of two aligned uploads differ."""

from dataclasses import dataclass

import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.fingerprints.alignment import Alignment
from deepsift.transforms.fingerprints.keys import COMPARED, varied
from deepsift.transforms.fingerprints.layout import (
    ACTIVE,
    APPEARANCE_WAVES,
    MOUTH_BITS,
    SLOPES,
    STEP_SECONDS,
    Fingerprint,
    Kind,
    Run,
    appearance_steps,
    mirrored_order,
)

STEP = np.dtype(
    [
        ("seconds", float),
        ("is_active", bool),
        ("is_seen", bool),  # the other upload has a run there
        ("bits", float),  # that could be compared
        ("errors", float),
        ("weight", float),  # more where a mouth moves much: compression flips few bits there, and a forger still some
        ("shape", float),  # how far the wave of voiced sound or the appearance of a face differs, from 0 to 1, or NaN
        ("mouth", float),  # how much further the mouth's appearance differs than that of the eyes
    ]
)
LEAST_WEIGHT = 0.6
_MIRRORED = mirrored_order(APPEARANCE_WAVES)
_MOST_AT_ONCE = 64  # runs of the other upload that are tried against one


@dataclass(frozen=True)
class Differences:
    """The steps of each side's runs. All times are those of the known upload."""

    known: list[Array]
    query: list[Array]

    def between(self, start: float, end: float) -> "Differences":
        sides = (
            [run[(start <= run["seconds"]) & (run["seconds"] <= end)] for run in side]
            for side in (self.known, self.query)
        )
        return Differences(*([run for run in side if len(run)] for side in sides))


def joined(runs: list[Array]) -> Array:
    return np.concatenate([np.zeros(0, STEP), *runs])


def error_rate(steps: Array) -> float:
    """The share of bits that differ. With nothing to compare it is that of unrelated uploads."""
    return float(steps["errors"] @ steps["weight"] / steps["bits"].sum()) if steps["bits"].any() else 0.5


def differences(query: Fingerprint, known: Fingerprint, kind: Kind, alignment: Alignment) -> Differences:
    known_runs = [_Placed(run, run.seconds, 0) for run in known.of(kind)]
    query_runs = [_Placed(run, alignment.in_known(run.seconds), alignment.variant) for run in query.of(kind)]
    return Differences(_each_against(known_runs, query_runs), _each_against(query_runs, known_runs))


@dataclass(frozen=True)
class _Placed:
    run: Run
    seconds: Array  # in the known upload
    variant: int

    def appearance(self) -> tuple[Array, Array]:
        """Times, and for each the sizes of the components of the mouth and of the eyes."""
        sizes = np.frombuffer(self.run.appearance_data, np.uint8).reshape(-1, 2, len(_MIRRORED)).astype(float)
        return self.seconds[appearance_steps(len(self.seconds))], sizes[..., _MIRRORED] if self.variant else sizes


def _each_against(runs: list[_Placed], others: list[_Placed]) -> list[Array]:
    """Of several faces at a time, the likest is taken."""
    starts, ends = np.array([other.seconds[[0, -1]] for other in others]).reshape(-1, 2).T
    found = []
    for own in runs:
        steps = np.zeros(len(own.seconds), STEP)
        steps["seconds"], steps["is_active"], steps["shape"] = own.seconds, own.run.codes & ACTIVE, np.nan
        steps["weight"] = (
            LEAST_WEIGHT * 2 ** ((own.run.codes >> MOUTH_BITS + 1) / 4) if own.run.kind == Kind.FACE else 1
        )
        overlapping = np.flatnonzero((starts <= own.seconds[-1] + 0.05) & (own.seconds[0] - 0.05 <= ends))
        most = _MOST_AT_ONCE + len(steps) // 4
        tried = [_against(own, others[at], steps.copy()) for at in overlapping[:most]]
        for one in sorted(tried, key=lambda one: error_rate(one) + np.nanmin([1, *one["shape"]])):
            steps = np.where(steps["is_seen"], steps, one)
        found.append(steps)
    return found


def _against(own: _Placed, other: _Placed, steps: Array) -> Array:
    """A step falls between two of the other's. A bit that flips between them could be either, so it is left out."""
    kind, codes = own.run.kind, other.run.codes
    place = np.interp(own.seconds, other.seconds, np.arange(len(codes)))
    before, after = (place + 0.1).astype(int), np.ceil(place - 0.1).astype(int)
    slack = STEP_SECONDS[kind] / 2
    steps["is_seen"] = (other.seconds[0] - slack <= own.seconds) & (own.seconds <= other.seconds[-1] + slack)
    is_compared = steps["is_seen"] & steps["is_active"] & (before > 0) & (after < len(codes) - 1)
    bits, other_bits = varied(own.run.codes, kind, own.variant), varied(codes, kind, other.variant)
    steady = ~(other_bits[before] ^ other_bits[after]) & COMPARED[kind]
    steps["bits"] = np.bitwise_count(steady) * is_compared
    steps["errors"] = np.bitwise_count((bits ^ other_bits[before]) & steady) * is_compared
    if kind == Kind.SOUND:
        angles, earlier, later = (row >> SLOPES + 1 for row in (own.run.codes, codes[before], codes[after]))
        is_voiced = is_compared & (angles & earlier & later & 64 > 0)
        steps["shape"][is_voiced] = np.bitwise_count((angles ^ earlier) & (angles ^ later))[is_voiced] / 6
    if kind == Kind.FACE:
        (seconds, sizes), (other_seconds, other_sizes) = own.appearance(), other.appearance()
        place = np.interp(seconds, other_seconds, np.arange(len(other_seconds)))
        share = np.linspace(0, 1, 5)[:, None, None, None]  # a face does not change evenly between two times
        between = other_sizes[place.astype(int)] * (1 - share) + other_sizes[np.ceil(place).astype(int)] * share
        is_near = (other_seconds[0] - 0.3 <= seconds) & (seconds <= other_seconds[-1] + 0.3)
        is_near |= len(seconds) == 1
        rows = np.array(appearance_steps(len(steps)))[is_near]
        mouth, eyes = _angles(sizes, between).min(axis=0)[is_near].T
        steps["shape"][rows], steps["mouth"][rows] = np.maximum(mouth, eyes), mouth - eyes
    return steps


def _angles(sizes: Array, others: Array) -> Array:
    """In half turns, so that they compare with shares of differing bits."""
    sizes, others = (rows - rows.mean(axis=-1, keepdims=True) for rows in (sizes, others))
    lengths = np.linalg.norm(sizes, axis=-1) * np.linalg.norm(others, axis=-1) + 1e-9
    return np.asarray(np.arccos(((sizes * others).sum(axis=-1) / lengths).clip(-1, 1)) / np.pi)
