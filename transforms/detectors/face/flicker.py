"""Flicker and jitter: a face that is drawn anew for each frame changes in ways that no movement explains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deepsift.transforms.arrays import Array
from deepsift.transforms.detectors.face.jitter import jitter_logit, jitter_of
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces.change import (
    COARSE_NOISE,
    MAX_FRAME_SECONDS,
    MIN_FRAME_SECONDS,
    Change,
    GreyFace,
    level,
)
from deepsift.transforms.perception.faces.cover import Cover
from deepsift.transforms.perception.faces.crops import face_square
from deepsift.transforms.perception.scenes import Scene
from deepsift.transforms.results.record import Signal
from deepsift.transforms.signals import signals_from

_FEWEST_MOMENTS = 4
_EVEN, _LOGITS_PER_UNIT = 0.5, 3.3
_LEAST_JITTER_PIXELS = 96  # in a smaller face, the texture is mostly the codec's
_LAG_SECONDS = (0.24, 0.6)  # the least and the most between two moments that are compared


class Moment(NamedTuple):
    seconds: float
    face: GreyFace
    flicker: float  # coarse, in the upper face against outside the face
    jitter: float | None
    noise: float  # the fine change of the cheeks, in grey levels


def frames_in_a_row(scene: Scene) -> list[Picture]:
    """Three that end with this one, or none if the frame rate gives no such."""
    pictures: list[Picture] = [scene.picture]
    later = scene.seconds
    for back, seconds in enumerate(scene.earlier_seconds, 1):
        if len(pictures) < 3 and MIN_FRAME_SECONDS <= later - seconds <= MAX_FRAME_SECONDS:
            pictures.insert(0, scene.earlier(back))
            later = seconds
    return pictures if len(pictures) == 3 else []


def moment_of(seconds: float, frames: Sequence[Picture], landmarks: Array, cover: Cover, last: Moment | None) -> Moment:
    square = face_square(landmarks)
    change = Change(*(GreyFace.of(frame, landmarks, square, cover) for frame in frames))
    eyes, outside = (level(change.coarse_jump, m, COARSE_NOISE) for m in (change.regions.eyes, change.regions.outside))
    jitter = None
    if last and square.side >= _LEAST_JITTER_PIXELS and _LAG_SECONDS[0] <= seconds - last.seconds <= _LAG_SECONDS[1]:
        jitter = jitter_of(change, last.face)
    on_cheeks = np.abs(change.fine_jump)[change.regions.cheeks > 0]
    return Moment(seconds, change.now, eyes - outside, jitter, float(np.median(on_cheeks)) if on_cheeks.size else 0.0)


def flicker_signals(moments: Sequence[Moment]) -> list[Signal]:
    if len(moments) < _FEWEST_MOMENTS:
        return []
    logits = {"face_flicker": (float(np.median([moment.flicker for moment in moments])) - _EVEN) * _LOGITS_PER_UNIT}
    if (jitter := jitter_logit([moment.jitter for moment in moments if moment.jitter is not None])) is not None:
        logits["face_jitter"] = jitter
    return signals_from(**logits)
