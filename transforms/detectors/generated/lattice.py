"""The lattice of a latent decoder: a faint pattern, fixed to the frame, that repeats every 16 pixels.

It shows as peaks in a layer's spectrum, at the first multiples of one frequency across and down. Peaks on the axes are
left out, since the rows and columns of a codec's blocks lie there. Strengths are in standard deviations of chance.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy import fft, linalg

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.detectors.generated.layers import HALVED, high_passed

PERIOD = 16  # pixels of the frame, which is also the size of a codec's macroblock

_TILE = PERIOD // HALVED
_HARMONICS = np.array([(down, across) for down in range(-3, 4) for across in range(1, 4) if down])
_IS_JPEGS = (_HARMONICS % 2 == 0).all(axis=1)  # JPEG and MPEG-2 round alike every 8 pixels, in every frame
_SEARCHED_PERIODS = (8.5, 50)  # pixels of the frame
_PADDING = 2
_LEVEL_BINS, _POOLED_BINS = 12, 4  # the level of chance is a geometric mean, over so many bins each way, of plain means
_MOST_PER_PEAK = 10.0  # times that level, so that a few strong peaks cannot decide
_RAISED_FROM, _MOST_RAISED = 1.2, 50.0  # times that level, in a whole row or column and in one bin
_FIXED_WEIGHT, _CYCLING_WEIGHT = 0.8, 0.6
_FIXED_PER_CYCLING = 1.5
_GRID_BINS = 2  # a peak so near the codec's grid may be the codec's
_VISIBLE_FROM = 0.27  # of the detail's own deviation
_VISIBLE_LINES_FROM = 0.6  # grey levels
_CLEAR_FROM, _SEARCHED_CLEAR_FROM = 3, 7  # strengths that chance hardly reaches


class Lattice(NamedTuple):
    period: float  # pixels of the frame
    fixed: float  # the strength of what all frames share
    cycling: float | None  # and of what changes in a cycle of four

    @property
    def strength(self) -> float:
        return float(_together(self.fixed, self.cycling))


class Spectrum:
    def __init__(self, layer: Array) -> None:
        self.shape = layer.shape
        rows, columns = (_PADDING * side for side in layer.shape)
        self._values = fft.fft(fft.rfft(layer, columns), rows, axis=0, overwrite_x=True)  # rfft2 would pad first
        coarse = self._values[::_PADDING, ::_PADDING][:, :-1]
        power = coarse.real**2 + coarse.imag**2 + np.float32(1e-6)
        pooled = _reduced(power, _POOLED_BINS)
        level = cv2.resize(np.exp(_reduced(np.log(pooled), _LEVEL_BINS // _POOLED_BINS)), power.shape[::-1])
        # Blinds and railings raise whole rows or columns of the spectrum, and a peak must stand out from those too.
        raised = (power / level).clip(max=_MOST_RAISED)
        shares = (raised.mean(axis=axis) / raised.mean() for axis in (1, 0))
        self._level = level * np.outer(*(np.where(share > _RAISED_FROM, share, 1) for share in shares))

    def at(self, frequencies: Array) -> tuple[Array, Array]:
        """The values at these cycles a pixel, down and across, and the deviation of chance there."""
        rows, columns = np.moveaxis(np.rint(frequencies * self.shape * _PADDING).astype(int), -1, 0)
        level = self._level[rows // _PADDING, (columns // _PADDING).clip(max=self._level.shape[1] - 1)]
        return self._values[rows, columns], np.sqrt(level)


def native_lattice(spectra: Sequence[Spectrum]) -> Lattice:
    """Of a picture at the size that it was generated in, where it shares its period with the codec's blocks."""
    used = [~_IS_JPEGS | bool(number) for number in range(len(spectra))]
    strengths = [_beside_block_edges(spectrum, peaks) for spectrum, peaks in zip(spectra, used, strict=True)]
    return _lattice(PERIOD, strengths)


def resized_lattice(spectra: Sequence[Spectrum]) -> Lattice:
    """The strongest at any other period. Chance alone gives it a strength of about 3."""
    shape = spectra[0].shape
    highest, lowest = (HALVED / period for period in _SEARCHED_PERIODS)
    bases = np.arange(lowest, highest, 1 / (_PADDING * _HARMONICS.max() * max(shape)))
    frequencies = bases[:, None, None] * _HARMONICS
    from_grid = np.abs(frequencies - np.rint(frequencies * _TILE) / _TILE) * shape
    used = (np.abs(frequencies) < 0.5).all(axis=2) & (from_grid > _GRID_BINS).any(axis=2)
    strengths = []
    for spectrum in spectra:
        values, chance = spectrum.at(frequencies * used[..., None])
        excess = (np.abs(values / chance) ** 2).clip(max=_MOST_PER_PEAK) - 1
        strengths.append((excess * used).sum(axis=1) / np.sqrt(used.sum(axis=1).clip(min=len(_HARMONICS) / 2)))
    best = np.argmax(_together(strengths[0], _pooled(strengths[1:]) if strengths[1:] else None))
    return _lattice(HALVED / bases[best], [float(strength[best]) for strength in strengths])


def repeated_part(image: Array, period: float) -> Array:
    """What a layer holds at the lattice's peaks, and in its rows and columns."""
    multiples = np.array([multiple for multiple in range(-3, 4) if abs(multiple) * HALVED < period / 2])
    down, across = (
        np.exp(2j * np.pi * np.outer(np.arange(side), multiples * HALVED / period)).astype(np.complex64)
        for side in image.shape
    )
    peaks = down.T.conj() @ image @ across.conj() / image.size
    return np.asarray((down @ peaks @ across.T).real)


def is_visible(found: Lattice, layer: Array, detail: Array) -> bool:
    """Tiles, letters and meshes repeat too, but more strongly than any decoder, above all in rows and columns."""
    if repeated_part(layer, found.period).std() > _VISIBLE_FROM:
        return True
    if found.fixed < (_CLEAR_FROM if found.period == PERIOD else _SEARCHED_CLEAR_FROM):
        return False  # a busy scene has such lines by chance
    pattern = repeated_part(detail, found.period)
    return math.hypot(pattern.mean(axis=0).std(), pattern.mean(axis=1).std()) > _VISIBLE_LINES_FROM


def _lattice(period: float, strengths: Sequence[float]) -> Lattice:
    fixed, *cycling = strengths
    return Lattice(float(period), fixed, float(_pooled(cycling)) if cycling else None)


def _together(fixed: Array | float, cycling: Array | float | None) -> Array:
    """A pattern in the scene itself can be fixed to the frame, but does not cycle."""
    if cycling is None:
        return np.asarray(fixed)
    return np.asarray(_FIXED_WEIGHT * np.minimum(fixed, _FIXED_PER_CYCLING * cycling) + _CYCLING_WEIGHT * cycling)


def _reduced(values: Array, factor: int) -> Array:
    return cv2.resize(values, [max(4, side // factor) for side in values.shape[::-1]], interpolation=cv2.INTER_AREA)


def _pooled(strengths: Sequence[Array | float]) -> Array:
    return np.asarray(np.array(strengths).sum(axis=0) / math.sqrt(len(strengths)))


def _beside_block_edges(spectrum: Spectrum, used: Array) -> float:
    values, chance = spectrum.at(_HARMONICS[used] / _TILE)
    peaks, edges = values / chance, _block_edges()[:, used] / chance
    basis = linalg.orth(np.hstack([edges.real, edges.imag]).T)
    rest = np.concatenate([peaks.real, peaks.imag])
    rest = rest - basis @ (basis.T @ rest)
    expected = int(len(rest) - basis.shape[1]) / 2
    return (float((rest.reshape(2, -1) ** 2).sum(axis=0).clip(max=_MOST_PER_PEAK).sum()) - expected) / math.sqrt(
        expected
    )


@functools.cache
def _block_edges() -> Array:
    """The peaks of all that a deblocking filter can leave: it moves brightness across the edge of a macroblock."""
    steps = np.zeros((_TILE, _TILE, _TILE))
    steps[:, :, 0], steps[:, :, -1] = np.eye(_TILE), -np.eye(_TILE)
    inner = slice(_TILE, 2 * _TILE)
    tiles = [high_passed(np.tile(step, (3, 3)))[inner, inner] for step in (*steps, *steps.swapaxes(1, 2))]
    return np.asarray(fft.fft2(tiles)[:, _HARMONICS[:, 0], _HARMONICS[:, 1]])
