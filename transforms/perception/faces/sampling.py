"""Which frames are searched for faces."""

import math

from deepsift.transforms.media.values import FOLLOWED_SECONDS

SECONDS_PER_SAMPLE = 1 / 3
BURST_SAMPLES = 2

_INTO_BURST_SECONDS = (0.06, 0.35)  # two frames come before the first, and jitter needs that lag
_BETWEEN_BURSTS_SECONDS = 0.3  # with longer gaps, a head that turns leaves its fingerprint's crop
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


class BurstSampler:
    """Two frames in each burst. Early on, faces that were found there are followed between the bursts too."""

    def __init__(self) -> None:
        self._burst: int | None = None
        self._due: list[float] = []
        self._last_seconds = -math.inf

    def takes(self, seconds: float, burst: int | None, has_faces: bool) -> bool:
        if burst != self._burst:
            self._burst, self._due = burst, [seconds + delay for delay in _INTO_BURST_SECONDS]
        if burst is None:
            due = has_faces and self._last_seconds + _BETWEEN_BURSTS_SECONDS <= seconds < FOLLOWED_SECONDS
        elif due := bool(self._due) and seconds >= self._due[0]:
            del self._due[0]
        if due:
            self._last_seconds = seconds
        return due


def _slot(seconds: float) -> int:
    return math.floor(seconds / SECONDS_PER_SAMPLE + 0.005)  # containers round times to the millisecond
