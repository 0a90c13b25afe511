"""The fine lattice of an image generator, which repeats every 8 pixels. Only lossless or light compression keeps it.

JPEG's rounding leaves such a pattern too, but mostly along the edges of its blocks, and dither mostly repeats sooner.
A decoder's fills the whole tile.
"""

import math

import cv2
import numpy as np
from scipy import fft

from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.detectors.generated.layers import CELL, HALVED, MOST_HARD_SHARE, fine_detail

_TILE = 8
_TILES_A_CELL = CELL * HALVED // _TILE
_INSIDE = np.s_[:, 1:-1, 1:-1]
_NOISE_FLOOR, _HARD_EDGE = 1.0, 8.0  # grey levels
_FEWEST_CELLS = 30
_CHANCE = 1.5  # a strength that needs no second look
_LAST_WAVE = np.outer(*2 * [fft.idct(np.eye(_TILE)[-1], norm="ortho")])  # MPEG-2 toggles it in every block
_FAINTEST = 0.005  # of the detail's deviation; genuine pictures have fainter patterns of many origins
_VISIBLE_FROM = 0.25
_EDGE_SPILL, _DITHER_SPILL = 0.15, 0.2  # how much of such a pattern's power can show in the tested part


def fine_strength(image: Image) -> float | None:
    """In standard deviations of chance, or None if the picture is full of hard edges or of a visible pattern."""
    in_luma = _strength(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32))
    if in_luma is None or in_luma <= _CHANCE:
        return in_luma
    # A decoder draws every colour at full resolution. Codecs do not, so their patterns are grey.
    red, green, blue = cv2.split(image.astype(np.float32))
    in_colour = ((_strength(red - green) or 0) + (_strength(blue - green) or 0)) / 2
    return min(in_luma, max(_CHANCE, in_colour))


def fine_tile(luma: Array) -> Array:
    """What repeats."""
    return np.asarray(_cells(_evened_detail(luma.astype(np.float32))[0]).mean(axis=0))


def _evened_detail(plane: Array) -> tuple[Array, Array]:
    """With the power that it had."""
    detail, power = fine_detail(plane, 7)
    return detail / np.sqrt(power + _NOISE_FLOOR**2), power


def _strength(plane: Array) -> float | None:
    detail, power = _evened_detail(plane)
    cells = _cells(detail)
    is_hard = _cells((power > _HARD_EDGE**2).astype(np.float32)).mean(axis=(1, 2)) > MOST_HARD_SHARE
    cells = cells[~is_hard]  # letters often stand 8 pixels apart
    if len(cells) < _FEWEST_CELLS or cells.mean(axis=0).std() > _VISIBLE_FROM:
        return None
    cells = cells - np.tensordot(cells, _LAST_WAVE, 2)[:, None, None] * _LAST_WAVE
    sooner = np.tile(cells.reshape(-1, 2, _TILE // 2, 2, _TILE // 2).mean(axis=(1, 3)), (1, 2, 2))
    own = cells - sooner
    (inside, chance), (whole, _), (dither, _) = _power(own[_INSIDE]), _power(own), _power(sooner)
    share = own[_INSIDE].size / own.size
    edges = max(0.0, (whole - share * inside) / (1 - share))
    excess = inside - _EDGE_SPILL * edges - _DITHER_SPILL * max(0.0, dither)
    return excess / (chance + _FAINTEST**2) * (_TILE - 3) / math.sqrt(2)


def _cells(image: Array) -> Array:
    """Each cell's mean tile."""
    tiles = image.reshape(len(image) // (_TILE * _TILES_A_CELL), _TILES_A_CELL, _TILE, -1, _TILES_A_CELL, _TILE)
    return np.asarray(tiles.mean(axis=1).mean(axis=3).swapaxes(1, 2).reshape(-1, _TILE, _TILE))


def _power(cells: Array) -> tuple[float, float]:
    """Of what the cells share beyond chance, without rows and columns, and what chance gives."""
    cells = cells - cells.mean(axis=1, keepdims=True)
    cells = cells - cells.mean(axis=2, keepdims=True)
    chance = float(cells.var(axis=0).mean()) / len(cells)
    return float((cells.mean(axis=0) ** 2).mean()) - chance, chance
