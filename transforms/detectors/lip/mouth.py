"""The mouth in one frame: whether it can be judged, its crop, and its measures."""

import math

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces import topology
from deepsift.transforms.perception.faces.crops import Square, face_square

MOUTH_PIXELS = 128
OPENING = 0  # the first of the measures
LIP_MEASURES = 7  # the rest describe the brows and eyes
FACE_MEASURES = 10

_SHARE_OF_FACE = 0.75  # a tight crop loses the untouched skin that a forged mouth fails to match
_MIN_FACE_PIXELS = 64
_MAX_TURN = 0.75  # of the nose from the middle of the face: at 0.5, a three-quarter view, it meets the cheek's edge


def _mean_of(points: list[int]) -> Array:
    """The weights that average these landmarks."""
    return np.bincount(points, minlength=topology.LANDMARKS) / len(points)


_ABOVE_MOUTH = _mean_of([topology.UNDER_NOSE, *topology.OUTER_UPPER_LIP])
_MIDDLE_OF_MOUTH = _mean_of(topology.OUTER_LIPS[::3])
_LENGTHS = np.array(
    [
        _mean_of([start]) - _mean_of([end])
        for start, end in (topology.MOUTH_CORNERS, topology.CHEEK_EDGES, [topology.HAIRLINE, topology.UNDER_NOSE])
    ]
)
_DROPS = np.array(
    [
        _mean_of(lower) - _mean_of(upper)
        for upper, lower in (
            (topology.INNER_UPPER_LIP, topology.INNER_LOWER_LIP),
            (topology.OUTER_UPPER_LIP, topology.OUTER_LOWER_LIP),
            ([topology.UNDER_NOSE], [topology.CHIN]),
            ([topology.UNDER_NOSE], topology.OUTER_UPPER_LIP),
            (topology.BROWS, [topology.NOSE_BRIDGE]),
            (topology.UPPER_EYELIDS, topology.LOWER_EYELIDS),
            (topology.MOUTH_CORNERS, topology.INNER_UPPER_LIP),
        )
    ]
)


def why_unusable(landmarks: Array) -> str | None:
    if face_square(landmarks).side < _MIN_FACE_PIXELS:
        return "mouth_too_small"
    left, right = landmarks[topology.CHEEK_EDGES]
    along = (landmarks[topology.UNDER_NOSE] - left) @ (right - left) / ((right - left) @ (right - left))
    return "face_in_profile" if abs(along - 0.5) > _MAX_TURN else None


def mouth_square(landmarks: Array, face: Square | None = None) -> Square:
    face = face or face_square(landmarks)
    return Square(_ABOVE_MOUTH @ landmarks, _SHARE_OF_FACE * face.side, face.radians)


def mouth_crop(picture: Picture, landmarks: Array, face: Square | None = None) -> Image:
    return mouth_square(landmarks, face).cut(picture, MOUTH_PIXELS)


def measure_face(picture: Picture, landmarks: Array, face: Square) -> Array:
    """Distances between keypoints, as shares of the face's size, and the shade between the lips."""
    mouth_width, face_width, face_height = np.hypot(*(_LENGTHS @ landmarks).T)
    size = (face_width + face_height) / 1.5
    drops = _DROPS @ landmarks @ (-math.sin(face.radians), math.cos(face.radians)) / size
    lips = Square(_MIDDLE_OF_MOUTH @ landmarks, 0.45 * face.side, face.radians)
    grey = cv2.cvtColor(lips.cut(picture, 32), cv2.COLOR_RGB2GRAY)
    level = cv2.mean(grey)[0] + 1
    shade, contrast = cv2.mean(grey[12:20, 11:21])[0] / level, cv2.meanStdDev(grey[11:21, 10:22])[1].item() / level
    return np.array([*drops[:2], mouth_width / size, *drops[2:4], -shade, contrast, *drops[4:]], np.float32)
