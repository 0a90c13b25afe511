"""A frame that is converted to RGB only where, and only as large as, it is looked at."""

from collections.abc import Callable
from dataclasses import dataclass, field

import cv2

from deepsift.transforms.common.arrays import Image
from deepsift.transforms.media.values import Region, Size

_SPARE_SHARE = 0.06  # around a part, so that the next crops of the same face need no more


@dataclass
class LazyImage:
    """Slices like an array. It is good only until the next frame is decoded."""

    shape: tuple[int, int]
    fetch_part: Callable[[Region], Image]
    fetch_shrunk: Callable[[Size], Image]
    _held: list[tuple[Region, Image]] = field(default_factory=list)

    def __getitem__(self, wanted: tuple[slice, slice]) -> Image:
        rows, columns = wanted
        (left, top, _, _), image = self._part_with(rows, columns)
        return image[rows.start - top : rows.stop - top, columns.start - left : columns.stop - left]

    def _part_with(self, rows: slice, columns: slice) -> tuple[Region, Image]:
        for region, image in self._held:
            left, top, right, bottom = region
            if top <= rows.start and rows.stop <= bottom and left <= columns.start and columns.stop <= right:
                return region, image
        (height, width), spare = self.shape, round(_SPARE_SHARE * (rows.stop - rows.start))
        left, top = max(0, columns.start - spare), max(0, rows.start - spare)
        region = (left, top, min(width, columns.stop + spare), min(height, rows.stop + spare))
        self._held.append((region, self.fetch_part(region)))
        return self._held[-1]


Picture = Image | LazyImage


def part_of(picture: Picture, region: Region) -> Image:
    left, top, right, bottom = region
    return picture[top:bottom, left:right]


def shrunk(picture: Picture, size: Size) -> Image:
    if isinstance(picture, LazyImage):
        return picture.fetch_shrunk(size)
    return cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
