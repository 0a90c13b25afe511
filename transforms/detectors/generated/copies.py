"""One panel of a picture that shows the same thing several times, as a split screen or a mirror filter does.

The lattice tests take each place for a new witness. Copies agree with each other, and so make peaks out of chance.
"""

import cv2
import numpy as np
from scipy import fft

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.media.values import Region

_COPIED_FROM = 0.1  # the correlation of the whole with itself, moved or mirrored
_CHANCE = 14  # which chance stays under, times the root of the number of pixels that count
_NEAREST = 12  # pixels between two copies, at least
_NOISE_FLOOR = 0.5
_SHRUNK = 2


def first_copy(luma: Array) -> Region:
    height, width = luma.shape
    grain = _grain(cv2.pyrDown(luma.astype(np.float32, copy=False)))
    start, end = np.zeros(2, int), np.array(grain.shape)
    while (end - start).min() > _NEAREST and (cut := _cut(grain[start[0] : end[0], start[1] : end[1]])):
        axis, first, last = cut
        start[axis], end[axis] = start[axis] + first, start[axis] + last
    (top, left), (bottom, right) = (_SHRUNK * start).tolist(), (_SHRUNK * end).tolist()
    return left, top, min(right, width), min(bottom, height)


def _grain(luma: Array) -> Array:
    """Equally strong everywhere, and without rows and columns, which are like themselves at any distance."""
    corners = cv2.Sobel(luma, -1, 1, 1)
    return np.asarray(corners / np.sqrt(cv2.blur(corners**2, (5, 5)).clip(min=0) + _NOISE_FLOOR**2))


def _cut(grain: Array) -> tuple[int, int, int] | None:
    """An axis, and the stretch of it that is rid of the clearest copy."""
    size = np.array(grain.shape)
    padded = [fft.next_fast_len(2 * side, real=True) for side in size]
    power = grain.astype(float) ** 2
    values, cut = fft.rfft2(grain, padded), None
    best = max(_COPIED_FROM * power.sum(), _CHANCE * np.linalg.norm(power), 1)
    for mirrored in ((), (0,), (1,), (0, 1)):
        other = fft.rfft2(np.flip(grain, mirrored), padded) if mirrored else values
        likeness = np.abs(fft.irfft2(values * other.conj(), padded))
        if not mirrored:
            # A lattice or a fabric is like itself far away too, but no more than it is close by.
            likeness[_within(_NEAREST // 2)] = 0
            best = max(best, likeness[_within(_NEAREST)].max())
        place = np.array(np.unravel_index(likeness.argmax(), padded))
        if likeness[tuple(place)] <= best:
            continue
        best, shift = likeness[tuple(place)], np.where(place < size, place, place - padded)
        if mirrored:
            axis = mirrored[0]
            fold = max(1, (size[axis] + shift[axis]) // 2)
            cut = (axis, 0, fold) if shift[axis] >= 0 else (axis, fold, size[axis])
        else:
            axis = int(np.argmax(np.abs(shift) / size))
            cut = axis, 0, abs(shift[axis])
    return cut


def _within(pixels: int) -> tuple[Array, ...]:
    return np.ix_(*2 * [range(-pixels, pixels + 1)])
