"""One timeline for all streams of a container, across restarts and jumps of its clock.

A jump moves every stream by the same shift, so sound and picture stay in step. A stream that pauses or starts
late while another goes on is not moved.
"""

import collections
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import av

Packet: TypeAlias = "av.Packet[Any]"

_LONGEST_GAP_SECONDS = 10  # in all streams at once; a longer one is a jump of the clock
_CONTINUES_WITHIN_SECONDS = 0.5
_INTERLEAVED_WITHIN_SECONDS = 2
_LOOKAHEAD_PACKETS = 200
_REMEMBERED_SHIFTS = 16


@dataclass
class _Position:
    """Where a stream is on the timeline, and the shift that brought it there."""

    shift: float
    last: float = -math.inf  # the latest decoding time
    end: float = -math.inf


class Clock:
    """`may_jump` is for formats whose clock is the broadcaster's or recorder's, so that a long gap is no pause."""

    def __init__(self, start_seconds: float, may_jump: bool) -> None:
        self.end_seconds = start_seconds
        self._longest_gap = _LONGEST_GAP_SECONDS if may_jump else math.inf
        self._longest_step_back = 0.1 if may_jump else 1.0
        self._shifts = collections.deque([0.0], maxlen=_REMEMBERED_SHIFTS)
        self._positions: dict[int, _Position] = collections.defaultdict(lambda: _Position(0.0))

    def restamped(self, packets: Iterator[Packet]) -> Iterator[Packet]:
        ahead: collections.deque[Packet] = collections.deque()
        while (packet := ahead.popleft() if ahead else next(packets, None)) is not None:
            position = self._positions[packet.stream.index]
            if _is_stamped(packet):
                seconds, _, end = _times(packet)
                if packet.pts is not None and abs(packet.pts * float(packet.time_base) - seconds) > self._longest_gap:
                    packet.pts = None  # FFmpeg takes a missing one from the next packet, even across a jump
                if not self._continues(position, seconds):
                    shift = self._known_shift(position, seconds)
                    if shift is None:
                        ahead.extend(itertools.islice(packets, _LOOKAHEAD_PACKETS - len(ahead)))
                        self._shifts.append(shift := self._new_shift(packet, ahead))
                    position.shift = shift
                position.last, position.end = seconds + position.shift, max(position.end, end + position.shift)
            elif packet.duration and packet.pts is None:
                position.end += packet.duration * float(packet.time_base)
            self.end_seconds = max(self.end_seconds, position.end)
            if position.shift and packet.size:
                ticks = round(position.shift / packet.time_base)
                packet.pts, packet.dts = (_moved(stamp, ticks) for stamp in (packet.pts, packet.dts))
            yield packet

    def _continues(self, position: _Position, seconds: float) -> bool:
        shifted = seconds + position.shift
        return position.last - self._longest_step_back <= shifted <= position.end + _CONTINUES_WITHIN_SECONDS

    def _known_shift(self, position: _Position, seconds: float) -> float | None:
        """Of the shifts in use that fit, the one that brings the packet closest to the other streams."""
        earliest, latest = position.last - self._longest_step_back, self.end_seconds + self._longest_gap
        fitting = (shift for shift in (position.shift, *self._shifts) if earliest <= seconds + shift <= latest)
        return min(fitting, key=lambda shift: abs(seconds + shift - self.end_seconds), default=None)

    def _new_shift(self, first: Packet, ahead: collections.deque[Packet]) -> float:
        """The shift that starts what follows a jump where all that came before it ends."""
        own = self._positions[first.stream.index]
        before = {index: replace(position) for index, position in self._positions.items()}
        _, own_start, _ = _times(first)
        starts = {first.stream.index: own_start}
        for packet in filter(_is_stamped, ahead):
            if (index := packet.stream.index) in starts:
                continue
            (seconds, shown, end), position = _times(packet), before.get(index)
            if position and self._continues(position, seconds):
                position.last, position.end = seconds + position.shift, end + position.shift
            else:
                starts[index] = shown
        near = [start for start in starts.values() if abs(start - own_start) < _LONGEST_GAP_SECONDS]
        if len(near) == 1 and self.end_seconds - own.end < _INTERLEAVED_WITHIN_SECONDS:
            return own.end - own_start  # only this stream jumped
        return max(self.end_seconds, *(before[index].end for index in starts if index in before)) - min(near)


def _is_stamped(packet: Packet) -> bool:
    return packet.dts is not None and not packet.is_discard


def _times(packet: Packet) -> tuple[float, float, float]:
    """When the packet is decoded, when it is shown, and when that ends."""
    tick = float(packet.time_base)
    decoded = (packet.dts or 0) * tick
    shown = (packet.pts or 0) * tick
    if packet.pts is None or not 0 <= shown - decoded < _INTERLEAVED_WITHIN_SECONDS:
        shown = decoded
    return decoded, shown, shown + (packet.duration or 0) * tick


def _moved(stamp: int | None, ticks: int) -> int | None:
    return stamp + ticks if stamp is not None and abs(stamp + ticks) < 2**62 else None
