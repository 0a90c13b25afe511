"""Upright square crops placed by landmarks. Training and scanning both cut them here."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces import topology

FACE_PIXELS = 224
_FACE_MARGIN = 1.08


@dataclass(frozen=True)
class Square:
    """A square in a picture, turned by `radians`."""

    centre: Array
    side: float
    radians: float

    def to_crop(self, size: int) -> Array:
        """The 2×3 map from the picture to a crop of `size` pixels."""
        cos, sin = math.cos(self.radians) * size / self.side, math.sin(self.radians) * size / self.side
        (x, y), middle = self.centre.tolist(), (size - 1) / 2
        return np.array([[cos, sin, middle - cos * x - sin * y], [-sin, cos, middle + sin * x - cos * y]])

    def cut(self, picture: Picture, size: int) -> Image:
        rows, columns = self._covered(*picture.shape[:2])
        # Warping does not average, so a large square is cut at a multiple and then reduced.
        larger = size * max(1, round(self.side / size))
        matrix = self.to_crop(larger)
        matrix[:, 2] += matrix[:, :2] @ (columns.start, rows.start)
        crop = cv2.warpAffine(picture[rows, columns], matrix, (larger, larger), borderMode=cv2.BORDER_REPLICATE)
        return crop if larger == size else cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA)

    def _covered(self, height: int, width: int) -> list[slice]:
        """The rows and columns under the square. Never empty, even if it lies outside the picture."""
        reach = self.side * (abs(math.cos(self.radians)) + abs(math.sin(self.radians))) / 2 + 2
        spans = []
        for centre, size in zip(self.centre.tolist()[::-1], (height, width), strict=True):
            start = min(max(0, int(centre - reach)), size - 1)
            spans.append(slice(start, min(max(start + 1, int(centre + reach) + 1), size)))
        return spans

    def points_in_crop(self, points: Array, size: int) -> Array:
        matrix = self.to_crop(size)
        return np.asarray(points @ matrix[:, :2].T + matrix[:, 2], np.float32)

    def points_in_picture(self, points: Array, size: int) -> Array:
        offsets = (points - (size - 1) / 2) * self.side / size
        return np.asarray(offsets @ _rotation(self.radians).T + self.centre, np.float32)


def tilt(eyes: Array) -> float:
    across, down = eyes[1] - eyes[0]
    return math.atan2(down, across)


def square_around(landmarks: Array, margin: float) -> Square:
    """The square that levels the eyes and holds all landmarks, `margin` times over."""
    radians = tilt(landmarks[topology.OUTER_EYE_CORNERS])
    rotation = _rotation(radians)
    level = rotation.T @ landmarks.T
    low, high = level.min(axis=1), level.max(axis=1)
    return Square(rotation @ (low + high) / 2, float(margin * (high - low).max()), radians)


def face_square(landmarks: Array) -> Square:
    return square_around(landmarks, _FACE_MARGIN)


def face_crop(picture: Picture, landmarks: Array) -> Image:
    return face_square(landmarks).cut(picture, FACE_PIXELS)


def _rotation(radians: float) -> Array:
    cos, sin = math.cos(radians), math.sin(radians)
    return np.array([[cos, -sin], [sin, cos]])
