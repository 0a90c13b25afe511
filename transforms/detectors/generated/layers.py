"""The fine detail of some frames, in layers: what they share, and how they differ in a cycle of four."""

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np
from scipy.linalg import helmert

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.detectors.generated.copies import first_copy
from deepsift.transforms.detectors.generated.framing import inner_part
from deepsift.transforms.media.lazy_image import part_of
from deepsift.transforms.media.values import Region

CYCLE = 4  # video decoders draw frames in fours, each with a lattice of its own
HALVED = 2  # codecs keep only a lattice's coarse part, so layers have half the frame's resolution
CELL = 16  # pixels of a layer
FEWEST_CELLS = 30

_FEWEST_CELLS_A_SIDE = 3
_FIRST_FRAMES = 48  # all are taken, since a short clip has no more
_ONE_CYCLE_IN = 3
_STILL_WINDOW, _FRAME_WINDOW = (1536, 1536), (768, 1280)
_NOISE_FLOOR, _UNCHANGED = 0.15, 0.001  # grey levels
_TEXTURE_LEVELS = (0.05, 10.0)  # grey levels of fine detail
_VIDEO_TEXTURE_LEVELS = (_NOISE_FLOOR, 10.0)  # a plain wall with less holds only the pattern of the codec's blocks
_LEAST_TEXTURED_SHARE = 0.35
_BLANK_FROM = 0.9  # of all pixels equal their neighbour
_SHARP_FROM = 0.22  # the finest waves, against the detail at half the size


def window_of(shape: tuple[int, ...], *, is_still: bool, within: Region | None = None) -> Region | None:
    """The middle of `within` if that is large enough, or else of the picture. None if that is too small too."""
    most = _STILL_WINDOW if is_still else sorted(_FRAME_WINDOW, reverse=shape[0] > shape[1])
    regions = filter(None, [within, (0, 0, shape[1], shape[0])])
    return next(filter(None, (_whole_cells(region, most[::-1]) for region in regions)), None)


def _whole_cells(region: Region, most: Sequence[int] = _STILL_WINDOW) -> Region | None:
    side, grid = CELL * HALVED, 16  # a codec's macroblocks
    start, end = -(-np.array(region[:2]) // grid) * grid, np.array(region[2:])
    counts = np.minimum(end - start, most) // side
    if counts.min() < _FEWEST_CELLS_A_SIDE or counts.prod() < FEWEST_CELLS:
        return None
    start += (end - start - counts * side) // 2 // grid * grid
    (left, top), (right, bottom) = start.tolist(), (start + counts * side).tolist()
    return left, top, right, bottom


def is_due(frame_number: int, frames_taken: int) -> bool:
    return 0 < frames_taken < _FIRST_FRAMES or frame_number // CYCLE % _ONE_CYCLE_IN == 0


def is_blank(luma: Array) -> bool:
    """As a title card is. A few rows tell."""
    return bool((np.diff(luma[::CELL]) == 0).mean() > _BLANK_FROM)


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

    def extend(self, other: "FrameSums") -> None:
        for place, total in other._sums.items():
            self._sums[place] = total + self._sums.get(place, 0)
        self._counts += other._counts

    @cached_property
    def _means(self) -> Array:
        return np.stack([_halved(total) / np.float32(self._counts[place]) for place, total in self._sums.items()])

    @cached_property
    def part(self) -> Region | None:
        """The cells that are judged, once all frames are added. None if small copies fill the picture."""
        mean = self._means.mean(axis=0)
        inner = inner_part(mean)
        if not _whole_cells(_scaled(inner, HALVED)):
            inner = (0, 0, mean.shape[1], mean.shape[0])
        return _whole_cells(_scaled(np.add(first_copy(part_of(mean, inner)), inner[:2] * 2), HALVED))

    def detail(self) -> Array:
        """Of the judged cells, in grey levels."""
        return high_passed(self._judged().mean(axis=0))

    def _judged(self) -> Array:
        assert self.part
        return np.stack([part_of(mean, _scaled(self.part, 1 / HALVED)) for mean in self._means])

    def layers(self) -> list[Array]:
        """The mean, then the contrasts between places. There are none of a picture that is mostly text or drawing.

        Such cells are flat but for hard edges, and often regular by design. They are zero in every layer.
        """
        if not self or not self.part:
            return []
        means = self._judged()
        contrasts = (helmert(len(means), full=True) / np.sqrt(len(means))).astype(np.float32)
        details = [fine_detail(layer, 5) for layer in np.tensordot(contrasts, means, 1)]
        details[1:] = [found for found in details[1:] if found[1].max() > _UNCHANGED**2]  # a held frame has no cycle
        levels = _TEXTURE_LEVELS if len(self) == 1 else _VIDEO_TEXTURE_LEVELS
        is_textured = cv2.inRange(details[0][1], *(np.array(level**2) for level in levels))
        kept = (cell_means(is_textured) >= 255 * _LEAST_TEXTURED_SHARE).astype(np.float32)
        if kept.mean() < _LEAST_TEXTURED_SHARE or kept.sum() < FEWEST_CELLS / 2:
            return []
        mask = cv2.resize(kept, None, fx=CELL, fy=CELL, interpolation=cv2.INTER_NEAREST)
        # Busy places are turned down, since they would drown a lattice.
        return [mask * detail / np.sqrt(power + _NOISE_FLOOR**2) for detail, power in details]


def is_sharp(luma: Array) -> bool:
    """Down to single pixels, which an enlarged picture is not."""
    luma = luma.astype(np.float32)
    finest = min(np.diff(luma, 6, axis).std() for axis in (0, 1)) / 2**6
    return bool(finest > _SHARP_FROM * high_passed(_halved(luma)).std())


def cell_means(layer: Array) -> Array:
    return cv2.resize(layer, None, fx=1 / CELL, fy=1 / CELL, interpolation=cv2.INTER_AREA)


def fine_detail(image: Array, reach: int) -> tuple[Array, Array]:
    """With its power over so many pixels each way."""
    detail = high_passed(image)
    return detail, cv2.blur(detail * detail, (reach, reach)).clip(min=0)


def high_passed(image: Array) -> Array:
    return np.asarray(image - cv2.blur(image, (3, 3)))


def _scaled(region: Region | Array, factor: float) -> Region:
    left, top, right, bottom = (int(side * factor) for side in region)
    return left, top, right, bottom


def _halved(image: Array) -> Array:
    return cv2.resize(image, None, fx=1 / HALVED, fy=1 / HALVED, interpolation=cv2.INTER_AREA)
