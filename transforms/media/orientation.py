"""The eight ways in which a stored picture can be turned and mirrored for display."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.media.values import Region, Size

_EXIF_FLIPS = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}


@dataclass(frozen=True)
class Orientation:
    is_transposed: bool = False
    flips: tuple[int, ...] = ()  # the axes that are reversed after that

    @classmethod
    def of_matrix(cls, display_matrix: bytes) -> Self:
        a, b, _, c, d = np.frombuffer(display_matrix, np.int32)[:5].tolist()
        is_transposed = abs(b) > abs(a)
        across, down = (c, b) if is_transposed else (a, d)
        return cls(is_transposed, tuple(axis for axis, sign in enumerate((down, across)) if sign < 0))

    @classmethod
    def of_exif(cls, value: int) -> Self:
        return cls(value in (5, 6, 7, 8), _EXIF_FLIPS.get(value, ()))

    def turned(self, size: Size) -> Size:
        """A stored size as displayed, or a displayed one as stored."""
        return size[::-1] if self.is_transposed else size

    def upright(self, pixels: Array) -> Array:
        return np.flip(pixels.swapaxes(0, 1) if self.is_transposed else pixels, self.flips)

    def as_stored(self, region: Region | None, displayed: Size) -> list[range]:
        """The stored rows and columns of a displayed region, or of the whole picture."""
        (left, top, right, bottom), (width, height) = region or (0, 0, *displayed), displayed
        spans = []
        for axis, (start, stop, size) in enumerate([(top, bottom, height), (left, right, width)]):
            stop = min(stop, size)
            spans.append(range(size - stop, size - start) if axis in self.flips else range(start, stop))
        return spans[::-1] if self.is_transposed else spans
