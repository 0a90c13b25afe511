"""Cosine waves, and bringing frames of uneven times onto even steps."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from deepsift.transforms.common.arrays import Array

_FINER = 5


def cosines(waves: Sequence[tuple[int, int]], side: int, taper: float, rings: int = 0) -> Array:
    """A row for each wave, on a flattened square that fades towards its edges.

    Each row loses what the earlier ones, the mean and some rings round the middle predict of it in a natural picture.
    So the signs are about independent, and a mirror still flips just those of the waves that are odd across.
    """
    angles = (np.arange(side) + 0.5) / side * np.pi
    lines = np.cos(np.arange(side)[:, None] * angles) * np.sin(angles) ** taper
    places = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j].reshape(2, -1)
    rows = [np.outer(lines[down], lines[across]).ravel() for down, across in [(0, 0), *waves]]
    rows[1:1] = [np.exp(-(places**2).sum(axis=0) * 4 * 3**ring) for ring in range(rings)]
    basis = np.array(rows)
    likeness = 100 - np.hypot(*(places[:, :, None] - places[:, None]))  # of two pixels
    return np.asarray(np.linalg.solve(np.linalg.cholesky(basis @ likeness @ basis.T), basis)[1 + rings :], np.float32)


def resampled(seconds: Array, rows: Array, step: float, blur_seconds: float) -> tuple[int, Array]:
    """The number of the first step, and the smoothed rows from there on."""
    first = math.ceil(seconds[0] / step - 0.25)
    last = max(first, math.floor(seconds[-1] / step + 0.25))
    place = np.interp(np.arange(first * _FINER, last * _FINER + 1) * step / _FINER, seconds, np.arange(len(seconds)))
    before, share = place.astype(int), place[:, None] % 1
    fine = rows[before] * (1 - share) + rows[np.minimum(before + 1, len(rows) - 1)] * share
    return first, ndimage.gaussian_filter1d(fine, blur_seconds / step * _FINER, axis=0, mode="nearest")[::_FINER]
