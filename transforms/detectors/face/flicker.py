"""Flicker: a face that is drawn anew for each frame jumps against its surroundings."""

from collections.abc import Sequence

from deepsift.transforms.arrays import Array
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces.change import (
    MAX_FRAME_SECONDS,
    MIN_FRAME_SECONDS,
    Change,
    GreyFace,
    change_logits,
    change_of,
)
from deepsift.transforms.perception.faces.cover import Cover
from deepsift.transforms.perception.faces.crops import face_square
from deepsift.transforms.perception.scenes import Scene
from deepsift.transforms.results.record import Signal
from deepsift.transforms.signals import signals_from

_FEWEST_CHANGES = 4


def frames_in_a_row(scene: Scene) -> list[Picture]:
    """Three that end with this one, or none if the frame rate gives no such."""
    pictures: list[Picture] = [scene.picture]
    later = scene.seconds
    for back, seconds in enumerate(scene.earlier_seconds, 1):
        if len(pictures) < 3 and MIN_FRAME_SECONDS <= later - seconds <= MAX_FRAME_SECONDS:
            pictures.insert(0, scene.earlier(back))
            later = seconds
    return pictures if len(pictures) == 3 else []


def change_at(frames: Sequence[Picture], landmarks: Array, cover: Cover) -> Change | None:
    square = face_square(landmarks)
    return change_of(*(GreyFace.of(frame, landmarks, square, cover) for frame in frames)) if frames else None


def flicker_signals(changes: Sequence[Change]) -> list[Signal]:
    return signals_from(face_flicker=change_logits(changes).face) if len(changes) >= _FEWEST_CHANGES else []
