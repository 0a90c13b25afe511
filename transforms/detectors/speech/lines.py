"""Steady spectral lines, far narrower than any that a voice can hold."""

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
    return lines_of(fft.rfft(samples, padded_size(samples)))


def padded_size(samples: Samples) -> int:
    return 2 * int(fft.next_fast_len(len(samples), real=True))


def lines_of(spectrum: Array) -> Array:
    return np.asarray(over_local_level(spectrum.real**2 + spectrum.imag**2) * np.float32(np.log(2)))


def over_local_level(power: Array) -> Array:
    """A spectrum from 0 Hz to half the sample rate, over its running median."""
    width = max(16, int(len(power) * _LEVEL_HERTZ / NYQUIST))
    medians = np.median(power[: len(power) // width * width].reshape(-1, width)[:, ::2], axis=1)
    local = np.interp(np.arange(len(power)), (np.arange(len(medians)) + 0.5) * width, medians)
    return np.asarray(power / (local + 1e-20), np.float32)


def at_multiples(spectrum: Array, rate: float, offset_hertz: Array | float = 0.0) -> Array:
    hertz = np.arange(np.ceil(LOWEST_LINE / rate), HIGHEST_LINE / rate) * rate + offset_hertz
    return np.asarray(spectrum[np.rint(hertz / NYQUIST * (len(spectrum) - 1)).astype(int)])


def comb_of_lines(lines: Array, rate: float) -> float:
    """How far a `line_spectrum` stands out at the multiples of a rate, in deviations."""
    found = at_multiples(lines, rate).clip(max=_LINE_CAP)
    return float((found.mean() - 1) * len(found) ** 0.5)
