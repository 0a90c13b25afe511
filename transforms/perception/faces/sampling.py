"""Which frames are searched for faces."""

import math

SECONDS_PER_SAMPLE = 1 / 3

_EVERY_NTH = 10
_USUAL_RATES = (20, 40)
_LONGEST_GAP_SECONDS = 0.5  # what every tenth frame gives at 20 fps; the claimed rate may be wrong


class FrameSampler:
    """Every tenth frame at 20 to 40 fps; otherwise three a second, by the frames' own times."""

    def __init__(self, claimed_rate: float | None) -> None:
        self._by_count = claimed_rate is not None and _USUAL_RATES[0] <= claimed_rate <= _USUAL_RATES[1]
        self._last_seconds = -1.0
        self._frames_since = 0

    def takes(self, seconds: float) -> bool:
        """Ask once for each frame, in order."""
        self._frames_since += 1
        if self._by_count:
            due = self._frames_since >= _EVERY_NTH or seconds - self._last_seconds >= _LONGEST_GAP_SECONDS
        else:
            due = _slot(seconds) > _slot(self._last_seconds)
        if due:
            self._last_seconds, self._frames_since = seconds, 0
        return due


def _slot(seconds: float) -> int:
    return math.floor(seconds / SECONDS_PER_SAMPLE + 0.005)  # containers round times to the millisecond
