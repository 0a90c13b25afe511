"""The lattice of a latent decoder: a faint pattern, fixed to the frame, that repeats every 16 or 8 pixels.

Codecs leave such patterns too, but in the rows and columns of their blocks and along their edges. Those parts of a tile
are left out. What remains is tested for having the same sign all over the picture, which no local texture has.
"""

import functools
import math

import cv2
import numpy as np

from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.media.lazy_image import Picture

TILE = 16
PERIODS = (TILE, 8)

_CELL = 32  # tiles within a cell are added up, and cells count as independent
_FEWEST_CELLS = 30
_STILL_PIXELS, _FRAME_PIXELS = 1536, 768
_NOISE_FLOOR = 1.0  # grey levels
_TEXTURE_LEVELS = (0.15, 7.0)  # grey levels of fine detail
_LEAST_TEXTURED_SHARE = 0.35
_STRONGEST_LATTICE = 0.25
_MOST_PER_PATTERN = 11.0  # in squared deviations, so that a few strong patterns cannot decide


def centre_of(picture: Picture, *, is_still: bool) -> Image | None:
    """Whole cells that lie on the frame's own grid, unscaled. None if the picture is too small."""
    rows, columns = (_middle(length, _STILL_PIXELS if is_still else _FRAME_PIXELS) for length in picture.shape[:2])
    area = (rows.stop - rows.start) * (columns.stop - columns.start)
    return picture[rows, columns] if area >= _FEWEST_CELLS * _CELL**2 else None


def folded(image: Image) -> Array:
    """Rows × columns of cells × the pixels of a tile: the mean fine detail, with busy places turned down.

    Cells of text and drawings are zero. They are flat but for hard edges, and often regular by design.
    """
    luma = cv2.transform(image.astype(np.float32), np.array([[0.299, 0.587, 0.114]]))
    detail = luma - cv2.blur(luma, (3, 3))
    power = cv2.blur(detail * detail, (7, 7))
    detail /= np.sqrt(power + _NOISE_FLOOR**2)
    tiles = _CELL // TILE
    cells = detail.reshape(len(detail) // _CELL, tiles, TILE, -1, tiles, TILE).sum(axis=1).sum(axis=3)
    is_textured = cv2.inRange(power, *(np.array(level**2) for level in _TEXTURE_LEVELS))
    shares = cv2.resize(is_textured, None, fx=1 / _CELL, fy=1 / _CELL, interpolation=cv2.INTER_AREA) / 255
    kept = (shares[..., None] >= _LEAST_TEXTURED_SHARE).astype(np.float32)
    return np.asarray(cells.transpose(0, 2, 1, 3).reshape(*shares.shape, -1) * kept / tiles**2)


def why_unusable(cells: Array) -> str | None:
    """Of the mean over some frames."""
    kept = cells[cells.any(axis=2)]
    if len(kept) < max(_FEWEST_CELLS / 2, _LEAST_TEXTURED_SHARE * cells[..., 0].size):
        return "not_photographic"
    # Tiles, dither and grids repeat too, but far more strongly than any decoder.
    return "regular_pattern" if kept.mean(axis=0).std() > _STRONGEST_LATTICE else None


def strength(cells: Array, period: int) -> float:
    """How well cells agree, in standard deviations of a picture without a lattice.

    Two cells in one row or column do not count, since a long edge or a split screen makes those agree too.
    """
    amounts = cells @ _patterns(period)
    alone = (amounts**2).sum(axis=(0, 1)) + 1e-9
    in_rows, in_columns = ((amounts.sum(axis=axis) ** 2).sum(axis=0) / alone for axis in (1, 0))
    agreement = amounts.sum(axis=(0, 1)) ** 2 / alone - in_rows - in_columns + 1
    repetition = max(1.0, float(np.median(in_rows)), float(np.median(in_columns)))  # it widens what chance can give
    return float((agreement / repetition).clip(max=_MOST_PER_PATTERN).mean()) * math.sqrt(len(agreement) / 2)


def pattern(cells: Array, period: int) -> Array:
    """The tile that `strength` tests."""
    return np.asarray(_patterns(period) @ (cells.mean(axis=(0, 1)) @ _patterns(period))).reshape(TILE, TILE)


def _middle(length: int, most: int) -> slice:
    taken = min(length, most) // _CELL * _CELL
    start = (length - taken) // 2 // TILE * TILE
    return slice(start, start + taken)


@functools.cache
def _patterns(period: int) -> Array:
    """Pixels × orthonormal patterns of just this period, which are blind to block edges, rows and columns."""
    rows, columns = np.indices((period, period)).reshape(2, -1)
    half = period // 2  # JPEG and MPEG-2 round alike every 8 pixels, and VP8 and dither every 4
    from_edge = np.min([rows, columns, period - 1 - rows, period - 1 - columns], axis=0)
    is_edge = from_edge < period // 8  # deblocking reaches further into a macroblock
    groups = (rows, columns, rows % half * half + columns % half)
    ignored = np.vstack([np.eye(period**2)[is_edge], *(group == np.unique(group)[:, None] for group in groups)])
    _, sizes, directions = np.linalg.svd(ignored)
    allowed = directions[(sizes > 1e-6).sum() :].T
    # Sorted by how fast they vary, the patterns are nearly uncorrelated in a natural picture.
    across, down = (
        np.diff(allowed.reshape(period, period, -1), axis=axis).reshape(-1, allowed.shape[1]) for axis in (1, 0)
    )
    patterns = allowed @ np.linalg.eigh(across.T @ across + 1.1 * down.T @ down)[1]
    repeats = TILE // period
    return (
        np.tile(patterns.reshape(period, period, -1), (repeats, repeats, 1)).reshape(TILE**2, -1).astype(np.float32)
        / repeats
    )
