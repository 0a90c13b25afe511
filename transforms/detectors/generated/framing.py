"""The picture within the picture: without the screenshot, frame or bars around it."""

import math

import cv2
import numpy as np
from scipy.ndimage import minimum_filter1d

from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.media.lazy_image import Picture, part_of, shrunk
from deepsift.transforms.media.values import Region, Size

_SEARCHED_SIDE = 1024
_FLAT, _SMOOTH = 0.02, 1.5  # grey levels between neighbours
_SPARED = 0.1  # of a line, for a caption or a button
_STEP_SHARE = 0.7
_BAR = 6  # lines each way from the middle of the narrowest blurred bar
_LEFT_TO_SHRINK = 2  # at least, after the quick first step


def inner_picture(picture: Picture) -> Region:
    """Found in a small copy."""
    height, width = picture.shape[:2]
    factor = math.ceil(max(height, width) / _SEARCHED_SIDE)
    size = max(1, width // factor), max(1, height // factor)
    found = inner_part(cv2.cvtColor(shrunk(picture, size), cv2.COLOR_RGB2GRAY))
    left, top, right, bottom = (np.array(found) * (width, height, width, height) // np.tile(size, 2)).tolist()
    return left, top, right, bottom


def resized_part(picture: Picture, region: Region, size: Size) -> Image:
    """In two steps: the media decoder shrinks well only by whole factors, and jagged edges would hide the traces."""
    left, top, right, bottom = region
    factor = max(1, min((right - left) // size[0], (bottom - top) // size[1]) // _LEFT_TO_SHRINK)
    if factor > 1:
        picture = shrunk(picture, (picture.shape[1] // factor, picture.shape[0] // factor))
    return shrunk(part_of(picture, (left // factor, top // factor, right // factor, bottom // factor)), size)


def inner_part(luma: Array) -> Region:
    """Cuts at the rows and columns that part one thing from another, and keeps the richest piece, until none do."""
    luma = luma.astype(np.float32, copy=False)
    top, left, (bottom, right) = 0, 0, luma.shape
    while True:
        before = left, top, right, bottom
        top, bottom = (top + row for row in _richest_rows(luma[top:bottom, left:right]))
        left, right = (left + column for column in _richest_rows(luma[top:bottom, left:right].T))
        if (left, top, right, bottom) == before:
            return before


def _richest_rows(luma: Array) -> tuple[int, int]:
    """A gap is a flat row, or the edge of a blurred bar. A sky is as smooth, but does not end in a straight step."""
    if min(luma.shape) <= 4 * _BAR:
        return 0, len(luma)
    slopes = np.diff(luma, axis=1)
    detail = (np.abs(slopes) > _FLAT).mean(axis=1)
    in_bar = minimum_filter1d((np.abs(np.diff(slopes, axis=1)) > _SMOOTH).mean(axis=1) < _SPARED, 2 * _BAR - 1)
    rises = np.abs(luma[2:] - luma[:-2])  # across a row, which may mix both sides
    is_step = (rises[2:-2] > _SMOOTH + 2 * np.minimum(rises[:-4], rises[4:])).mean(axis=1) > _STEP_SHARE
    is_gap = (detail < _SPARED) | (np.pad(is_step, 3) & (np.roll(in_bar, _BAR) | np.roll(in_bar, -_BAR)))
    pieces = np.flatnonzero(np.diff(~is_gap, prepend=False, append=False)).reshape(-1, 2).tolist()
    start, end = max(pieces, key=lambda piece: detail[slice(*piece)].sum(), default=(0, len(luma)))
    return start, end
