"""The mouth in one frame: whether it can be judged, its crop, and its measures."""

import cv2
import numpy as np

from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.faces import topology
from deepsift.transforms.faces.crops import Square, face_square

MOUTH_PIXELS = 128
OPENING = 0  # the first of the measures
LIP_MEASURES = 7  # the rest describe the brows and eyes
FACE_MEASURES = 10

_SHARE_OF_FACE = 0.75  # a tight crop loses the untouched skin that a forged mouth fails to match
_MIN_FACE_PIXELS = 64
_MAX_TURN = 0.75  # of the nose from the middle of the face: at 0.5, a three-quarter view, it meets the cheek's edge


def why_unusable(landmarks: Array) -> str | None:
    if face_square(landmarks).side < _MIN_FACE_PIXELS:
        return "mouth_too_small"
    left, right = landmarks[topology.CHEEK_EDGES]
    along = (landmarks[topology.UNDER_NOSE] - left) @ (right - left) / ((right - left) @ (right - left))
    return "face_in_profile" if abs(along - 0.5) > _MAX_TURN else None


def mouth_square(landmarks: Array) -> Square:
    face = face_square(landmarks)
    return Square(
        landmarks[[topology.UNDER_NOSE, *topology.OUTER_UPPER_LIP]].mean(axis=0),
        _SHARE_OF_FACE * face.side,
        face.radians,
    )


def mouth_crop(image: Image, landmarks: Array) -> Image:
    return mouth_square(landmarks).cut(image, MOUTH_PIXELS)


def measure_face(image: Image, landmarks: Array) -> Array:
    """Distances between keypoints, as shares of the face's size, and the shade between the lips."""
    face = face_square(landmarks)
    down = np.array([-np.sin(face.radians), np.cos(face.radians)])

    def length(ends: list[int]) -> float:
        return float(np.linalg.norm(landmarks[ends[0]] - landmarks[ends[1]]))

    def drop(upper: list[int], lower: list[int]) -> float:
        return float((landmarks[lower].mean(axis=0) - landmarks[upper].mean(axis=0)) @ down) / size

    size = (length(topology.CHEEK_EDGES) + length([topology.HAIRLINE, topology.UNDER_NOSE])) / 1.5
    lips = Square(landmarks[topology.OUTER_LIPS[::3]].mean(axis=0), 0.45 * face.side, face.radians)
    grey = cv2.cvtColor(lips.cut(image, 32), cv2.COLOR_RGB2GRAY).astype(np.float32)
    grey /= grey.mean() + 1
    return np.array(
        [
            drop(topology.INNER_UPPER_LIP, topology.INNER_LOWER_LIP),
            drop(topology.OUTER_UPPER_LIP, topology.OUTER_LOWER_LIP),
            length(topology.MOUTH_CORNERS) / size,
            drop([topology.UNDER_NOSE], [topology.CHIN]),
            drop([topology.UNDER_NOSE], topology.OUTER_UPPER_LIP),
            -grey[12:20, 11:21].mean(),
            grey[11:21, 10:22].std(),
            drop(topology.BROWS, [topology.NOSE_BRIDGE]),
            drop(topology.UPPER_EYELIDS, topology.LOWER_EYELIDS),
            drop(topology.MOUTH_CORNERS, topology.INNER_UPPER_LIP),
        ],
        np.float32,
    )
