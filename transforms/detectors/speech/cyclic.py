"""Cyclic autocorrelation: whether a sound's statistics repeat at a given rate, in phase from second to second.

A vocoder treats every frame alike and every place within a frame differently, so the correlation of two of its
samples depends on where in the frame they lie. A voice has no frames.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from scipy import fft, ndimage

from deepsift.transforms.common.arrays import Array, Samples
from deepsift.transforms.media.values import SAMPLE_RATE

_OVERSAMPLING = 4
# In samples. Codecs, clicks and denoisers mostly mark the near lags, and vocoders the far ones too.
_NEAR_LAGS, _MIDDLE_LAGS, _LAGS = 12, 96, 352
_BLOCK_SECONDS = 0.25
_FAINTEST_BLOCK = 0.1  # of the mean energy
_BEAT_FROM, _BEAT_OVER_NEIGHBOURS = 5.0, 2.0
_NOTHING = 1e-7  # of the energy; where no two frames lie at a distance, rounding errors remain
_NEIGHBOURS = np.arange(-8, 9) != 0  # frames; far enough to reach the next token of a slow model


class Agreement(NamedTuple):
    """How alike pairs of blocks are, as cosines: multiples of the rate × pairs."""

    near: Array
    middle: Array
    far: Array
    seconds: Array  # 2 × pairs, the middles of the blocks


def oversampled(samples: Samples) -> Samples:
    size = fft.next_fast_len(len(samples), real=True)
    return np.asarray(fft.irfft(fft.rfft(samples, size), size * _OVERSAMPLING)[: len(samples) * _OVERSAMPLING])


def agreement(fine: Samples, rate: float, echo_seconds: float) -> Agreement:
    """`fine` is white sound after `oversampled`. Blocks within `echo_seconds` may hold the same words."""
    blocks, numbers = _blocks(fine, rate)
    count, frames, period = *blocks.shape[:2], blocks.shape[2] - _LAGS
    blocks -= blocks.mean(axis=1, keepdims=True)  # whatever hums along at this rate
    products = blocks[:, :, :period].transpose(0, 2, 1) @ blocks
    by_block, by_row, by_column = products.strides
    by_lag = as_strided(products, (count, period, _LAGS), (by_block, by_row + by_column, by_column))
    vectors = fft.rfft(by_lag, axis=1).transpose(1, 0, 2)
    # Neighbouring blocks are not compared, since a steady pitch can run through both.
    are_apart = numbers - numbers[:, None] > 1 + echo_seconds / _BLOCK_SECONDS
    first, second = np.nonzero(are_apart & ~_beats(blocks[:, :, :period], numbers))
    near, middle, far = (
        _cosines(part)[:, first, second] for part in np.split(vectors, [_NEAR_LAGS, _MIDDLE_LAGS], axis=2)
    )
    return Agreement(near, middle, far, (numbers[[first, second]] + 0.5) * frames / rate)


def _cosines(vectors: Array) -> Array:
    real = vectors.view(np.float32)
    inner = real @ real.transpose(0, 2, 1)
    lengths = np.sqrt(np.einsum("kbb->kb", inner) + 1e-12)
    return np.asarray(inner / (lengths[:, :, None] * lengths[:, None, :]))


def _blocks(fine: Samples, rate: float) -> tuple[Array, Array]:
    """Blocks × frames × samples, resampled to a whole number a frame. Each frame runs on for the longest lag."""
    period, frames = fft.next_fast_len(int(0.97 * SAMPLE_RATE / rate), real=True), round(_BLOCK_SECONDS * rate)
    step = _OVERSAMPLING * SAMPLE_RATE / rate / period
    count = max(1, round(len(fine) / (step * period * frames)))
    samples = fine.take((np.arange(count * frames * period + _LAGS) * step + 0.5).astype(int), mode="clip")
    blocks = sliding_window_view(samples, period + _LAGS)[::period].reshape(count, frames, -1)
    energies = (samples[:-_LAGS].reshape(count, -1) ** 2).sum(axis=1)
    kept = np.flatnonzero(energies >= _FAINTEST_BLOCK * energies.mean())
    return blocks[kept], kept


def _beats(blocks: Array, numbers: Array) -> Array:
    """Which two blocks share a drum machine's beat that happens to last a whole number of frames.

    A vocoder repeats waveforms too, but at many neighbouring distances, whereas a beat stands out at one.
    """
    _, frames, period = blocks.shape
    placed = np.zeros((numbers[-1] + 1, frames, period), np.float32)
    placed[numbers] = blocks
    rows = placed.reshape(-1, period)
    size, energies = fft.next_fast_len(2 * len(rows), real=True), (rows.astype(float) ** 2).sum(axis=1)
    sums = fft.irfft((np.abs(fft.rfft(rows, size, axis=0)) ** 2).sum(axis=1), size)[: len(rows)]
    chance = np.correlate(energies, energies, "full")[len(rows) - 1 :] / period
    likeness = np.where(chance > _NOTHING * chance[0], sums / np.sqrt(chance + 1e-20), 0)
    likeness[: frames // 2] = 0
    neighbours = ndimage.maximum_filter(likeness, footprint=_NEIGHBOURS)
    beats = np.flatnonzero(likeness > np.maximum(_BEAT_FROM, _BEAT_OVER_NEIGHBOURS * neighbours)) / frames
    return np.asarray((np.abs((numbers - numbers[:, None])[:, :, None] - beats) < 0.9).any(axis=2))
