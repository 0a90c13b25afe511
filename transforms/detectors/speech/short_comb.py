"""The comb at short range: whether a sound resembles itself exactly a few frames later.

A change of tempo cuts the voice into pieces and shifts them, so a vocoder's frames no longer keep time from second to
second. Within a piece they still lie a whole number of frames apart.
"""

import functools
from collections.abc import Callable

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from deepsift.transforms.common.arrays import Array, Samples
from deepsift.transforms.detectors.speech.rates import USUAL_RATES, VOCOS_RATE
from deepsift.transforms.media.values import SAMPLE_RATE

_RATES = (*USUAL_RATES, VOCOS_RATE)  # not 100 Hz, at which the processing of calls works too

# In samples.
_SIZE, _PIECE, _HOP = 2048, 400, 236
_NEAREST, _FARTHEST = 150, _SIZE - _PIECE - 48
_FADING = 2500
_LEVEL_LAGS, _LOUDNESS_SAMPLES = 41, 32

_TAPER = np.sqrt(np.hanning(_PIECE), dtype=np.float32)
_BAND = np.interp(np.linspace(0, 8, _SIZE // 2 + 1), [1, 2, 4], [0.1, 0.6, 1]).astype(np.float32)  # pitch rules below
_FAINTEST_PIECE = 0.2  # of the mean energy
_NEIGHBOURS = 2 * np.r_[-12:-1, 2:13]  # even, since sound from a lower sample rate treats odd lags differently
_MULTIPLE_CAP = 2.0
_CHECKED_FROM, _HUM_FROM = 2.5, 22.0
_OVER_VOICE, _HUM_OVER_VOICE = 1.4, 2.0


def short_comb(everything: Samples, voice: Callable[[], Samples]) -> float:
    """In deviations of chance, from white sound with and without its steady tones.

    Hum recurs too. It is far stronger than a comb, or else it goes with the tones.
    """
    found = _by_rate(everything)
    if found.max() < _CHECKED_FROM:
        return float(found.max())
    in_voice = _by_rate(voice())
    hum = (found - _HUM_OVER_VOICE * in_voice - 1).clip(min=0) + (found - _HUM_FROM).clip(min=0)
    return float((np.minimum(found, _OVER_VOICE * in_voice) - hum).max(initial=0))


def _by_rate(white: Samples) -> Array:
    lags, fourier, of_rates = _grid()
    spectra = _cross_spectra(white)
    if not len(spectra):
        return np.zeros(len(_RATES))
    squares = fft.irfft(spectra)[:, : _SIZE - _PIECE] ** 2
    level = cv2.blur(squares, (_LEVEL_LAGS, 1)) + 0.3 * squares[:, _NEAREST:].mean() + np.float32(1e-20)
    below, beyond = lags.astype(int), lags % 1
    found = ((spectra.view(np.float32) @ fourier) ** 2 / level[:, below]).sum(axis=0)
    by_lag = (squares / level).sum(axis=0)
    usual = ndimage.convolve1d(by_lag, np.isin(np.arange(-24, 25), _NEIGHBOURS) / len(_NEIGHBOURS))
    excess = found - (1 - beyond) * usual[below] - beyond * usual[below + 1]
    excess /= (by_lag - usual)[_NEAREST:_FARTHEST].std() + 1e-9
    return np.array([_strength(excess[own], lags[own]) for own in of_rates])


def _strength(excess: Array, lags: Array) -> float:
    """A vocoder marks most multiples of its frame, and an echo marks one."""
    weights = np.exp(-lags / _FADING)
    capped = excess.clip(max=_MULTIPLE_CAP + 2 * max(0.0, float(np.median(excess))))
    return float(capped @ weights / np.linalg.norm(weights))


def _cross_spectra(white: Samples) -> Array:
    """Of each short piece with the sound that follows it."""
    power = ndimage.uniform_filter1d(white * white, _LOUDNESS_SAMPLES).clip(min=0)
    even = (white / np.sqrt(power + 0.1 * power.mean() + 1e-20)).astype(np.float32)
    following = sliding_window_view(np.pad(even, (0, _SIZE)), _SIZE)[::_HOP]
    pieces = following[:, :_PIECE] * _TAPER
    energies = (pieces**2).sum(axis=1)
    kept = energies > _FAINTEST_PIECE * energies.mean()
    return np.asarray(fft.rfft(following[kept]) * fft.rfft(pieces[kept], _SIZE).conj() * _BAND)


@functools.cache
def _grid() -> tuple[Array, Array, list[Array]]:
    """Every rate's multiples of its frame, the inverse transform at those fractional lags, and each rate's columns."""
    multiples = [np.arange(1, _FARTHEST * rate / SAMPLE_RATE) * SAMPLE_RATE / rate for rate in _RATES]
    lags = np.unique(np.concatenate(multiples))
    turns = np.exp(-2j * np.pi * lags[:, None] * np.arange(_SIZE // 2 + 1) / _SIZE) * 2 / _SIZE
    return lags, turns.astype(np.complex64).view(np.float32).T, [np.searchsorted(lags, own) for own in multiples]
