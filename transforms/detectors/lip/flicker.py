"""Flicker: a mouth that is drawn anew for each frame changes in ways that no movement explains."""

from collections.abc import Sequence

import cv2
import numpy as np

from deepsift.transforms.arrays import Array
from deepsift.transforms.perception.faces.change import (
    COARSE_NOISE,
    MAX_FRAME_SECONDS,
    Change,
    GreyFace,
    level,
)

_FEWEST_FRAMES, _MOST_FRAMES = 9, 24
_NOISE, _FINE_NOISE = 0.3, 0.2  # grey levels
_SIGNALS = ("lip_flicker", "lip_teeth", "lip_shimmer")
_EVEN, _LOGITS_PER_UNIT = (0.62, 1.4, 0.15), (5.5, 3.0, 4.0)  # genuine mouths get about -1.5, with a deviation of 1


def flicker_logits(seconds: Array, faces: Sequence[GreyFace]) -> dict[str, float]:
    """There are none if too few frames follow each other closely."""
    is_close = np.diff(seconds) <= MAX_FRAME_SECONDS
    middles = np.flatnonzero(is_close[:-1] & is_close[1:]) + 1
    if len(middles) < _FEWEST_FRAMES:
        return {}
    chosen = [part[0] for part in np.array_split(middles, min(_MOST_FRAMES, len(middles)))]
    medians = np.median([_flickers(Change(*faces[middle - 1 : middle + 2])) for middle in chosen], axis=0)
    return dict(zip(_SIGNALS, ((medians - _EVEN) * _LOGITS_PER_UNIT).tolist(), strict=True))


def _flickers(change: Change) -> tuple[float, float, float]:
    """The mouth and the teeth against the eyes, and the mouth's coarse change against its fine one."""
    grey, (face, _, eyes, mouth, teeth, _) = change.grey, change.regions
    unexplained = np.abs(np.array(change.neighbours) - grey).mean(axis=0)
    # Any misalignment shows most at edges.
    edges = np.hypot(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)) / 8
    coarse = change.coarse_jump - cv2.mean(change.coarse_jump, face)[0]
    at_eyes = level(unexplained, eyes, _NOISE)
    return (
        level(unexplained, mouth, _NOISE) - at_eyes - level(edges, mouth, 1) + level(edges, eyes, 1),
        level(unexplained, teeth, _NOISE) - at_eyes,
        level(coarse, mouth, COARSE_NOISE) - level(change.fine_jump, mouth, _FINE_NOISE),
    )
