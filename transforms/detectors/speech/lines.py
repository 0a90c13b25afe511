"""Steady spectral lines, far narrower than any that a voice can hold."""

import math

import cv2
import numpy as np
from scipy import fft

from deepsift.transforms.common.arrays import Array, Samples
from deepsift.transforms.media.values import SAMPLE_RATE

NYQUIST = SAMPLE_RATE / 2
LOWEST_LINE, HIGHEST_LINE = 300.0, 7800.0

_LEVEL_HERTZ = 32
_LINE_CAP = 12.0


def line_spectrum(samples: Samples) -> Array:
    """From 0 Hz to half the sample rate, scaled so that noise has a mean and a deviation of 1."""
    return lines_of(power_spectrum(samples, padded_size(samples)))


def padded_size(samples: Samples) -> int:
    return 2 * int(fft.next_fast_len(len(samples), real=True))


def power_spectrum(samples: Samples, size: int) -> Array:
    """Of an even size. OpenCV takes half of SciPy's time."""
    padded = np.zeros(size + 2, np.float32)
    padded[1 : len(samples) + 1] = samples
    cv2.dft(row := padded[None, 1:-1], row)  # it leaves out the imaginary parts at both ends, which are zero
    np.square(padded, out=padded)
    return np.asarray(padded[::2] + padded[1::2])


def lines_of(power: Array) -> Array:
    return np.asarray(over_local_level(power) * np.float32(np.log(2)))


def over_local_level(power: Array) -> Array:
    """A spectrum from 0 Hz to half the sample rate, over its running median."""
    width = max(16, int(len(power) * _LEVEL_HERTZ / NYQUIST))
    medians = quantile(power[: len(power) // width * width].reshape(-1, width)[:, ::2], 0.5) + np.float32(1e-20)
    knots = np.r_[medians[0], medians, medians[-1], medians[-1]][:, None]
    ramp = np.arange(width, dtype=np.float32) / width
    local = (knots[:-1] + np.diff(knots, axis=0) * ramp).ravel()[width // 2 :]
    return np.asarray(power / local[: len(power)])


def quantile(rows: Array, share: float) -> Array:
    """Of each row. Sorting is vectorised, and so takes a fraction of the time of NumPy's own function."""
    ordered, place = np.sort(np.ascontiguousarray(rows)), share * (rows.shape[1] - 1)
    below, above = ordered[:, math.floor(place)], ordered[:, math.ceil(place)]
    return np.asarray(below + (above - below) * (place % 1))


def at_multiples(spectrum: Array, rate: float, offset_hertz: Array | float = 0.0) -> Array:
    hertz = np.arange(np.ceil(LOWEST_LINE / rate), HIGHEST_LINE / rate) * rate + offset_hertz
    return np.asarray(spectrum[np.rint(hertz / NYQUIST * (len(spectrum) - 1)).astype(int)])


def comb_of_lines(lines: Array, rate: float) -> float:
    """How far a `line_spectrum` stands out at the multiples of a rate, in deviations."""
    found = at_multiples(lines, rate).clip(max=_LINE_CAP)
    return float((found.mean() - 1) * len(found) ** 0.5)
