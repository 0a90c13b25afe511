"""Flicker: a mouth that is drawn anew for each frame changes in ways that no movement explains."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from deepsift.transforms.arrays import Array
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces import topology
from deepsift.transforms.perception.faces.crops import Square

_PIXELS = 96
_MAX_GAP_SECONDS = 0.055  # under 18 fps, genuine lips outrun the optical flow too
_FEWEST_PAIRS, _MOST_PAIRS = 10, 32
_NOISE_FLOOR = 0.3  # grey levels
_EVEN_RATIO, _LOGITS_PER_RATIO = 0.45, 6


class GreyFace(NamedTuple):
    image: Array
    landmarks: Array

    @classmethod
    def of(cls, picture: Picture, landmarks: Array, square: Square) -> "GreyFace":
        grey = cv2.cvtColor(square.cut(picture, _PIXELS), cv2.COLOR_RGB2GRAY)
        return cls(grey, square.points_in_crop(landmarks, _PIXELS))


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
    ratios = [_log_ratio(faces[first].image, faces[first + 1], flow) for first in chosen]
    return _LOGITS_PER_RATIO * (float(np.median(ratios)) - _EVEN_RATIO)


def _log_ratio(earlier: Array, later: GreyFace, flow: cv2.DISOpticalFlow) -> float:
    places = np.indices((_PIXELS, _PIXELS), np.float32)[::-1].transpose(1, 2, 0)
    origins = places + flow.calc(later.image, earlier, None)  # type: ignore[call-overload]
    grey = later.image.astype(np.float32)
    followed = cv2.remap(earlier.astype(np.float32), origins, None, cv2.INTER_CUBIC)
    unexplained = np.abs(followed - grey)
    # Any misalignment shows most at edges, so each region is measured against its own.
    edges = np.hypot(cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)) / 8
    mouth, eyes = (
        (cv2.mean(unexplained, mask)[0] + _NOISE_FLOOR) / (cv2.mean(edges, mask)[0] + 1)
        for mask in _regions(later.landmarks)
    )
    return float(np.log(mouth / eyes))


def _regions(landmarks: Array) -> tuple[Array, Array]:
    """Masks of the mouth with its surroundings, and of the band from the brows to the middle of the nose."""

    def inside(outline: list[int]) -> Array:
        blank = np.zeros((_PIXELS, _PIXELS), np.uint8)
        return cv2.fillConvexPoly(blank, cv2.convexHull(landmarks[outline].astype(np.int32)), 1)

    rows = np.arange(_PIXELS)[:, None]
    band = (rows > landmarks[topology.BROWS, 1].min() - 3) & (rows < landmarks[topology.UNDER_NOSE, 1] - 12)
    face = cv2.erode(inside(topology.JAW + topology.FOREHEAD), np.ones((7, 7), np.uint8))
    return cv2.dilate(inside(topology.OUTER_LIPS), np.ones((13, 13), np.uint8)), face * band
