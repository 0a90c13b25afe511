"""Sound made white, so that faint structure weighs as much as the voice."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from deepsift.transforms.common.arrays import Array, Samples
from deepsift.transforms.detectors.speech.lines import lines_of, padded_size

_HOP = 117  # whitening leaves a comb of its own, so its rate is one that no vocoder has
_OVERLAP = 4
_SIZE = _OVERLAP * _HOP
_WINDOW = np.hanning(_SIZE + 1)[:-1].astype(np.float32)
_FLOOR_PERCENTILE, _QUIETEST_PERCENTILE = 10, 3
_TONE_GATE = 16.0  # times the tones, whose removal leaves a periodic rest; a cell this loud keeps a quarter
_TONE_FROM = 7.0  # times the spectrum's local level


class White(NamedTuple):
    voice: Samples  # without steady tones, or what stands little above them
    everything: Samples


def whiten(samples: Samples, is_speech: Array) -> White:
    """Hum and whine are added at a steady level, whereas a vocoder's traces rise and fall with the voice."""
    spectra = _stft(samples)
    counted = _frames(is_speech)[:, :: _HOP - 1].min(axis=1, keepdims=True)
    if not counted.any():
        return White(np.zeros_like(samples), np.zeros_like(samples))
    level = _level(spectra)
    floor = np.percentile(level[counted[:, 0]], _FLOOR_PERCENTILE, axis=0).astype(np.float32)
    everything = _inverse_stft(spectra * (counted / np.sqrt(level)), len(samples))
    tones = _stft(_steady_tones(spectra, counted / (level + floor), len(samples)))
    spectra = spectra - tones
    level = _level(spectra)
    gate = (level / (level + _TONE_GATE * _level(tones[::_OVERLAP]).mean(axis=0))) ** 2
    return White(_inverse_stft(spectra * (counted * gate / np.sqrt(level)), len(samples)), everything)


def quietest_parts(samples: Samples) -> Samples:
    """The quieter a cell of the spectrogram, the more it weighs. That is where a faint steady line shows best."""
    spectra = _stft(samples / np.float32(max(float(samples.std()), 1e-9)))
    level = _level(spectra, 2)
    weighted = spectra / np.maximum(level, np.percentile(level[::2], _QUIETEST_PERCENTILE, axis=0).astype(np.float32))
    return _inverse_stft(weighted / (weighted.std(axis=0) + 1e-9), len(samples))


def _steady_tones(spectra: Array, weights: Array, length: int) -> Samples:
    """A weighted least-squares estimate, which rests on the cells where the voice is quiet."""
    weighted = _inverse_stft(spectra * (weights / weights.mean(axis=0)), length)
    spectrum = fft.rfft(weighted, padded_size(weighted))
    return np.asarray(fft.irfft(spectrum * ndimage.maximum_filter1d(lines_of(spectrum) > _TONE_FROM, 3))[:length])


def _level(spectra: Array, reach: int = 1) -> Array:
    """The mean power around each cell. Running sums would leave rounding errors in the quiet ones."""
    power, (frames, bins) = np.pad(spectra.real**2 + spectra.imag**2, reach, "edge"), spectra.shape
    shifts = range(2 * reach + 1)
    summed = np.asarray(sum(power[shift : shift + frames] for shift in shifts))
    return np.asarray(sum(summed[:, shift : shift + bins] for shift in shifts) / len(shifts) ** 2 + 1e-7)


def _frames(values: Array) -> Array:
    return sliding_window_view(np.pad(values, _SIZE), _SIZE)[::_HOP]


def _stft(samples: Samples) -> Array:
    """SciPy's `ShortTimeFFT` takes about ten times as long, in either direction."""
    return np.asarray(fft.rfft(_frames(samples) * _WINDOW))


def _inverse_stft(spectra: Array, length: int) -> Samples:
    parts = (fft.irfft(spectra) * (_WINDOW * _HOP / (_WINDOW @ _WINDOW))).reshape(-1, _OVERLAP, _HOP)
    summed = np.zeros((len(parts) + _OVERLAP, _HOP), np.float32)
    for number in range(_OVERLAP):
        summed[number : number + len(parts)] += parts[:, number]
    return summed.ravel()[_SIZE : _SIZE + length]
