"""Flicker: a mouth that is drawn anew for each frame changes in ways that no movement explains."""

from collections.abc import Sequence

import numpy as np

from deepsift.transforms.arrays import Array
from deepsift.transforms.perception.faces.change import MAX_FRAME_SECONDS, GreyFace, change_logits, change_of

_FEWEST_FRAMES, _MOST_FRAMES = 9, 24


def flicker_logits(seconds: Array, faces: Sequence[GreyFace]) -> dict[str, float]:
    """There are none if too few frames follow each other closely."""
    is_close = np.diff(seconds) <= MAX_FRAME_SECONDS
    middles = np.flatnonzero(is_close[:-1] & is_close[1:]) + 1
    if len(middles) < _FEWEST_FRAMES:
        return {}
    chosen = [part[0] for part in np.array_split(middles, min(_MOST_FRAMES, len(middles)))]
    change = change_logits([change_of(*faces[middle - 1 : middle + 2]) for middle in chosen])
    return {"lip_flicker": change.mouth, "lip_teeth": change.teeth, "lip_shimmer": change.shimmer}
