"""Flicker: a mouth that is drawn anew for each frame changes in ways that no movement explains."""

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

_PIXELS = 96
_MAX_GAP_SECONDS = 0.055  # under 18 fps, genuine lips outrun the optical flow too
_FEWEST_PAIRS, _MOST_PAIRS = 10, 32
_TEXT_REACH = 7  # rows around a caption in which it misleads the optical flow
_NOISE_FLOOR = 0.3  # grey levels
_EVEN_RATIO, _LOGITS_PER_RATIO = 0.45, 6


class GreyFace(NamedTuple):
    image: Array
    landmarks: Array
    text: Array | None = None  # the pixels under a caption

    @classmethod
    def of(cls, picture: Picture, landmarks: Array, square: Square, cover: Cover | None) -> "GreyFace":
        grey = cv2.cvtColor(cut_uncovered(picture, square, _PIXELS, cover), cv2.COLOR_RGB2GRAY)
        text = cover.text_in(square, _PIXELS) if cover and cover.has_text else None
        return cls(grey, square.points_in_crop(landmarks, _PIXELS), text)


def flicker_logit(seconds: Array, faces: Sequence[GreyFace]) -> float | None:
    """From the log ratio of unexplained change around the mouth to that around the eyes.

    None if too few frames follow each other closely.
    """
    firsts = np.flatnonzero(np.diff(seconds) <= _MAX_GAP_SECONDS)
    if len(firsts) < _FEWEST_PAIRS:
        return None
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    flow.setFinestScale(0)
    chosen = [part[0] for part in np.array_split(firsts, min(_MOST_PAIRS, len(firsts)))]
    ratios = [_log_ratio(faces[first], faces[first + 1], flow) for first in chosen]
    return _LOGITS_PER_RATIO * (float(np.median(ratios)) - _EVEN_RATIO)


def _log_ratio(earlier: GreyFace, later: GreyFace, flow: cv2.DISOpticalFlow) -> float:
    places = np.indices((_PIXELS, _PIXELS), np.float32)[::-1].transpose(1, 2, 0)
    origins = places + flow.calc(later.image, earlier.image, None)  # type: ignore[call-overload]
    grey = later.image.astype(np.float32)
    followed = cv2.remap(earlier.image.astype(np.float32), origins, None, cv2.INTER_CUBIC)
    unexplained = np.abs(followed - grey)
    # Any misalignment shows most at edges, so each region is measured against its own.
    edges = np.hypot(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)) / 8
    is_clear = np.ones((_PIXELS, _PIXELS), np.uint8)
    for text in (face.text for face in (earlier, later) if face.text is not None):
        is_clear[cv2.dilate(text.astype(np.uint8), np.ones((_TEXT_REACH, 1), np.uint8)) > 0] = 0
    mouth, eyes = (
        (cv2.mean(unexplained, mask)[0] + _NOISE_FLOOR) / (cv2.mean(edges, mask)[0] + 1)
        for mask in is_clear * _regions(later.landmarks)
    )
    return float(np.log(mouth / eyes))


def _regions(landmarks: Array) -> Array:
    """Masks of the mouth with its surroundings, and of the band from the brows to the middle of the nose."""
    rows = np.arange(_PIXELS)[:, None]
    band = (rows > landmarks[topology.BROWS, 1].min() - 3) & (rows < landmarks[topology.UNDER_NOSE, 1] - 12)
    face = hull_mask(landmarks[topology.JAW + topology.FOREHEAD], _PIXELS, -3)
    return np.stack([hull_mask(landmarks[topology.OUTER_LIPS], _PIXELS, 6), face * band])
