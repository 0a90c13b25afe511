"""The landmarks of the faces in a picture, whichever way up they stand.

MTCNN sees only faces that are about upright, and now and then takes an upside-down face for an upright one.
"""

import math

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces.boxes import bounds, overlap
from deepsift.transforms.perception.faces.fitting import Face, faces_at, found_again, refit, search_image

_TURNS = range(4)
_SEARCH_EVERY_SECONDS, _ALL_TURNS_EVERY_SECONDS = 0.95, 2.0
_THUMBNAIL, _THUMBNAIL_STEP = (16, 16), 4
_CHANGED_FROM = 12  # grey levels, on average over the thumbnail
_SAME_FACE_OVERLAP = 0.5


class FaceSearch:
    """For one picture track. It searches upright and at the turns that have lately shown a face.

    MTCNN costs ten times as much as Face Mesh. So for a second after a search, unless the picture changes or a face is
    lost, the faces that it found are only followed.
    """

    def __init__(self) -> None:
        self._turns = {0}
        self._searched_at = self._tried_all_at = -math.inf
        self._searched: Array = np.empty(0, np.uint8)  # that frame's thumbnail
        self._faces: list[Face] = []

    def landmarks(self, picture: Picture, most: int, seconds: float) -> list[Array]:
        """Those of the `most` largest faces, largest first."""
        small = search_image(picture)
        thumbnail = cv2.resize(small[::_THUMBNAIL_STEP, ::_THUMBNAIL_STEP], _THUMBNAIL, interpolation=cv2.INTER_AREA)
        is_due = seconds - self._searched_at >= _SEARCH_EVERY_SECONDS or _differ(thumbnail, self._searched)
        if is_due or (faces := self._followed(picture)) is None:
            faces = self._search(picture, small, most, seconds)
            self._searched, self._searched_at = thumbnail, seconds
        self._faces = sorted(faces, key=lambda face: -np.ptp(face.landmarks, axis=0).max())[:most]
        return [face.landmarks for face in self._faces]

    def _followed(self, picture: Picture) -> list[Face] | None:
        faces: list[Face] = []
        for earlier in self._faces:
            if not earlier.is_clear or not (face := found_again(picture, earlier)) or _is_among(face, faces):
                return None
            faces.append(face)
        return faces

    def _search(self, picture: Picture, small: Image, most: int, seconds: float) -> list[Face]:
        faces = [face for turns in sorted(self._turns) for face in faces_at(picture, small, turns, most)]
        if seconds - self._tried_all_at >= _ALL_TURNS_EVERY_SECONDS:
            only_large = any(face.is_clear for face in faces)
            for turns in (turns for turns in _TURNS if turns not in self._turns):
                found = faces_at(picture, small, turns, most, only_large=only_large)
                faces += (face for face in found if face.is_clear)
            self._turns, self._tried_all_at = {0}, seconds
        faces = _each_once(faces)
        self._turns |= {face.turns for face in faces}
        return faces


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
        if not _is_among(face, [other for other in kept if other.turns != face.turns]):
            kept.append(face)
    return kept


def _is_among(face: Face, others: list[Face]) -> bool:
    boxes = np.array([bounds(other.landmarks) for other in others]).reshape(-1, 4)
    return bool((overlap(bounds(face.landmarks), boxes, of_smaller=True) > _SAME_FACE_OVERLAP).any())


def _differ(thumbnail: Image, other: Image) -> bool:
    return bool(cv2.absdiff(thumbnail, other).mean() > _CHANGED_FROM)
