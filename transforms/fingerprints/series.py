"""Cosine waves, and bringing frames of uneven times onto even steps."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from deepsift.transforms.common.arrays import Array

_FINER = 5


def cosines(waves: Sequence[tuple[int, int]], side: int, taper: float) -> Array:
    """A row for each wave, down and across, on a flattened square that fades towards its edges."""
    angles = (np.arange(side) + 0.5) / side * np.pi
    lines = np.cos(np.arange(side)[:, None] * angles) * np.sin(angles) ** taper
    rows = np.array([np.outer(lines[down], lines[across]).ravel() for down, across in waves])
    return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), np.float32)


def resampled(seconds: Array, rows: Array, step: float, blur_seconds: float) -> tuple[int, Array]:
    """The number of the first step, and the smoothed rows from there on."""
    first = math.ceil(seconds[0] / step - 0.25)
    last = max(first, math.floor(seconds[-1] / step + 0.25))
    place = np.interp(np.arange(first * _FINER, last * _FINER + 1) * step / _FINER, seconds, np.arange(len(seconds)))
    before, share = place.astype(int), place[:, None] % 1
    fine = rows[before] * (1 - share) + rows[np.minimum(before + 1, len(rows) - 1)] * share
    return first, ndimage.gaussian_filter1d(fine, blur_seconds / step * _FINER, axis=0, mode="nearest")[::_FINER]
