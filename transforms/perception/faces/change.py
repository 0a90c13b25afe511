"""How a face changes from frame to frame in ways that no movement explains.

A forger draws each frame anew, so the drawn part flickers. Poor video flickers everywhere, so each measure is the
logarithm of a ratio within one face.
"""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from deepsift.transforms.arrays import Array
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces import topology
from deepsift.transforms.perception.faces.cover import Cover, cut_uncovered
from deepsift.transforms.perception.faces.crops import Square
from deepsift.transforms.perception.faces.regions import hull_mask

MIN_FRAME_SECONDS = 0.031  # about 30 frames a second are enough
MAX_FRAME_SECONDS = 0.055  # under 18 a second, genuine lips outrun the optical flow too

_PIXELS = 96
_PLACES = np.indices((_PIXELS, _PIXELS), np.float32)[::-1].transpose(1, 2, 0).copy()
_TEXT_REACH = 7  # rows around a caption in which it misleads the optical flow
_NOISE, _COARSE_NOISE, _FINE_NOISE = 0.3, 0.1, 0.2  # grey levels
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


class Change(NamedTuple):
    mouth: float  # around the mouth against around the eyes, each for the strength of its edges
    teeth: float  # between the lips against around the eyes
    shimmer: float  # around the mouth, coarse against fine
    face: float  # coarse, in the upper face against outside the face


_EVEN = Change(mouth=0.62, teeth=1.4, shimmer=0.15, face=0.5)
_LOGITS_PER_UNIT = Change(mouth=5.5, teeth=3.0, shimmer=4.0, face=3.3)


def change_of(before: GreyFace, now: GreyFace, after: GreyFace) -> Change:
    """From three frames in a row."""
    grey = now.image.astype(np.float32)
    errors = [_followed(other, now) - grey for other in (before, after)]
    unexplained = (np.abs(errors[0]) + np.abs(errors[1])) / 2
    # A steady change, such as that of the light, cancels between the frame before and the frame after.
    jump = (errors[0] + errors[1]) / 2
    mouth, teeth, eyes, outside, face = _regions(now.landmarks) * _without_text((before, now, after))
    coarse = cv2.GaussianBlur(jump, (0, 0), 2)
    fine = jump - cv2.GaussianBlur(jump, (0, 0), 1)
    # Any misalignment shows most at edges.
    edges = np.hypot(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)) / 8

    def level(values: Array, mask: Array, noise: float) -> float:
        return float(np.log(cv2.mean(np.abs(values), mask)[0] + noise))

    at_eyes = level(unexplained, eyes, _NOISE)
    return Change(
        mouth=level(unexplained, mouth, _NOISE) - at_eyes - level(edges, mouth, 1) + level(edges, eyes, 1),
        teeth=level(unexplained, teeth, _NOISE) - at_eyes,
        shimmer=level(coarse - cv2.mean(coarse, face)[0], mouth, _COARSE_NOISE) - level(fine, mouth, _FINE_NOISE),
        face=level(coarse, eyes, _COARSE_NOISE) - level(coarse, outside, _COARSE_NOISE),
    )


def change_logits(changes: Sequence[Change]) -> Change:
    """The median of each measure, on a scale on which genuine faces have about -1.5 and a deviation of 1."""
    return Change(*((np.median(changes, axis=0) - _EVEN) * _LOGITS_PER_UNIT).tolist())


def _followed(other: GreyFace, now: GreyFace) -> Array:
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


def _regions(landmarks: Array) -> Array:
    """Masks of the mouth, of the teeth, of the band from the brows to mid-nose, of the surroundings and of the face."""
    rows, outline = np.arange(_PIXELS)[:, None], landmarks[topology.JAW + topology.FOREHEAD]
    band = (rows > landmarks[topology.BROWS, 1].min() - 3) & (rows < landmarks[topology.UNDER_NOSE, 1] - 12)
    face = hull_mask(outline, _PIXELS, -3)
    mouth, teeth = (
        hull_mask(landmarks[topology.OUTER_LIPS], _PIXELS, 6),
        hull_mask(landmarks[topology.INNER_LIPS], _PIXELS, 1),
    )
    return np.stack([mouth, teeth, face * band, 1 - hull_mask(outline, _PIXELS, 3), face])
