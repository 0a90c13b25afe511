"""Decoding no more of a picture stream than a schedule needs."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import av
from av.video.frame import PictureType

from deepsift.transforms.media.clock import Packet
from deepsift.transforms.media.schedules import Schedule
from deepsift.transforms.media.values import Measurements

_SKIPPED_FROM_PIXELS = 400_000  # smaller frames cost little, and only decoding shows all damage
_MOST_HELD_BYTES, _MOST_HELD_PACKETS = 2**25, 2000
_MOST_REORDERED_SECONDS = 1.0
_LENGTH_SIZE_AT = {"h264": 4, "hevc": 21}  # in the extradata
_FILLER = bytes(256)


class Skipper:
    """For one stream in one pass. Whatever makes skipping doubtful sets `measured.needs_every_frame`."""

    def __init__(
        self, stream: av.VideoStream, schedule: Schedule, origin: float, most_seconds: float, measured: Measurements
    ) -> None:
        self._stream, self._context, self._schedule, self._measured = stream, stream.codec_context, schedule, measured
        self._origin, self._most_seconds = origin, most_seconds
        self._length_size = _length_size(self._context)
        self._held: list[tuple[float, Packet]] = []  # not decoded unless a wanted frame follows before a key frame
        self._held_bytes = 0
        self._latest = self._jumped_to = -math.inf
        self._must_be_whole = False  # the next frame, since the decoder has forgotten all before it

    def packets(self, packets: Iterable[Packet]) -> Iterator[Packet]:
        """Those to decode. Each must be decoded before the next is asked for."""
        self._schedule.skips, has_dropped = self._stream.width * self._stream.height >= _SKIPPED_FROM_PIXELS, False
        for packet in packets:
            if not packet.size:
                yield packet
                continue
            seconds = self._announce(packet)
            if seconds > self._schedule.end_seconds + _MOST_REORDERED_SECONDS:
                yield self._end(packet)
                return
            if not self._schedule.skips:
                yield packet
                continue
            self._measured.needs_every_frame |= packet.is_corrupt or not _is_intact(bytes(packet), self._length_size)
            if packet.is_keyframe and self._held:
                self._held, self._held_bytes, self._jumped_to, has_dropped = [], 0, seconds, True
            if seconds < self._jumped_to:  # it refers to a frame that was dropped
                continue
            self._held.append((seconds, packet))
            self._held_bytes += packet.size
            is_full = self._held_bytes > _MOST_HELD_BYTES or len(self._held) > _MOST_HELD_PACKETS
            if is_full or seconds < self._schedule.followed_seconds or self._is_wanted(seconds):
                if has_dropped:
                    yield from self._reset(packet)
                yield from self._caught_up()
                has_dropped = False

    def checked(self, frames: Iterable[av.VideoFrame]) -> Iterator[av.VideoFrame]:
        """A container can call any frame a key frame."""
        for frame in frames:
            self._measured.needs_every_frame |= self._must_be_whole and frame.pict_type != PictureType.I
            self._must_be_whole = False
            yield frame
        self._measured.needs_every_frame |= self._must_be_whole

    def _announce(self, packet: Packet) -> float:
        seconds = self._latest if packet.pts is None else float(packet.pts * packet.time_base) - self._origin
        self._measured.needs_every_frame |= packet.pts is None or seconds < self._latest - _MOST_REORDERED_SECONDS
        self._latest = max(self._latest, seconds)
        if not packet.is_discard and -math.inf < seconds < self._most_seconds:
            self._schedule.see(max(0.0, seconds), packet.is_keyframe, packet.size)
            end = seconds + float((packet.duration or 0) * packet.time_base)
            self._measured.video_seconds = max(self._measured.video_seconds or 0, end)
        return seconds

    def _is_wanted(self, seconds: float) -> bool:
        """A frame past the limit is, since it shows that the upload was cut."""
        return seconds >= self._most_seconds or self._schedule.stretch_at(max(0.0, seconds)) is not None

    def _end(self, like: Packet) -> Packet:
        """It brings out the frames that the decoder still holds."""
        end: Packet = av.Packet()
        end.stream, end.time_base = self._stream, like.time_base
        return end

    def _reset(self, like: Packet) -> Iterator[Packet]:
        yield self._end(like)
        self._context.flush_buffers()
        self._measured.needs_every_frame |= self._must_be_whole
        self._must_be_whole = True

    def _caught_up(self) -> Iterator[Packet]:
        held, self._held, self._held_bytes = self._held, [], 0
        for seconds, packet in held:
            self._context.skip_frame = "DEFAULT" if self._is_wanted(seconds) else "NONREF"
            yield packet


def _length_size(context: Any) -> int | None:
    """How many bytes state the length of each unit in a packet, in the streams that are built so."""
    at, extradata = _LENGTH_SIZE_AT.get(context.codec.canonical_name), context.extradata or b""
    return (extradata[at] & 3) + 1 if at and len(extradata) > at and extradata[0] == 1 else None


def _is_intact(data: bytes, length_size: int | None) -> bool:
    """As far as shows without decoding: it holds no filler, and the lengths of its units add up."""
    at = 0 if length_size else len(data)
    while length_size and at < len(data):
        at += length_size + int.from_bytes(data[at : at + length_size])
    return at == len(data) and _FILLER not in data
