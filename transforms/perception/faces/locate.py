"""The landmarks of the faces in a picture, whichever way up they stand.

MTCNN sees only faces that are about upright, and now and then takes an upside-down face for an upright one.
"""

import math

import numpy as np

from deepsift.transforms.arrays import Array
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces.boxes import bounds, overlap
from deepsift.transforms.perception.faces.fitting import Face, faces_at, refit, search_image

_TURNS = range(4)
_ALL_TURNS_EVERY_SECONDS = 2.0
_SAME_FACE_OVERLAP = 0.5


class FaceSearch:
    """For one picture track. It searches upright and at the turns that have lately shown a face."""

    def __init__(self) -> None:
        self._turns = {0}
        self._tried_all_at = -math.inf

    def landmarks(self, picture: Picture, most: int, seconds: float) -> list[Array]:
        """Those of the `most` largest faces, largest first."""
        small = search_image(picture)
        faces = [face for turns in sorted(self._turns) for face in faces_at(picture, small, turns, most)]
        if seconds - self._tried_all_at >= _ALL_TURNS_EVERY_SECONDS:
            only_large = any(face.is_clear for face in faces)
            for turns in (turns for turns in _TURNS if turns not in self._turns):
                found = faces_at(picture, small, turns, most, only_large=only_large)
                faces += (face for face in found if face.is_clear)
            self._turns, self._tried_all_at = {0}, seconds
        faces = _each_once(faces)
        self._turns |= {face.turns for face in faces}
        return sorted((face.landmarks for face in faces), key=lambda points: -np.ptp(points, axis=0).max())[:most]


def locate_faces(picture: Picture, most: int = 1) -> list[Array]:
    """The landmarks (468 × 2, in pixels) of the `most` largest faces, largest first."""
    return FaceSearch().landmarks(picture, most, 0.0)


def follow_face(picture: Picture, earlier: Array) -> Array | None:
    """The landmarks of the face that was at `earlier` a moment ago, or None if it has gone."""
    landmarks, presence = refit(picture, earlier)
    return landmarks if presence >= 0 else None


def _each_once(faces: list[Face]) -> list[Face]:
    """Of a face that was found at several turns, the best fit."""
    kept: list[Face] = []
    for face in sorted(faces, key=lambda face: (face.is_clear, face.confidence), reverse=True):
        rivals = np.array([bounds(other.landmarks) for other in kept if other.turns != face.turns]).reshape(-1, 4)
        if not (overlap(bounds(face.landmarks), rivals, of_smaller=True) > _SAME_FACE_OVERLAP).any():
            kept.append(face)
    return kept
