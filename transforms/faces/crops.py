"""Upright square crops placed by landmarks. Training and scanning both cut them here."""

from dataclasses import dataclass

import cv2
import numpy as np

from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.faces import topology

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
        linear = _rotation(-self.radians) * size / self.side
        return np.column_stack([linear, (size - 1) / 2 - linear @ self.centre])

    def cut(self, image: Image, size: int) -> Image:
        # Warping does not average, so a large square is cut at a multiple and then reduced.
        larger = size * max(1, round(self.side / size))
        crop = cv2.warpAffine(image, self.to_crop(larger), (larger, larger), borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA)

    def points_in_crop(self, points: Array, size: int) -> Array:
        matrix = self.to_crop(size)
        return np.asarray(points @ matrix[:, :2].T + matrix[:, 2], np.float32)

    def points_in_picture(self, points: Array, size: int) -> Array:
        offsets = (points - (size - 1) / 2) * self.side / size
        return np.asarray(offsets @ _rotation(self.radians).T + self.centre, np.float32)


def tilt(eyes: Array) -> float:
    across, down = eyes[1] - eyes[0]
    return float(np.arctan2(down, across))


def square_around(landmarks: Array, margin: float) -> Square:
    """The square that levels the eyes and holds all landmarks, `margin` times over."""
    radians = tilt(landmarks[topology.OUTER_EYE_CORNERS])
    level = landmarks @ _rotation(radians)
    low, high = level.min(axis=0), level.max(axis=0)
    return Square(_rotation(radians) @ (low + high) / 2, float(margin * (high - low).max()), radians)


def face_square(landmarks: Array) -> Square:
    return square_around(landmarks, _FACE_MARGIN)


def face_crop(image: Image, landmarks: Array) -> Image:
    return face_square(landmarks).cut(image, FACE_PIXELS)


def _rotation(radians: float) -> Array:
    cos, sin = np.cos(radians), np.sin(radians)
    return np.array([[cos, -sin], [sin, cos]])
