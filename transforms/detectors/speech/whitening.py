"""Sound made white, so that faint structure weighs as much as the voice."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from deepsift.transforms.common.arrays import Array, Samples
from deepsift.transforms.detectors.speech.lines import lines_of, padded_size, quantile

_HOP = 117  # whitening leaves a comb of its own, so its rate is one that no vocoder has
_OVERLAP = 4
_SIZE = _OVERLAP * _HOP
_WINDOW = np.hanning(_SIZE + 1)[:-1].astype(np.float32)
_FLOOR_SHARE, _QUIETEST_SHARE = 0.1, 0.03
_TONE_GATE = 16.0  # times the tones, whose removal leaves a periodic rest; a cell this loud keeps a quarter
_TONE_FROM = 7.0  # times the spectrum's local level


class White:
    def __init__(self, samples: Samples, is_speech: Array) -> None:
        self._length, self._spectra = len(samples), _stft(samples)
        self._counted = _frames(is_speech)[:, :: _HOP - 1].min(axis=1, keepdims=True)
        self._level = _level(self._spectra)
        self.everything = _inverse_stft(self._spectra * (self._counted / np.sqrt(self._level)), self._length)

    def voice(self) -> Samples:
        """Without steady tones, or what stands little above them.

        Hum and whine are added at a steady level, whereas a vocoder's traces rise and fall with the voice.
        """
        counted = self._counted
        if not counted.any():
            return self.everything
        floor = quantile(self._level[counted[:, 0]].T, _FLOOR_SHARE)
        tones = _stft(_steady_tones(self._spectra, counted / (self._level + floor), self._length))
        spectra = self._spectra - tones
        level = _level(spectra)
        gate = (level / (level + _TONE_GATE * _level(tones[::_OVERLAP]).mean(axis=0))) ** 2
        return _inverse_stft(spectra * (counted * gate / np.sqrt(level)), self._length)


def quietest_parts(samples: Samples) -> Samples:
    """The quieter a cell of the spectrogram, the more it weighs. That is where a faint steady line shows best."""
    spectra = _stft(samples / np.float32(max(float(samples.std()), 1e-9)))
    level = _level(spectra, 2)
    weights = 1 / np.maximum(level, quantile(level[::2].T, _QUIETEST_SHARE))
    weighted = spectra * weights
    return _inverse_stft(weighted * (1 / (np.sqrt(_power(weighted).mean(axis=0)) + 1e-9)), len(samples))


def _steady_tones(spectra: Array, weights: Array, length: int) -> Samples:
    """A weighted least-squares estimate, which rests on the cells where the voice is quiet."""
    weighted = _inverse_stft(spectra * (weights / weights.mean(axis=0)), length)
    spectrum = fft.rfft(weighted, padded_size(weighted))
    is_tone = ndimage.maximum_filter1d(lines_of(_power(spectrum)) > _TONE_FROM, 3)
    return np.asarray(fft.irfft(spectrum * is_tone)[:length])


def _level(spectra: Array, reach: int = 1) -> Array:
    """The mean power around each cell. Running sums would leave rounding errors in the quiet ones."""
    taps = np.full(2 * reach + 1, 1 / (2 * reach + 1), np.float32)
    return np.asarray(cv2.sepFilter2D(_power(spectra), -1, taps, taps, delta=1e-7, borderType=cv2.BORDER_REPLICATE))


def _power(spectra: Array) -> Array:
    return np.asarray(np.abs(spectra) ** 2)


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
