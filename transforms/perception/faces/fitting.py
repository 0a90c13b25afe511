"""Faces that stand one way up: found by MTCNN at a reduced size, then outlined by Face Mesh at full size."""

import math
from typing import NamedTuple

import numpy as np

from deepsift.serving.locators import face_mesh
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.media.lazy_image import Picture, shrunk
from deepsift.transforms.perception.faces import topology
from deepsift.transforms.perception.faces.crops import Square, square_around, tilt
from deepsift.transforms.perception.faces.mtcnn import detect_faces

MIN_FACE_PIXELS = 40
_SEARCH_PIXELS = 270  # the shorter side: a quarter of 1080p
_LONGEST_SEARCH_PIXELS = 8192  # bounds the memory that a long strip takes
_MIN_SEARCHED_FACE_PIXELS = 20
_MIN_CONFIDENCE = 0.9
_MESH_PIXELS = 192
_MESH_MARGIN = 1.5
_CLEAR_PRESENCE = 12  # most faces give over 20, and a mesh that is fitted upside down gives under 11
_MAX_LEAN = math.radians(50)


class Face(NamedTuple):
    landmarks: Array  # 468 × 2, in pixels
    turns: int  # the quarter turns of the picture, anticlockwise, at which it was found
    confidence: float  # MTCNN's
    is_clear: bool  # Face Mesh is sure of it, and it is about upright at those turns


def search_image(picture: Picture) -> Image:
    height, width = picture.shape[:2]
    shrink = _shrink(picture)
    return shrunk(picture, (max(1, round(width / shrink)), max(1, round(height / shrink))))


def faces_at(picture: Picture, small: Image, turns: int, most: int, *, only_large: bool = False) -> list[Face]:
    """The largest faces that MTCNN sees once `small`, the search image, is turned. `only_large` costs a quarter."""
    shrink = _shrink(picture)
    smallest = max(_MIN_SEARCHED_FACE_PIXELS, MIN_FACE_PIXELS / shrink) * (2 if only_large else 1)
    detections = detect_faces(np.ascontiguousarray(np.rot90(small, turns)), smallest)
    faces: list[Face] = []
    for found in sorted(detections, key=lambda found: found.box[1] - found.box[3]):
        if found.confidence < _MIN_CONFIDENCE or len(faces) == most:
            continue
        corners, eyes = (_turned_back(points, small, turns) for points in (found.box.reshape(2, 2), found.eyes))
        start, end = corners * shrink
        square = Square((start + end) / 2, _MESH_MARGIN * abs(end - start).max(), tilt(eyes))
        if face := _face_in(picture, square, turns, found.confidence):
            faces.append(face)
    return faces


def found_again(picture: Picture, face: Face) -> Face | None:
    """A face of an earlier frame, if it is clearly still about there."""
    again = _face_in(picture, square_around(face.landmarks, _MESH_MARGIN), face.turns, face.confidence)
    return again if again and again.is_clear else None


def refit(picture: Picture, landmarks: Array) -> tuple[Array, float]:
    """A mesh that is placed by earlier landmarks, and the logit that a face is there."""
    return _fit_mesh(picture, square_around(landmarks, _MESH_MARGIN))


def _face_in(picture: Picture, square: Square, turns: int, confidence: float) -> Face | None:
    landmarks, presence = _fit_mesh(picture, square)
    if presence >= 0:  # The square was rough. A second fit, placed by the first, makes the crops steady.
        landmarks, presence = refit(picture, landmarks)
    lean = math.remainder(tilt(landmarks[topology.OUTER_EYE_CORNERS]) - turns * math.pi / 2, math.tau)
    is_clear = presence > _CLEAR_PRESENCE and abs(lean) < _MAX_LEAN
    return Face(landmarks, turns, confidence, is_clear) if presence >= 0 else None


def _shrink(picture: Picture) -> float:
    height, width = picture.shape[:2]
    return max(1.0, int(min(height, width)) / _SEARCH_PIXELS, int(max(height, width)) / _LONGEST_SEARCH_PIXELS)


def _turned_back(points: Array, image: Image, turns: int) -> Array:
    """Where points of the turned image lie in the image."""
    (x, y), (height, width) = points.T, image.shape[:2]
    return np.column_stack([(x, y), (width - y, x), (width - x, height - y), (y, height - x)][turns])


def _fit_mesh(picture: Picture, square: Square) -> tuple[Array, float]:
    points, presence = face_mesh().run(None, {"crops": square.cut(picture, _MESH_PIXELS)[None]})
    return square.points_in_picture(points[0, :, :2] - 0.5, _MESH_PIXELS), presence.item()
