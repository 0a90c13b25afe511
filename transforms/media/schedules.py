"""Which stretches of a picture track are wanted: given ones, or a first look's bursts."""

import bisect
import collections
import math
from collections.abc import Sequence

from deepsift.transforms.media.values import BURST_SECONDS, FOLLOWED_SECONDS, Stretch

# From the start of one burst to that of the next. The gaps grow from the first, so a short upload gets several bursts.
_FIRST_GAP_SECONDS, _GAP_SECONDS = 1.5, 5.0
_SKIPPING_GAP_SECONDS = 9.0  # it spans most groups of pictures, and yet any ten seconds hold a whole burst
_SHORTEST_GAP_SECONDS = 1.0
_SLACK_SECONDS = 0.2  # frames are reordered
_LONGEST_FRAME_SECONDS = 2.0
_RECENT_PACKETS = 16
_ON_TIME = 0.9  # of the longest interval between key frames
_OTHER_SHOT_FROM = 1.5  # times the size of the key frame before, or that much smaller
_DRAWN_ANEW_FROM, _JUMP_FROM = 0.5, 2.5  # times the size of a key frame, and that of any recent frame


class Schedule:
    followed_seconds = -math.inf  # until then, the frames that others refer to are wanted between the stretches too
    skips = False  # whether frames outside the stretches go undecoded

    def __init__(self, stretches: Sequence[Stretch]) -> None:
        self.stretches = list(stretches)
        self.end_seconds = stretches[-1][1] if stretches else math.inf  # nothing later is wanted

    def see(self, seconds: float, is_key: bool, size: int) -> None:
        """Each frame is announced before it is asked about, in the order of decoding. Its size may be unknown: 0."""

    def stretch_at(self, seconds: float) -> int | None:
        number = bisect.bisect_right(self.stretches, (seconds, math.inf)) - 1
        return number if number >= 0 and seconds < self.stretches[number][1] else None


class Bursts(Schedule):
    """They start at key frames where they can, and wherever the sizes of the packets tell of a new shot."""

    followed_seconds = FOLLOWED_SECONDS

    def __init__(self) -> None:
        super().__init__([])
        self._key_seconds, self._key_size = 0.0, 0
        self._interval = 0.0  # the longest so far between key frames
        self._sizes: collections.deque[int] = collections.deque(maxlen=_RECENT_PACKETS)
        self._is_new_shot = self._held_a_frame = False
        self._latest = -math.inf

    def holds_a_frame(self, end_seconds: float) -> bool:
        """Whether a track that ends then shows one frame for so long that it could fill the gap between two bursts."""
        return self._held_a_frame or end_seconds > self._latest + _LONGEST_FRAME_SECONDS

    def see(self, seconds: float, is_key: bool, size: int) -> None:
        self._held_a_frame = bool(self.stretches) and self.holds_a_frame(seconds)
        self._latest = max(self._latest, seconds)
        self._is_new_shot |= self._starts_shot(seconds, is_key, size)
        if is_key:
            self._interval = max(self._interval, seconds - self._key_seconds)
            self._key_seconds, self._key_size = seconds, size
        else:
            self._sizes.append(size)
        if not self.stretches or self._is_due(seconds, is_key):
            self.stretches.append((seconds, seconds + BURST_SECONDS))
            self._is_new_shot = False

    def _starts_shot(self, seconds: float, is_key: bool, size: int) -> bool:
        if not is_key:
            return size > max(_DRAWN_ANEW_FROM * self._key_size, _JUMP_FROM * max(self._sizes, default=size))
        is_on_time = 0 < _ON_TIME * self._interval <= seconds - self._key_seconds
        return not is_on_time or max(size, self._key_size) > _OTHER_SHOT_FROM * min(size, self._key_size)

    def _is_due(self, seconds: float, is_key: bool) -> bool:
        last = self.stretches[-1][0]
        if (since := seconds - last) < _SHORTEST_GAP_SECONDS:
            return False
        if self._is_new_shot:
            return True
        if not self.skips or seconds < self.followed_seconds:
            return since >= min(_GAP_SECONDS, _FIRST_GAP_SECONDS + last)
        # The nearer to a key frame a burst lies, the less is decoded. So it comes as early as still reaches the next.
        way = self._key_seconds + self._interval - last
        if way <= _SKIPPING_GAP_SECONDS:
            return since >= _SKIPPING_GAP_SECONDS
        return is_key or since >= min(_SKIPPING_GAP_SECONDS, way - _SKIPPING_GAP_SECONDS + _SLACK_SECONDS)
