"""Codes of how the whole picture changes, and the blobs of single frames. Neither depends on size or bars."""

import cv2
import numpy as np
from scipy import ndimage

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.fingerprints.layout import (
    MOST_POINTS,
    PICTURE_WAVES,
    POINT_WAVES,
    STEP_SECONDS,
    Keyframe,
    Kind,
    Run,
    packed,
    run_of,
)
from deepsift.transforms.fingerprints.series import cosines, resampled

_SIDE = 24
_FLAT = 8  # levels of grey
_BASIS = cosines(PICTURE_WAVES, _SIDE, taper=1.5)
_LEAST_CHANGE = 0.004
_CUT = 0.85
_PATCH = 12
_PATCH_BASIS = cosines(POINT_WAVES, _PATCH, taper=0.5, rings=2)
_LEVELS_PER_OCTAVE = 3
_FINEST, _REACH = 1.6, 4.0  # a blob's radius in pixels, and its patch's in radii
_LEAST_RESPONSE = 1.0


def without_bars(grey: Array) -> Array:
    for _ in range(2):
        rows, columns = (np.flatnonzero(np.ptp(grey, axis=axis) > _FLAT) for axis in (1, 0))
        if len(rows) < 8 or len(columns) < 8:
            break
        grey = grey[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    return grey


def thumbnail(grey: Array) -> Array:
    """Flattened, with no mean and about the same contrast whatever the frame's."""
    small = cv2.resize(without_bars(grey).astype(np.float32), (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).ravel()
    small -= small.mean()
    return np.asarray(small / (np.linalg.norm(small) + 4 * _SIDE))


def is_cut(before: Array, after: Array) -> bool:
    return bool(np.linalg.norm(after - before) > _CUT)


def picture_run(seconds: Array, thumbnails: Array) -> Run:
    first, even = resampled(seconds, thumbnails @ _BASIS.T, STEP_SECONDS[Kind.PICTURE], 0.12)
    changes = ndimage.correlate1d(even, [-0.5, 0, 0.5], axis=0, mode="nearest")
    is_active = np.linalg.norm(changes, axis=1) > _LEAST_CHANGE
    is_active[[0, -1]] = False
    return run_of(Kind.PICTURE, first, is_active, changes > 0)


def keyframe(seconds: float, grey: Array) -> Keyframe:
    """Blobs are extrema of differences of Gaussians, as in SIFT, and are described upright."""
    image = cv2.GaussianBlur(without_bars(grey).astype(np.float32), (0, 0), _FINEST)
    height, width = (round(255 * side / max(image.shape)) for side in image.shape)
    size, found, octave = max(image.shape), [np.zeros((0, 4 + len(POINT_WAVES)))], 1
    while min(image.shape) > 20:
        levels = [image]
        for level in range(_LEVELS_PER_OCTAVE + 2):
            more = _FINEST * 2 ** (level / _LEVELS_PER_OCTAVE) * (2 ** (2 / _LEVELS_PER_OCTAVE) - 1) ** 0.5
            levels.append(cv2.GaussianBlur(levels[-1], (0, 0), more))
        found.append(_blobs(np.array(levels), octave))
        image, octave = np.ascontiguousarray(levels[_LEVELS_PER_OCTAVE][::2, ::2]), octave * 2
    blobs = np.concatenate(found)
    blobs = blobs[np.argsort(-blobs[:, 0])[:MOST_POINTS]]
    place = np.column_stack([blobs[:, 1:3] / size * 255, -24 * np.log2(blobs[:, 3] / size)]).round().clip(0, 255)
    points = packed(blobs[:, 4:] > 0) | place.astype(np.uint64) @ np.array([2**40, 2**48, 2**56], np.uint64)
    return Keyframe(round(100 * seconds), width, height, points.astype("<u8").tobytes())


def _blobs(levels: Array, octave: int) -> Array:
    """Rows of strength, x, y, radius and waves."""
    responses = abs(np.diff(levels, axis=0))
    nearby = np.array([cv2.dilate(level, np.ones((3, 3), np.uint8)) for level in responses])
    peaks = np.maximum(np.maximum(nearby[:-2], nearby[2:]), np.maximum(nearby[1:-1], _LEAST_RESPONSE))
    at = np.argwhere((responses[1:-1] >= peaks)[:, 3:-3, 3:-3]) + np.array([1, 3, 3])
    cubes = responses[tuple(at.T[:, :, None, None, None] + np.mgrid[-1:2, -1:2, -1:2][:, None])]
    lines = np.stack([cubes[:, :, 1, 1], cubes[:, 1, :, 1], cubes[:, 1, 1, :]], axis=1)
    bends = np.minimum(lines @ [1, -2, 1], -1e-6)
    twist = (cubes[:, 1, 0, 0] + cubes[:, 1, 2, 2] - cubes[:, 1, 0, 2] - cubes[:, 1, 2, 0]) / 4
    roundness = bends[:, 1] * bends[:, 2] - twist**2
    kept = roundness > 0.08 * (bends[:, 1] + bends[:, 2]) ** 2  # one on an edge would slide along it
    level, y, x = (at + lines @ [0.5, 0, -0.5] / bends)[kept].T
    if not len(level):
        return np.zeros((0, 4 + len(POINT_WAVES)))
    radius = _FINEST * 2 ** (level / _LEVELS_PER_OCTAVE)
    grid = np.mgrid[-1 : 1 : _PATCH * 1j, -1 : 1 : _PATCH * 1j].reshape(2, 1, -1) * _REACH * radius[:, None]
    rows, columns = (grid + np.array([y, x])[:, :, None]).astype(np.float32)
    patches = cv2.remap(levels[0], columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    waves = (patches - patches.mean(axis=1, keepdims=True)) @ _PATCH_BASIS.T
    strength = np.sqrt(roundness[kept] * radius * octave) * radius**2
    return np.column_stack([strength, x * octave, y * octave, radius * octave, waves])
