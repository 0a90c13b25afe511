"""Jitter: how much of the skin's change over a third of a second already happens from one frame to the next.

Real skin moves on smoothly, and so looks ever less like it did. A forger draws each frame with errors of its own, but
from the same source, so the next frame is less alike and a later one more.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import Signal
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.perception.faces.change import Change, GreyFace, blurred, followed, lips_moved

_TEXTURE_NOISE = 0.05
# Genuine faces jitter more in noisy video, where even the eyes are less like those of the next frame.
_USUAL_STEADINESS, _PER_STEADINESS = 1.2, 0.27

_USUAL_ONES_ADDED = 3  # a single measure is noisy, so a few say little
_USUAL, _USUAL_LOGIT, _LOGITS_PER_UNIT = -0.52, -1.5, 12.5


def jitter_of(change: Change, earlier: GreyFace) -> float | None:
    """The likeness to the earlier frame, less that to the neighbours. None if the lips rest."""
    if not lips_moved(earlier, change.now):
        return None
    masks, texture = (change.eyes, change.mouth, change.cheeks), _texture(change.grey)
    *neighbours, far = (
        _likeness(texture, _texture(other), masks) for other in (*change.neighbours, followed(earlier, change.now))
    )
    near = np.mean(neighbours, axis=0)
    return float((far - near)[1:].mean() + _PER_STEADINESS * (near[0] - _USUAL_STEADINESS))


def jitter_signals(jitters: Sequence[float]) -> list[Signal]:
    """On a scale on which genuine faces have a deviation of about 1."""
    excess = sum(jitter - _USUAL for jitter in jitters) / (len(jitters) + _USUAL_ONES_ADDED)
    return signals_from(face_jitter=_USUAL_LOGIT + excess * _LOGITS_PER_UNIT) if jitters else []


def _texture(grey: Array) -> Array:
    """The finest detail, equally strong everywhere, so that skin counts as much as edges."""
    detail = grey - blurred(grey, 0.8)
    return np.asarray(detail / np.sqrt(blurred(detail * detail, 1.3) + _TEXTURE_NOISE))


def _likeness(first: Array, second: Array, masks: Sequence[Array]) -> Array:
    """Fisher's transform of their correlation under each mask."""
    products = cv2.merge([first * second, first * first, second * second])
    shared, *own = np.transpose([cv2.mean(products, mask)[:3] for mask in masks])
    return np.asarray(np.arctanh((shared / np.sqrt(own[0] * own[1] + 1e-6)).clip(-0.99, 0.99)))
