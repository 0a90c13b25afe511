"""How a face changes around a sampled frame."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.detectors.face.jitter import jitter_of
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces.change import MAX_FRAME_SECONDS, MIN_FRAME_SECONDS, Change, GreyFace
from deepsift.transforms.perception.faces.cover import Cover
from deepsift.transforms.perception.faces.crops import face_square
from deepsift.transforms.perception.scenes import Scene

_LAG_SECONDS = (0.24, 0.6)  # the least and the most between two sampled frames that are compared


class Motion(NamedTuple):
    seconds: float
    face: GreyFace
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


def motion_of(seconds: float, frames: Sequence[Picture], landmarks: Array, cover: Cover, last: Motion | None) -> Motion:
    square = face_square(landmarks)
    change = Change(*(GreyFace.of(frame, landmarks, square, cover) for frame in frames))
    jitter = None
    if last and _LAG_SECONDS[0] <= seconds - last.seconds <= _LAG_SECONDS[1]:
        jitter = jitter_of(change, last.face)
    on_cheeks = np.abs(change.fine_jump)[change.cheeks > 0]
    return Motion(seconds, change.now, jitter, float(np.median(on_cheeks)) if on_cheeks.size else 0.0)
