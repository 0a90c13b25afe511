"""Codes of one face: how its mouth moves, and how its mouth and eyes look.

Both come from the sizes of a few Fourier components. Without their phases they make no picture, and a box that is a
little off hardly changes them.
"""

from dataclasses import dataclass, field

import cv2
import numpy as np
from scipy import ndimage

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.fingerprints.layout import (
    APPEARANCE_WAVES,
    FACE_WAVES,
    MOUTH_BITS,
    STEP_SECONDS,
    Kind,
    Run,
    appearance_steps,
    mirrored_order,
    run_of,
)
from deepsift.transforms.fingerprints.series import resampled
from deepsift.transforms.media.values import Region

CROP_PIXELS = 64
_MARGIN = 1.5  # of a crop, so that the face can move until it is searched for again
_SIDE = 40
_Y, _X = np.mgrid[-0.5 : 0.5 : _SIDE * 1j, -0.5 : 0.5 : _SIDE * 1j].reshape(2, -1).astype(np.float32)
_RIGID = np.exp(-((_X / 0.33) ** 4) - ((_Y + 0.13) / 0.27) ** 4)  # the eyes and the nose
_DRIFT_SECONDS = 1.5
_LEAST_MOTION = 0.03
_UNSURE_STEPS = 2  # at each end of a run


def _fourier(waves: list[tuple[int, int]], middle: float, height: float, width: float) -> Array:
    """A column for each component of a part of the face. Finer ones weigh more, as pictures have less of them."""
    y, x = (_Y - middle) / height, _X / width
    window = (np.cos(np.pi * y.clip(-0.5, 0.5)) * np.cos(np.pi * x.clip(-0.5, 0.5))).clip(0) ** 1.4
    down, across = np.array(waves).T
    columns = window[:, None] * np.exp(2j * np.pi * (np.outer(y, down) + np.outer(x, across)))
    columns -= np.outer(window, columns.sum(axis=0)) / window.sum()
    return np.asarray(columns * np.hypot(down, across) ** 1.3 / window.sum(), np.complex64)


def _solver(face: Array, *others: Array) -> Array:
    """From a small change of the face to its shift across and down, growth, brightening and shares of `others`."""
    down, across = (cv2.Sobel(face, -1, *way, ksize=1, scale=0.5).ravel() for way in ((0, 1), (1, 0)))
    slopes = np.array([across, down, across * _X + down * _Y, np.ones_like(down), *others])
    return np.asarray(np.linalg.inv(slopes * _RIGID @ slopes.T + 1e-3 * np.eye(len(slopes))) @ (slopes * _RIGID))


def _contrast(face: Array) -> Array:
    detail = cv2.GaussianBlur(face, (0, 0), 1.6) - cv2.GaussianBlur(face, (0, 0), 4)
    return np.asarray(detail / (detail[4:26, 6:34].std() + 1e-3))


def _spots(x: float, y: float, width: float, height: float) -> Array:
    """One on each side of the face."""
    return np.asarray(np.exp(-(((abs(_X) - x) / width) ** 2) - ((_Y - y) / height) ** 2).reshape(_SIDE, _SIDE))


# Dark eyes, nostrils and edges, and light cheeks.
_SKETCH = _contrast(
    0.4 * _spots(0.2, 0, 0.17, 0.12)
    - _spots(0.2, -0.225, 0.14, 0.09)
    - 0.25 * _spots(0, 0.11, 0.12, 0.05)
    - 0.8 * _spots(0.5, -0.1, 0.08, 0.5)
)
_TO_SKETCH = _solver(_SKETCH, _X, _Y, _SKETCH.ravel())
_MOUTH, _EYES = _fourier(FACE_WAVES, 0.25, 0.55, 0.66), _fourier(APPEARANCE_WAVES, -0.12, 0.6, 0.8)


@dataclass
class FollowedFace:
    """Crops of a face in successive frames, and its place in some of them."""

    poses: dict[float, Array] = field(default_factory=dict)  # by time: the middle's x and y, and the side
    seconds: list[float] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    crops: list[Array] = field(default_factory=list)

    def seen(self, seconds: float, landmarks: Array) -> None:
        (x, y), spread = landmarks.mean(axis=0), max(1, landmarks.var(axis=0).sum()) ** 0.5
        self.poses[seconds] = np.array([x, y - 0.1 * spread, 3.05 * spread])

    def region(self, width: int, height: int) -> Region:
        """Around where it was seen last, within the frame and never empty."""
        x, y, side = next(reversed(self.poses.values())).tolist()
        reach = _MARGIN * side / 2
        left, top = min(max(0, int(x - reach)), width - 1), min(max(0, int(y - reach)), height - 1)
        return left, top, min(max(left + 1, int(x + reach)), width), min(max(top + 1, int(y + reach)), height)

    def run(self, until_seconds: float) -> Run | None:
        seconds = np.array([at for at in self.seconds if at <= until_seconds])
        if not len(seconds):
            return None
        path = self._centred(self._path(seconds))
        faces = np.array([self._cut(number, pose).ravel() for number, pose in enumerate(path)])
        sizes = [abs(faces @ part) for part in (_MOUTH, _EYES)]
        mouth, eyes = (size / (np.linalg.norm(size, axis=1, keepdims=True) + 1e-3) for size in sizes)
        first, even = resampled(seconds, np.hstack([mouth, eyes]), STEP_SECONDS[Kind.FACE], 0.05)
        mouth, eyes = np.split(even, [len(FACE_WAVES)], axis=1)
        motion = mouth - ndimage.gaussian_filter1d(mouth, 3, axis=0, mode="nearest")
        amount = np.linalg.norm(motion, axis=1)
        level = (2 * np.log2(amount.clip(_LEAST_MOTION) / _LEAST_MOTION)).clip(0, 7).astype(int)
        is_active = amount > _LEAST_MOTION
        is_active[:_UNSURE_STEPS] = is_active[-_UNSURE_STEPS:] = False
        # Sums and differences of mirrored components, so that a mirror only flips bits.
        signs = [-1 if across < 0 else 1 for _, across in FACE_WAVES]
        is_rising = (motion + motion[:, mirrored_order(FACE_WAVES)] * signs)[:, :MOUTH_BITS] > 0
        bits = np.hstack([is_rising, level[:, None] >> np.arange(3) & 1])
        slow = ndimage.gaussian_filter1d(np.hstack([mouth[:, : len(APPEARANCE_WAVES)], eyes]), 4, axis=0)
        appearance = (400 * slow[appearance_steps(len(slow))]).round().clip(0, 255).astype(np.uint8)
        return run_of(Kind.FACE, first, is_active, bits, appearance.tobytes())

    def _path(self, seconds: Array) -> Array:
        """A pose for each frame: Lucas-Kanade from frame to frame, with the landmarks to take out its drift."""
        seen_seconds, seen = np.array(list(self.poses)), np.array(list(self.poses.values()))
        rough = np.column_stack([np.interp(seconds, seen_seconds, column) for column in seen.T])
        path = rough.copy()
        for number in range(1, len(seconds)):
            before = self._blurred(number - 1, path[number - 1])
            solver = _solver(before)[:3]
            path[number] += path[number - 1] - rough[number - 1]
            for _ in range(2):
                shift = solver @ (self._blurred(number, path[number]) - before).ravel()
                path[number] -= path[number, 2] * shift.clip(-2, 2) / _SIDE
        drift = seen - np.column_stack([np.interp(seen_seconds, seconds, column) for column in path.T])
        weights = np.exp(-(((seconds[:, None] - seen_seconds) / _DRIFT_SECONDS) ** 2) / 2) + 1e-9
        return np.asarray(path + weights @ drift / weights.sum(axis=1, keepdims=True))

    def _centred(self, path: Array) -> Array:
        """Moved onto a sketch of a face. Landmarks depend on the frames that were searched, and this hardly does."""
        numbers = np.arange(len(path))
        taken = numbers[::3]
        for _ in range(3):
            fits = np.array([_contrast(self._cut(number, path[number])).ravel() for number in taken]) @ _TO_SKETCH.T
            fits = ndimage.gaussian_filter1d(fits, 1.7, axis=0)
            shifts = (fits[:, :3] / fits[:, -1:].clip(0.4)).clip(-1.5, 1.5) * [0.9, 0.9, 0.6] / _SIDE
            path = path - path[:, 2:] * np.column_stack([np.interp(numbers, taken, column) for column in shifts.T])
        return path

    def _cut(self, number: int, pose: Array) -> Array:
        (left, top, right, bottom), (x, y, side) = self.regions[number], pose.tolist()
        across, down = CROP_PIXELS / (right - left), CROP_PIXELS / (bottom - top)
        step = side / _SIDE
        half = (side - step) / 2
        matrix = [[step * across, 0, (x - half - left) * across - 0.5], [0, step * down, (y - half - top) * down - 0.5]]
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        face = cv2.warpAffine(self.crops[number], np.array(matrix), (_SIDE, _SIDE), None, flags, cv2.BORDER_REPLICATE)
        return face.astype(np.float32)

    def _blurred(self, number: int, pose: Array) -> Array:
        return cv2.GaussianBlur(self._cut(number, pose), (7, 7), 1.2)
