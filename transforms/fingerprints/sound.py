"""Codes of sound: which way the spectrum's slopes change (Haitsma and Kalker, 2002), and the shape of the wave.

A vocoder keeps the spectrum of its source but not the phases, whereas MP3, AAC and Opus keep both.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft, ndimage

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.fingerprints.layout import SLOPES, STEP_SECONDS, Kind, Run, run_of
from deepsift.transforms.media.values import SAMPLE_RATE, Sound

_STEP_SECONDS = STEP_SECONDS[Kind.SOUND]
_HOPS_PER_STEP = 3
_HOP = round(SAMPLE_RATE * _STEP_SECONDS / _HOPS_PER_STEP)
_WINDOW = np.hanning(1024).astype(np.float32)
_HERTZ = fft.rfftfreq(len(_WINDOW), 1 / SAMPLE_RATE)[1:257]
# A tenth apart, so that a change of pitch shifts the bits.
_BANDS = (1 - abs(np.log(_HERTZ / 250)[:, None] / np.log(1.1) - np.arange(SLOPES + 1))).clip(0).astype(np.float32)
_LOW, _HIGH = (
    np.interp(_HERTZ, at, [0, 1, 1, 0]).astype(np.float32) for at in ([50, 90, 500, 900], [300, 800, 1500, 2000])
)
_SILENCE = 1e-3  # about 80 dB below full scale
_LONGEST_RUN_HOPS = 30_000


class SoundCoder:
    def __init__(self) -> None:
        self._runs: list[Run] = []
        self._rows: list[Array] = []
        self._left = np.zeros(0, np.float32)
        self._first_step = self._hops = 0
        self.end_seconds = 0.0

    def add(self, sound: Sound) -> None:
        if abs(sound.start_seconds - self.end_seconds) > _STEP_SECONDS or self._hops > _LONGEST_RUN_HOPS:
            self._end_run()
        if not self._hops and not len(self._left):
            self._first_step = int(sound.start_seconds / _STEP_SECONDS)
            lead = round((sound.start_seconds - self._first_step * _STEP_SECONDS) * SAMPLE_RATE)
            self._left = np.zeros(lead + len(_WINDOW) // 2, np.float32)
        samples, self.end_seconds = np.concatenate([self._left, sound.samples]), sound.end_seconds
        count = max(0, (len(samples) - len(_WINDOW)) // _HOP + 1)
        if count:
            self._rows.append(_measures(sliding_window_view(samples, len(_WINDOW))[::_HOP]))
        self._left, self._hops = samples[count * _HOP :], self._hops + count

    def finish(self) -> list[Run]:
        self._end_run()
        return self._runs

    def _end_run(self) -> None:
        if self._hops > 2 * _HOPS_PER_STEP:
            self._runs.append(run_of(Kind.SOUND, self._first_step, *_bits(np.concatenate(self._rows))))
        self._rows, self._left, self._hops = [], self._left[:0], 0


def _measures(windows: Array) -> Array:
    """For each window, the bands' energies, then two sums of the bispectrum, then the most that the first could be."""
    spectra = fft.rfft(windows * _WINDOW)[:, :257]
    energies = (spectra.real**2 + spectra.imag**2)[:, 1:] @ _BANDS
    low, high = (fft.ifft(spectra[:, :128] * np.append(0, band[:127]).astype(np.float32)) for band in (_LOW, _HIGH))
    powers = [wave.real**2 + wave.imag**2 for wave in (low, high)]
    shapes = np.column_stack([(power * low).sum(axis=1) for power in powers])
    return np.column_stack([energies, shapes.real, shapes.imag, (powers[0] ** 1.5).sum(axis=1)])


def _bits(measures: Array) -> tuple[Array, Array]:
    smooth = ndimage.gaussian_filter1d(measures.astype(float), 1.5, axis=0)
    energies, (real, imaginary, most) = smooth[:, : SLOPES + 1], np.split(smooth[:, SLOPES + 1 :], [2, 4], axis=1)
    loudness = energies.sum(axis=1)
    nearby = ndimage.maximum_filter1d(loudness, 40)
    slopes = np.diff(np.log(energies + 1e-4 * nearby[:, None] + _SILENCE / 100), axis=1)
    changes = ndimage.gaussian_filter1d(slopes, 2.5, axis=0, order=1)
    is_active = (loudness > 0.003 * nearby + _SILENCE) & (np.median(abs(changes), axis=1) > 0.01)
    # Three half planes give six sectors, and the bits that differ count the sectors between two angles.
    angles = np.arctan2(imaginary, real)
    sectors = [np.sin(angles[:, column] - turn * np.pi / 3) > 0 for column in range(2) for turn in range(3)]
    is_voiced = (np.hypot(real, imaginary)[:, 0] > 0.08 * most[:, 0]) & (loudness > 0.03 * nearby)
    return is_active[::_HOPS_PER_STEP], np.column_stack([changes > 0, *sectors, is_voiced])[::_HOPS_PER_STEP]
