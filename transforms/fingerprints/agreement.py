"""Whether the sound, the picture or the faces of two aligned uploads are the same."""

from typing import NamedTuple

import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.fingerprints.differences import LEAST_WEIGHT, Differences, error_rate, joined
from deepsift.transforms.fingerprints.layout import STEP_SECONDS, Kind


class _Limits(NamedTuple):
    """The shares of bits that may differ, and how far the wave's shape or the face's appearance may."""

    related: float  # a step with more speaks against an alignment
    mean: float
    worst: float  # in any `_WINDOW_SECONDS`
    shape: float
    seen: float  # the least share of the steps that must have been compared


LIMITS = {
    Kind.SOUND: _Limits(related=0.3, mean=0.16, worst=0.28, shape=0.07, seen=0.8),
    Kind.PICTURE: _Limits(related=0.3, mean=0.3, worst=0.45, shape=0, seen=0.5),
    Kind.FACE: _Limits(related=0.33, mean=0.155, worst=0.3, shape=0.085, seen=0.4),
}
_WINDOW_SECONDS, WINDOW_BITS = 1.2, 120
_WORST_SHAPE = 1.8  # times the limit for the whole
_LEAST_MOVING = 0.3  # of the steps of a face
_NEAR_CHANCE = 0.45


def agrees(part: Differences, kind: Kind) -> bool:
    """Whether nothing that could be compared differs too much, as a whole or for a moment."""
    limits = LIMITS[kind]
    for side in (part.known, part.query):
        for steps in [joined(side), *_lasting(side, kind)]:
            # Damage changes the eyes as much as the mouth, and a lip-sync does not.
            mouth = max(0, steps["mouth"].sum() / max(1, np.isfinite(steps["shape"]).sum()))
            # The worst of many windows is worse by chance.
            worst = limits.worst + 0.025 * np.log2(np.clip(len(steps) * STEP_SECONDS[kind] / 5, 1, 16))
            if (
                (tells(steps, kind) and error_rate(steps) + mouth > limits.mean)
                or _shapes_differ(steps["shape"], kind)
                or _worst_window(steps, kind) > min(worst, _NEAR_CHANCE)
            ):
                return False
    return True


def _shapes_differ(shapes: Array, kind: Kind) -> bool:
    """As a whole, or for about three seconds."""
    shapes, (fewest, window) = shapes[~np.isnan(shapes)], (5, 40) if kind == Kind.SOUND else (1, 3)
    if len(shapes) < fewest:
        return False
    worst = np.convolve(shapes, np.ones(window) / window).max()
    return bool(max(shapes.mean(), worst / _WORST_SHAPE) > LIMITS[kind].shape)


def tells(steps: Array, kind: Kind) -> bool:
    """Whether enough bits were compared to judge by their mean. The few moves of a still mouth are only noise."""
    is_moving = kind != Kind.FACE or (steps["weight"] > LEAST_WEIGHT).sum() >= _LEAST_MOVING * steps["is_seen"].sum()
    return bool(is_moving and steps["bits"].sum() >= WINDOW_BITS / 2)


def _lasting(runs: list[Array], kind: Kind) -> list[Array]:
    """The faces that count on their own: those that stay for two seconds, and those of a still."""
    return [
        run for run in runs if kind == Kind.FACE and (len(run) * STEP_SECONDS[kind] >= 2 or not run["seconds"].any())
    ]


def _worst_window(steps: Array, kind: Kind) -> float:
    window = np.ones(round(_WINDOW_SECONDS / STEP_SECONDS[kind]))
    bits, errors = (
        np.convolve(np.append(row, 0), window) for row in (steps["bits"], steps["errors"] * steps["weight"])
    )
    return float((errors / bits.clip(1))[bits >= WINDOW_BITS].max(initial=0))


def is_seen(runs: list[Array], kind: Kind) -> bool:
    """Whether the other upload has a counterpart for enough of these runs, and for each that lasts."""
    if kind == Kind.SOUND:
        runs = [run[run["is_active"]] for run in runs]
    parts = [joined(runs), *_lasting(runs, kind)]
    return all(steps["is_seen"].sum() >= LIMITS[kind].seen * len(steps) for steps in parts)
