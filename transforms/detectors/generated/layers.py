"""The fine detail of some frames, in layers: what they share, and how they differ in a cycle of four."""

import cv2
import numpy as np
from scipy.linalg import helmert

from deepsift.transforms.arrays import Array
from deepsift.transforms.media.values import Region

CYCLE = 4  # video decoders draw frames in fours, each with a lattice of its own
HALVED = 2  # codecs keep only a lattice's coarse part, so layers have half the frame's resolution
CELL = 16  # pixels of a layer
MOST_HARD_SHARE = 0.25  # of a cell, that hard edges may cover

_FIRST_FRAMES = 48  # all are taken, since a short clip has no more
_ONE_CYCLE_IN = 3
_STILL_WINDOW, _FRAME_WINDOW = (1536, 1536), (768, 1280)
_FEWEST_CELLS, _FEWEST_CELLS_A_SIDE = 30, 3
_NOISE_FLOOR, _UNCHANGED = 0.15, 0.001  # grey levels
_TEXTURE_LEVELS = (0.05, 10.0)  # grey levels of fine detail
_LEAST_TEXTURED_SHARE = 0.35


def window_of(shape: tuple[int, ...], *, is_still: bool) -> Region | None:
    """The middle of a picture, in whole cells on its own grid. None if it is too small."""
    most = _STILL_WINDOW if is_still else sorted(_FRAME_WINDOW, reverse=shape[0] > shape[1])
    side = CELL * HALVED
    counts = np.minimum(shape[:2], most) // side
    if counts.prod() < _FEWEST_CELLS or counts.min() < _FEWEST_CELLS_A_SIDE:
        return None
    starts = (shape[:2] - counts * side) // 2 // side * side
    (top, left), (bottom, right) = starts.tolist(), (starts + counts * side).tolist()
    return left, top, right, bottom


def is_due(frame_number: int) -> bool:
    return frame_number < _FIRST_FRAMES or frame_number // CYCLE % _ONE_CYCLE_IN == 0


class FrameSums:
    """The luma of one window, added up by each frame's place in the cycle."""

    def __init__(self) -> None:
        self._sums: dict[int, Array] = {}
        self._counts = np.zeros(CYCLE)

    def __len__(self) -> int:
        return int(self._counts.sum())

    def add(self, luma: Array, number: int) -> None:
        place = number % CYCLE
        if place not in self._sums:
            self._sums[place] = np.zeros(luma.shape, np.float32)
        cv2.accumulate(luma, self._sums[place])
        self._counts[place] += 1

    def layers(self) -> list[Array]:
        """The mean, then the contrasts between places. There are none of a picture that is mostly text or drawing.

        Such cells are flat but for hard edges, and often regular by design. They are zero in every layer.
        """
        means = np.stack([_halved(total) / np.float32(self._counts[place]) for place, total in self._sums.items()])
        contrasts = (helmert(len(means), full=True) / np.sqrt(len(means))).astype(np.float32)
        details = [fine_detail(layer, 5) for layer in np.tensordot(contrasts, means, 1)]
        details[1:] = [found for found in details[1:] if found[1].max() > _UNCHANGED**2]  # a held frame has no cycle
        is_textured = cv2.inRange(details[0][1], *(np.array(level**2) for level in _TEXTURE_LEVELS))
        kept = (cell_means(is_textured) >= 255 * _LEAST_TEXTURED_SHARE).astype(np.float32)
        if kept.mean() < _LEAST_TEXTURED_SHARE or kept.sum() < _FEWEST_CELLS / 2:
            return []
        is_hard = sum(power for _, power in details) > _TEXTURE_LEVELS[1] ** 2
        soft = kept * (cell_means(np.asarray(is_hard, np.float32)) <= MOST_HARD_SHARE)
        kept = soft if soft.mean() >= _LEAST_TEXTURED_SHARE else kept  # text over a photograph, but not a thicket
        mask = cv2.resize(kept, None, fx=CELL, fy=CELL, interpolation=cv2.INTER_NEAREST)
        # Busy places are turned down, since they would drown a lattice.
        return [mask * detail / np.sqrt(power + _NOISE_FLOOR**2) for detail, power in details]


def cell_means(layer: Array) -> Array:
    return cv2.resize(layer, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)


def fine_detail(image: Array, reach: int) -> tuple[Array, Array]:
    """With its power over so many pixels each way."""
    detail = high_passed(image)
    return detail, cv2.blur(detail * detail, (reach, reach)).clip(min=0)


def high_passed(image: Array) -> Array:
    return np.asarray(image - cv2.blur(image, (3, 3)))


def _halved(image: Array) -> Array:
    return cv2.resize(image, None, fx=1 / HALVED, fy=1 / HALVED, interpolation=cv2.INTER_AREA)
