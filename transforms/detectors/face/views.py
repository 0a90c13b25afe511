"""Whether a face is clear enough to be judged, and the close-up that is taken of a large one."""

from collections.abc import Sequence

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces import topology
from deepsift.transforms.perception.faces.change import blurred
from deepsift.transforms.perception.faces.cover import Cover, cut_uncovered
from deepsift.transforms.perception.faces.crops import FACE_PIXELS, Square, face_square

COVERED = "face_covered"
CLOSE_UP_FROM_PIXELS = 180  # a smaller face has no detail that the whole crop lacks
CLOSE_UP_SHARE = 0.72

# Below these, the networks tell forged from genuine faces hardly better than chance.
_LEAST_PIXELS = 56
_LEAST_DETAIL = 1.5  # grey levels, at that size

_INNER_FACE = np.s_[12:48, 14:42]
_SKIN = np.s_[40:200, 50:174]
_GRAINY_FROM = 1.0  # grey levels, in the smoothest tenth of the face; most video has half of that
_NOISY_FROM = 0.5  # grey levels between frames; the pores of a sharp face look like grain, but stay in place


def clear_crop(picture: Picture, landmarks: Array, cover: Cover) -> Image | str:
    """Or the reason to abstain."""
    if (square := face_square(landmarks)).side < _LEAST_PIXELS:
        return "face_too_small"
    crop = cut_uncovered(picture, square, FACE_PIXELS, cover)
    small = cv2.resize(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), (_LEAST_PIXELS,) * 2, interpolation=cv2.INTER_AREA)
    grey = small.astype(np.float32)
    if (grey - blurred(grey, 1))[_INNER_FACE].std() < _LEAST_DETAIL:
        return "face_unclear"  # even if it seems covered, as a dark or blurred mouth often does
    return COVERED if cover.hides_face else crop


def is_grainy(crops: Sequence[Image], noises: Sequence[float]) -> bool:
    """A video codec turns grain into blotches, which look like a latent decoder's texture and which jitter."""

    def floor(crop: Image) -> float:
        grey = cv2.cvtColor(crop[_SKIN], cv2.COLOR_RGB2GRAY).astype(np.float32)
        return float(np.quantile(cv2.blur((grey - blurred(grey, 1)) ** 2, (9, 9))[::4, ::4], 0.1))

    return bool(noises and np.median(noises) > _NOISY_FROM and np.median(list(map(floor, crops))) > _GRAINY_FROM**2)


def close_up_square(landmarks: Array) -> Square | None:
    """From the eyes to the chin, where a generator must invent the most."""
    face = face_square(landmarks)
    middle = (face.centre + landmarks[topology.OUTER_LIPS].mean(axis=0)) / 2
    return Square(middle, CLOSE_UP_SHARE * face.side, face.radians) if face.side >= CLOSE_UP_FROM_PIXELS else None
