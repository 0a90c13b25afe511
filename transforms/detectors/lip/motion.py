"""A face's measures over time, on the same 20 ms grid as the voice."""

from dataclasses import dataclass

import cv2
import numpy as np

from deepsift.transforms.common.arrays import Array

STEP_SECONDS = 0.02

_SMOOTH_STEPS, _TREND_STEPS = 0.7, 10
_MAX_DISTANCE_SECONDS = 0.05  # from a real frame: 10 fps is the least that is believed


def syllable_band(series: Array) -> Array:
    """Time × channels, without the jitter above and the drift below the pace of syllables."""

    def blurred(values: Array, steps: float) -> Array:
        return cv2.GaussianBlur(values, (1, 0), 0, sigmaY=steps, borderType=cv2.BORDER_REPLICATE).reshape(values.shape)

    smooth = blurred(np.ascontiguousarray(series, np.float32), _SMOOTH_STEPS)
    return np.asarray(smooth - blurred(smooth, _TREND_STEPS))


@dataclass(frozen=True)
class Motion:
    start_seconds: float
    measures: Array  # steps × measures
    changes: Array  # the same, in the syllable band
    is_seen: Array

    @classmethod
    def of(cls, seconds: Array, measures: Array) -> "Motion":
        grid = np.arange(seconds[0], seconds[-1] + STEP_SECONDS / 2, STEP_SECONDS)
        even = np.column_stack([np.interp(grid, seconds, column) for column in measures.T])
        nearest = seconds[np.round(np.interp(grid, seconds, np.arange(len(seconds)))).astype(int)]
        return cls(float(seconds[0]), even, syllable_band(even), np.abs(nearest - grid) <= _MAX_DISTANCE_SECONDS)

    def steps_at(self, seconds: Array) -> tuple[Array, Array]:
        """Which of these times the face was seen at, and the steps for those."""
        steps = np.round((seconds - self.start_seconds) / STEP_SECONDS).astype(int)
        seen = (steps >= 0) & (steps < len(self.is_seen)) & self.is_seen[steps.clip(0, len(self.is_seen) - 1)]
        return seen, steps[seen]
