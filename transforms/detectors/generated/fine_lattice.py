"""The fine lattice of an image generator, which repeats every 8 pixels. Only lossless or light compression keeps it.

JPEG's rounding leaves such a pattern too, but mostly along the edges of its blocks, and dither mostly repeats sooner.
A decoder's fills the whole tile.
"""

import math

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.detectors.generated.layers import CELL, FEWEST_CELLS, HALVED, fine_detail

_TILE = 8
_TILES_A_CELL = CELL * HALVED // _TILE
_INSIDE = np.s_[:, 1:-1, 1:-1]
_NOISE_FLOOR, _HARD_EDGE = 1.0, 8.0  # grey levels
_MOST_HARD_SHARE = 0.25  # of a cell
_CHANCE = 1.5  # a strength that needs no second look
_FAINTEST = 0.005  # of the detail's deviation; genuine pictures have fainter patterns of many origins
_EDGE_SPILL = 0.15  # how much of the power along block edges can show inside the blocks
_BLOCKY_FROM = 1.5  # times the usual step between neighbours


def fine_strength(image: Image) -> float | None:
    """In standard deviations of chance, or None if the picture is full of hard edges."""
    red, green, blue = cv2.split(image)
    steps = _steps(redness := cv2.subtract(red, green, dtype=cv2.CV_32F))
    # A JPEG may have been cropped or shown in a screenshot, so the highest step says where its blocks start.
    start = steps.argmax(axis=1) + 1
    in_luma = _strength(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32), start)
    if in_luma is None or in_luma <= _CHANCE:
        return in_luma
    # A decoder draws every colour at full resolution. A codec's pattern is grey, or its colours come in blocks.
    if (steps.max(axis=1) > _BLOCKY_FROM * np.median(steps, axis=1)).any():
        return _CHANCE
    blueness = cv2.subtract(blue, green, dtype=cv2.CV_32F)
    in_colour = ((_strength(redness, start) or 0) + (_strength(blueness, start) or 0)) / 2
    return min(in_luma, max(_CHANCE, in_colour))


def fine_tile(luma: Array) -> Array:
    """What repeats."""
    return np.asarray(_cells(_evened_detail(luma.astype(np.float32))[0]).mean(axis=0))


def _steps(plane: Array) -> Array:
    """The mean step after each row of a tile, and after each column."""
    down, across = (np.abs(np.diff(plane, axis=axis)).mean(axis=1 - axis)[_TILE - 1 :] for axis in (0, 1))
    return np.roll([steps.reshape(-1, _TILE).mean(axis=0) for steps in (down, across)], -1, axis=1)


def _evened_detail(plane: Array) -> tuple[Array, Array]:
    """With the power that it had."""
    detail, power = fine_detail(plane, 7)
    return detail / np.sqrt(power + _NOISE_FLOOR**2), power


def _strength(plane: Array, start: Array) -> float | None:
    detail, power = _evened_detail(plane)
    cells = np.roll(_cells(detail), -start, axis=(1, 2))
    is_hard = _cells((power > _HARD_EDGE**2).astype(np.float32)).mean(axis=(1, 2)) > _MOST_HARD_SHARE
    cells = cells[~is_hard]  # letters often stand 8 pixels apart
    if len(cells) < FEWEST_CELLS:
        return None
    sooner = np.tile(cells.reshape(-1, 2, _TILE // 2, 2, _TILE // 2).mean(axis=(1, 3)), (1, 2, 2))
    own = cells - sooner
    (inside, chance), (whole, _) = _power(own[_INSIDE]), _power(own)
    share = own[_INSIDE].size / own.size
    edges = max(0.0, (whole - share * inside) / (1 - share))
    return (inside - _EDGE_SPILL * edges) / (chance + _FAINTEST**2) * (_TILE - 3) / math.sqrt(2)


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
