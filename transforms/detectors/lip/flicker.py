"""Flicker: a mouth that is drawn anew for each frame changes in ways that no movement explains."""

from collections.abc import Sequence

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.perception.faces.change import MAX_FRAME_SECONDS, Change, GreyFace, blurred

_NOISE, _COARSE_NOISE, _FINE_NOISE = 0.3, 0.1, 0.2  # grey levels
_SIGNALS = ("lip_flicker", "lip_shimmer")
_EVEN, _LOGITS_PER_UNIT = (0.62, 0.15), (5.5, 4.0)  # genuine mouths get about -1.5, with a deviation of 1


def flicker_logits(seconds: Array, faces: Sequence[GreyFace], fewest: int = 9, most: int = 24) -> dict[str, float]:
    """There are none if too few frames follow each other closely."""
    is_close = np.diff(seconds) <= MAX_FRAME_SECONDS
    middles = np.flatnonzero(is_close[:-1] & is_close[1:]) + 1
    if len(middles) < fewest:
        return {}
    chosen = [part[0] for part in np.array_split(middles, min(most, len(middles)))]
    medians = np.median([_flickers(Change(*faces[middle - 1 : middle + 2])) for middle in chosen], axis=0)
    return dict(zip(_SIGNALS, ((medians - _EVEN) * _LOGITS_PER_UNIT).tolist(), strict=True))


def _flickers(change: Change) -> tuple[float, float]:
    """The mouth against the eyes, and the mouth's coarse change against its fine one."""
    grey, face, eyes, mouth = change.grey, change.face, change.eyes, change.mouth
    unexplained = np.abs(np.array(change.neighbours) - grey).mean(axis=0)
    # Any misalignment shows most at edges.
    edges = np.hypot(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)) / 8
    at_mouth, at_eyes = (_level(unexplained, part, _NOISE) - _level(edges, part, 1) for part in (mouth, eyes))
    coarse = blurred(change.jump, 2)
    coarse -= cv2.mean(coarse, face)[0]
    return at_mouth - at_eyes, _level(coarse, mouth, _COARSE_NOISE) - _level(change.fine_jump, mouth, _FINE_NOISE)


def _level(values: Array, mask: Array, noise: float) -> float:
    """The logarithm of their mean size."""
    return float(np.log(cv2.mean(np.abs(values), mask)[0] + noise))
