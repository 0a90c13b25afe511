"""The frame rates at which to look for a vocoder: those in use, and any that the sound itself suggests."""

import functools
from typing import NamedTuple

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array, Samples
from deepsift.transforms.detectors.speech.lines import (
    HIGHEST_LINE,
    LOWEST_LINE,
    NYQUIST,
    at_multiples,
    line_spectrum,
    over_local_level,
    padded_size,
    power_spectrum,
)

VOCOS_RATE = 24_000 / 256
# Hertz. A slower model, such as one with 12.5 or 7.5 tokens a second, has a stage at a multiple of one of these.
USUAL_RATES = (50.0, 60.0, 62.5, 75.0, 80.0, 22_050 / 256)
_USUAL_SPEEDS = (0.9, 0.95, 1.05, 1.1, 1.15, 1.2, 1.25, 1.3)  # as editors offer them
_SPED_RATES = [rate * speed for rate in (*USUAL_RATES, VOCOS_RATE) for speed in _USUAL_SPEEDS]

_SLOWEST, _FASTEST = 47.0, 108.0  # over an octave, so every rate has a multiple or a divisor here
_STEP = 1e-5  # of the logarithm of a frequency
_AXIS_STEPS = 2**19  # what the correlation wraps around falls below the lowest line
_FIRST_LINE = int(np.ceil(np.log(LOWEST_LINE / _SLOWEST) / _STEP))
_LAGS = 5
_LINE_CAP = 6.0  # so that many faint lines outweigh a few strong ones
_SIMPLE_UP_TO = 8  # a vocoder's other stages run at ratios of such small numbers
_RATIO_TOLERANCE = 2e-3
_RIVAL_FROM = 6.0  # chance gives a best rate of 4 to 5
_SPED_FROM = 3.5  # about the best that chance gives among them
_RIVAL_SHARE, _USUAL_RIVAL_SHARE = 0.58, 0.8


class Candidate(NamedTuple):
    rate: float
    lines: float  # how clearly steady lines stand at its multiples, in deviations


def candidates(white: Samples) -> list[Candidate]:
    """The likeliest usual rate, that of Vocos, and the best of all rates if it stands alone.

    Sequenced music repeats itself at every multiple of its beat, so many unrelated rates fit it about as well.
    """
    lines = _lines_and_rhythms(white)
    rates, fits = _fit_of_every_rate(lines)

    def candidate(rate: float) -> Candidate:
        found = [at_multiples(lines, rate * factor) for factor in octaves(rate)]
        return Candidate(rate, max(float(values.sum() / len(values) ** 0.5) for values in found))

    def rival(rate: float) -> float:
        unrelated, numbers = fits.copy(), np.arange(1, _SIMPLE_UP_TO + 1)
        related = rate * (numbers[:, None] / numbers).reshape(-1, 1)
        for start, end in np.searchsorted(rates, related * (1 + _around(_RATIO_TOLERANCE))):
            unrelated[start:end] = 0
        return float(unrelated.max())

    likeliest, vocos = max(map(candidate, USUAL_RATES), key=lambda one: one.lines), candidate(VOCOS_RATE)
    sped = max(map(candidate, _SPED_RATES), key=lambda one: one.lines)
    if sped.lines > max(likeliest.lines, vocos.lines, _SPED_FROM):
        likeliest = sped
    usual = [vocos] if vocos.lines > max(likeliest.lines, _RIVAL_FROM) else [likeliest, vocos]
    chosen = [one for one in usual if rival(one.rate) < max(_USUAL_RIVAL_SHARE * one.lines, _RIVAL_FROM)]
    best = max(map(candidate, (rates[fits.argmax()] * (1 + _around(_STEP, 7))).tolist()), key=lambda one: one.lines)
    tried = [one.rate * factor for one in usual for factor in octaves(one.rate)]
    is_new = all(abs(best.rate / rate - 1) > 2 * _STEP for rate in tried)
    return [*chosen, best] if is_new and rival(best.rate) < _RIVAL_SHARE * best.lines else chosen


def octaves(rate: float) -> tuple[int, ...]:
    """A measurement at 50 Hz holds that at 100 Hz, in its even multiples."""
    return (1, 2) if 2 * rate < _FASTEST else (1,)


def _around(reach: float, count: int = 2) -> Array:
    return np.linspace(-reach, reach, count)


def _lines_and_rhythms(white: Samples) -> Array:
    """Lines of the sound and of its products with itself, in deviations."""
    size = padded_size(white)
    products = sum(power_spectrum(white[lag:] * white[: len(white) - lag], size) for lag in range(_LAGS))
    rhythms = (over_local_level(np.asarray(products)) - 1) * _LAGS**0.5
    lines = np.minimum(line_spectrum(white) + rhythms, _LINE_CAP)
    return np.asarray((lines - lines.mean()) / (lines.std() + 1e-9))


def _fit_of_every_rate(lines: Array) -> tuple[Array, Array]:
    """On a logarithmic axis, summing the lines at each rate's multiples is one cross-correlation."""
    rates, teeth, scales = _grid()
    places = _places(len(lines))
    on_axis = np.zeros_like(teeth)
    on_axis[0, _FIRST_LINE : _FIRST_LINE + len(places)] = lines[places]
    sums = cv2.idft(cv2.mulSpectrums(cv2.dft(on_axis), teeth, 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
    return rates, sums[0, : len(rates)] * scales


@functools.lru_cache(maxsize=4)
def _places(bins: int) -> Array:
    """The bin of a spectrum at each step of the axis, from the lowest line on."""
    return np.asarray(_axis(HIGHEST_LINE)[_FIRST_LINE:] * ((bins - 1) / NYQUIST) + 0.5).astype(int)


@functools.cache
def _grid() -> tuple[Array, Array, Array]:
    """The rates, the spectrum of a comb on the axis, and what turns each rate's sum into deviations."""
    rates, comb = _axis(_FASTEST), np.zeros((1, _AXIS_STEPS), np.float32)
    comb[0, np.rint(np.log(np.arange(1, HIGHEST_LINE / _SLOWEST)) / _STEP).astype(int)] = 1
    scales = np.sqrt(rates / (HIGHEST_LINE - LOWEST_LINE)) / _AXIS_STEPS
    return rates, cv2.dft(comb), scales.astype(np.float32)


def _axis(highest: float) -> Array:
    return np.asarray(np.exp(np.arange(np.log(_SLOWEST), np.log(highest), _STEP)))
