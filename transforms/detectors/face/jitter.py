"""Jitter: how much of the skin's change over a third of a second already happens from one frame to the next.

Real skin moves on smoothly, and so looks ever less like it did. A forger draws each frame with errors of its own, but
from the same source, so the next frame is less alike and a later one more.
"""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from deepsift.transforms.arrays import Array
from deepsift.transforms.perception.faces import topology
from deepsift.transforms.perception.faces.change import Change, GreyFace, blurred, followed

_LIPS = topology.OUTER_LIPS + topology.INNER_LIPS
_TEXTURE_NOISE = 0.05
_LEAST_MOVEMENT = 0.35  # pixels of the crop; a photograph, or a mouth at rest, changes by noise alone
_LEAST_STEADINESS, _USUAL_STEADINESS = 0.6, 1.2  # the likeness of the eyes to those of the next frame
# Genuine faces jitter more where the lips move little or the video is noisy. GRID's clips show such slopes.
_PER_MOVEMENT, _PER_STEADINESS = 0.1, 0.27

_FEWEST = 3
_USUAL_ONES_ADDED = 3  # a single measure is noisy, so a few say little
_USUAL, _USUAL_LOGIT, _LOGITS_PER_UNIT = -0.52, -1.5, 12.5


def jitter_of(change: Change, earlier: GreyFace) -> float | None:
    """The likeness to the earlier frame, less that to the neighbours. None if the lips rest, or noise prevails."""
    movement = math.sqrt((change.now.landmarks[_LIPS] - earlier.landmarks[_LIPS]).var(axis=0).sum())
    if movement < _LEAST_MOVEMENT:
        return None
    masks, texture = (change.regions.eyes, change.regions.mouth, change.regions.cheeks), _texture(change.grey)
    *neighbours, far = (
        _likeness(texture, _texture(other), masks) for other in (*change.neighbours, followed(earlier, change.now))
    )
    near = np.mean(neighbours, axis=0)
    if (steadiness := near[0]) < _LEAST_STEADINESS:
        return None
    allowed = _PER_MOVEMENT * math.log(movement) + _PER_STEADINESS * (steadiness - _USUAL_STEADINESS)
    return float((far - near)[1:].mean() + allowed)


def jitter_logit(jitters: Sequence[float]) -> float | None:
    """On a scale on which genuine faces have a deviation of about 1."""
    if len(jitters) < _FEWEST:
        return None
    excess = sum(jitter - _USUAL for jitter in jitters) / (len(jitters) + _USUAL_ONES_ADDED)
    return _USUAL_LOGIT + excess * _LOGITS_PER_UNIT


def _texture(grey: Array) -> Array:
    """The finest detail, equally strong everywhere, so that skin counts as much as edges."""
    detail = grey - blurred(grey, 0.8)
    return np.asarray(detail / np.sqrt(blurred(detail * detail, 1.3) + _TEXTURE_NOISE))


def _likeness(first: Array, second: Array, masks: Sequence[Array]) -> Array:
    """Fisher's transform of their correlation under each mask."""
    products = cv2.merge([first * second, first * first, second * second])
    shared, *own = np.transpose([cv2.mean(products, mask)[:3] for mask in masks])
    return np.asarray(np.arctanh((shared / np.sqrt(own[0] * own[1] + 1e-6)).clip(-0.99, 0.99)))
