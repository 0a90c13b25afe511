"""How a face changes from frame to frame in ways that no movement explains.

A forger draws each frame anew, so the drawn part flickers. Poor video flickers everywhere, so each measure compares
two levels within one face.
"""

import threading
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces import topology
from deepsift.transforms.perception.faces.cover import Cover, cut_uncovered
from deepsift.transforms.perception.faces.crops import Square
from deepsift.transforms.perception.faces.regions import hull_mask

MIN_FRAME_SECONDS = 0.027  # frames that follow sooner are left out; over half the maximum, some rates would give none
MAX_FRAME_SECONDS = 0.055  # under 18 a second, genuine lips outrun the optical flow too

_PIXELS = 96
_PLACES = np.indices((_PIXELS, _PIXELS), np.float32)[::-1].transpose(1, 2, 0).copy()
_ROWS = np.arange(_PIXELS)[:, None]
_TEXT_REACH = 7  # rows around a caption in which it misleads the optical flow
_LIPS = topology.OUTER_LIPS + topology.INNER_LIPS
_LEAST_MOVEMENT = 0.35  # pixels of the crop; a photograph, or a mouth at rest, changes by noise alone
_local = threading.local()


class GreyFace(NamedTuple):
    image: Array
    landmarks: Array
    text: Array | None = None  # the pixels under a caption

    @classmethod
    def of(cls, picture: Picture, landmarks: Array, square: Square, cover: Cover | None) -> "GreyFace":
        grey = cv2.cvtColor(cut_uncovered(picture, square, _PIXELS, cover), cv2.COLOR_RGB2GRAY)
        text = cover.text_in(square, _PIXELS) if cover and cover.has_text else None
        return cls(grey, square.points_in_crop(landmarks, _PIXELS), text)


class Change:
    """A frame, and those before and after it as optical flow moves them onto it. Masks leave captions out."""

    def __init__(self, before: GreyFace, now: GreyFace, after: GreyFace) -> None:
        self.now, self.grey = now, now.image.astype(np.float32)
        self.neighbours = [followed(other, now) for other in (before, after)]
        self._is_clear = _without_text((before, now, after))
        # A steady change, such as that of the light, cancels between the frame before and the frame after.
        self.jump = (self.neighbours[0] + self.neighbours[1]) / 2 - self.grey
        self.fine_jump = self.jump - blurred(self.jump, 1)

    @cached_property
    def face(self) -> Array:
        return self._hull(topology.JAW + topology.FOREHEAD, -3)

    @cached_property
    def eyes(self) -> Array:
        """The band from the brows to mid-nose."""
        heights = self.now.landmarks[:, 1]
        top, bottom = heights[topology.BROWS].min() - 3, heights[topology.UNDER_NOSE] - 12
        return np.asarray(self.face * ((top < _ROWS) & (bottom > _ROWS)))

    @cached_property
    def mouth(self) -> Array:
        """With the skin around it."""
        return self._hull(topology.OUTER_LIPS, 6)

    @cached_property
    def cheeks(self) -> Array:
        """The skin below the eyes."""
        eyes = self._hull(topology.LEFT_EYE + topology.RIGHT_EYE + topology.BROWS, 3)
        skin = self.face * (1 - eyes) * (1 - self._hull(topology.OUTER_LIPS, 3))
        return np.asarray(skin * (self.now.landmarks[topology.NOSE_BRIDGE, 1] < _ROWS))

    def _hull(self, points: list[int], grown: int) -> Array:
        return np.asarray(hull_mask(self.now.landmarks[points], _PIXELS, grown) * self._is_clear)


def lips_moved(earlier: GreyFace, later: GreyFace) -> bool:
    return bool(np.sqrt((later.landmarks[_LIPS] - earlier.landmarks[_LIPS]).var(axis=0).sum()) >= _LEAST_MOVEMENT)


def blurred(values: Array, pixels: float) -> Array:
    return cv2.GaussianBlur(values, (0, 0), pixels)


def followed(other: GreyFace, now: GreyFace) -> Array:
    """The other frame, moved onto this one."""
    if not hasattr(_local, "flow"):
        _local.flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        _local.flow.setFinestScale(1)
    origins = _PLACES + _local.flow.calc(now.image, other.image, None)
    return cv2.remap(other.image.astype(np.float32), origins, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)


def _without_text(faces: Sequence[GreyFace]) -> Array:
    is_clear = np.ones((_PIXELS, _PIXELS), np.uint8)
    for text in (face.text for face in faces if face.text is not None):
        is_clear[cv2.dilate(text.astype(np.uint8), np.ones((_TEXT_REACH, 1), np.uint8)) > 0] = 0
    return is_clear
