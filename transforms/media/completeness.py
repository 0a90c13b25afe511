"""Whether the packets that a container gave are all that it should hold."""

import collections
import re

import av
from av.container import InputContainer

from deepsift.transforms.common.errors import ErrorCode, UploadError
from deepsift.transforms.media.clock import Packet
from deepsift.transforms.media.container import demuxer_of, stream_descriptions
from deepsift.transforms.media.parts import Part

# Elsewhere FFmpeg estimates the duration from the bit rate or from what is left of the file.
_STATES_ITS_DURATION = {"mov", "matroska", "avi", "flv", "asf", "flac", "mxf"}
_GAINS_STREAMS = {"mpeg", "mpegts", "flv", "live_flv"}
# These formats are not padded between packets, and these codecs never write a long run of zeros.
_UNPADDED = {"mpegts", "mpeg", "matroska", "flv", "ogg", "gif", "h264", "hevc", "m4v", "mjpeg"}
_UNPADDED |= {"flac", "mp3", "aac", "loas", "ac3", "eac3", "amr", "wv"}
_DENSE_CODECS = re.compile(
    r"h26[34]|hevc|vp[689]|av1|mpeg4|flv1|theora|mjpeg|gif|aac|mp[123]|e?ac3|opus|vorbis|speex|flac|amr|wavpack"
)
_WRITES_ONES = {"h264", "hevc", "gif"}  # long runs of 0xFF, which only a transport stream's headers break up
# Their parsers join whatever is no frame to the frame before it, and their decoders may pass over it in silence.
_UNFRAMED = {"mp3", "aac", "ac3", "eac3"}
_LONGEST_FRAME_BYTES = 8192
_TAGS = re.compile(rb"ID3[\x02-\x04]\x00|APETAGEX|LYRICSBEGIN")
_SOUND_GAP_SECONDS = 0.25
_DURATION_SLACK_SECONDS = 0.5
_WHOLE_SHARE = 0.98


def missing_bytes(part: Part) -> UploadError | None:
    if part.size >= _WHOLE_SHARE * part.announced_bytes:
        return None
    message = f"has {part.size:,} of the {part.announced_bytes:,} bytes that its header announces"
    return UploadError(ErrorCode.TRUNCATED, message)


class Tally:
    """Counts one pass over a container's packets, and then says what is missing."""

    def __init__(self, container: InputContainer, part: Part) -> None:
        self._container, self._part, self._demuxer = container, part, demuxer_of(container)
        self._played = [*container.streams.video, *container.streams.audio]
        self._counts: collections.Counter[int] = collections.Counter()
        self._end_ticks: collections.Counter[int] = collections.Counter()
        self._first_byte, self._last_start, self._last_byte = part.size, 0, 0
        self._ends_in_a_packet = False
        self._positions: dict[int, int] = {}  # of each stream's latest packet
        self._sound_gaps: list[tuple[int, float]] = []  # in bytes
        self._junk: set[int] = set()  # the positions of bytes that are no frames

    @property
    def end_seconds(self) -> float:
        ticks = ((self._end_ticks[stream.index], stream.time_base) for stream in self._container.streams)
        return max((float(count * tick) for count, tick in ticks if tick), default=0.0)

    def add(self, packet: Packet) -> None:
        index = packet.stream.index
        if (position := packet.pos) is not None:
            self._first_byte = min(self._first_byte, position)
            if position > self._last_start:
                self._last_start, self._last_byte = position, position + packet.size
            is_overlong = self._demuxer in _UNFRAMED and packet.size > _LONGEST_FRAME_BYTES
            if is_overlong and not _TAGS.search(bytes(packet)[:_LONGEST_FRAME_BYTES]):
                self._junk.add(position + _LONGEST_FRAME_BYTES // 2)  # past the frame itself
        if packet.size:
            self._ends_in_a_packet = packet.is_corrupt
        if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
            if position is not None and packet.stream.type == "audio":
                gap_seconds = (stamp - self._end_ticks[index]) * float(packet.time_base)
                if gap_seconds > _SOUND_GAP_SECONDS and index in self._positions:
                    self._sound_gaps.append((self._positions[index], position))
                self._positions[index] = position
            self._counts[index] += 1
            self._end_ticks[index] = max(self._end_ticks[index], stamp + (packet.duration or 0))

    def problem(self, zero_runs: set[int], one_runs: set[int]) -> UploadError | None:
        """The runs are the positions of many bytes of 0x00, and of 0xFF."""
        if self._demuxer != "mpegts" and _WRITES_ONES.intersection(self._codecs()):
            one_runs = {at for at in one_runs if any(start < at < end for start, end in self._sound_gaps)}
        return self._truncation() or self._hole(zero_runs | one_runs | self._junk) or self._late_streams()

    def _codecs(self) -> list[str]:
        return [stream.codec_context.codec.canonical_name for stream in self._played if stream.codec_context]

    def _truncation(self) -> UploadError | None:
        if self._demuxer not in _STATES_ITS_DURATION or not (claimed_seconds := self._claimed_seconds()):
            return None
        if self.end_seconds < claimed_seconds - _DURATION_SLACK_SECONDS and not self._gave_all_it_lists():
            message = f"ends after {self.end_seconds:.1f} of the {claimed_seconds:.1f} s that its header announces"
            return UploadError(ErrorCode.TRUNCATED, message)
        return UploadError(ErrorCode.TRUNCATED, "ends in the middle of a packet") if self._ends_in_a_packet else None

    def _claimed_seconds(self) -> float:
        if self._demuxer == "asf":  # each stream is given the file's length, to which FFmpeg adds the stream's start
            return max(float((stream.duration or 0) * (stream.time_base or 0)) for stream in self._played)
        return (self._container.duration or 0) / av.time_base

    def _gave_all_it_lists(self) -> bool:
        """A whole file can be longer than its packets, as when its last frame is held."""
        if self._demuxer == "mov":  # a fragmented file states no number of frames
            return all(s.frames and self._counts[s.index] >= len(s.index_entries) for s in self._played)
        has_its_bytes = 0 < self._part.announced_bytes <= self._part.size
        return self._demuxer == "matroska" and has_its_bytes and self._last_byte > 0.9 * self._part.announced_bytes

    def _hole(self, filled: set[int]) -> UploadError | None:
        """Filler among or after the packets, as an interrupted download or a failing memory card leaves it."""
        if not filled or not (spans := self._spans_without_filler()):
            return None
        holes = (at for at in sorted(filled) if any(start < at < end for start, end in spans))
        if (first := next(holes, None)) is None:
            return None
        message = f"holds filler in place of its content at byte {self._part.start + first:,}"
        return UploadError(ErrorCode.DAMAGED, message)

    def _spans_without_filler(self) -> list[tuple[int, float]]:
        """Where it may be padding or plain samples, it is a hole only if sound is missing there."""
        is_dense = self._demuxer in ("mpegts", "mpeg") or all(map(_DENSE_CODECS.match, self._codecs()))
        if self._demuxer not in _UNPADDED or not is_dense:
            return self._sound_gaps if self._demuxer == "asf" else []
        if self._demuxer in _STATES_ITS_DURATION and self._container.duration:
            return [(self._first_byte, self._last_start)]  # a missing end shows in the duration
        return [(self._first_byte, _WHOLE_SHARE * (self._part.announced_bytes or self._part.size))]

    def _late_streams(self) -> UploadError | None:
        if self._demuxer not in _GAINS_STREAMS:
            return None
        late = [
            text
            for index, text in stream_descriptions(self._container).items()
            if index >= len(self._container.streams)
        ]
        if count := sum(bool(re.match(r".*: (Video|Audio): ", text)) for text in late):
            return UploadError(ErrorCode.TRACK_LIMIT, f"tracks that begin late and unannounced were left out: {count}")
        return None
