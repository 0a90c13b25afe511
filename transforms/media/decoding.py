"""One pass over one part of an upload, which decodes one of its streams."""

from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import av
import numpy as np

from deepsift.transforms.common.errors import ErrorCode, UploadError
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.media.clock import Clock, Packet
from deepsift.transforms.media.completeness import Tally
from deepsift.transforms.media.container import PYAV_ERRORS, demuxer_of, open_container
from deepsift.transforms.media.parts import Part, PartFile
from deepsift.transforms.media.tracks import Note

_BARE_SOUND = {"mp3", "aac", "loas", "ac3", "eac3", "dts", "amr"}
_MPEG_SYSTEMS = {"mpegts", "mpeg"}
_MAY_JUMP = {*_MPEG_SYSTEMS, "ogg", "wtv", "flv", "live_flv"}
_TIMES_EVERY_PACKET = {"mov", "matroska", "flv", "mpegts"}
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")
_FORGIVEN_AUDIO_PACKETS = 2  # a recording may begin and end in the middle of one
_SPARE_BYTES = 2**25


class Pass:
    """`on_progress` is called for every packet that is read, and `note` for what is wrong with the part."""

    def __init__(self, file: BinaryIO, part: Part, limits: Limits, on_progress: Callable[[], None], note: Note) -> None:
        self._part, self._on_progress, self._note = part, on_progress, note
        self._file = PartFile(file, part)
        self.container = open_container(self._file, limits)
        self._demuxer = demuxer_of(self.container)
        # FFmpeg makes up the times of a bare stream from its first sample rate, which may change.
        self.has_times = self._demuxer not in _BARE_SOUND
        self.times_every_packet = self._demuxer in _TIMES_EVERY_PACKET
        self.origin_seconds = (self.container.start_time or 0) / av.time_base
        self._clock = Clock(self.origin_seconds, may_jump=self._demuxer in _MAY_JUMP)

    @property
    def seconds(self) -> float:
        """The length of the part's longest stream, once the pass is over."""
        return self._clock.end_seconds - self.origin_seconds

    def skip(self) -> None:
        for _ in self._clock.restamped(self._packets()):
            pass

    def frames(self, index: int, chosen: Callable[[Iterator[Packet]], Iterator[Packet]] = iter) -> Iterator[Any]:
        """The sound frames in the `chosen` packets of a stream. Damage is noted and stepped over."""
        stream = self.container.streams[index]
        stream.codec_context.thread_count = 1
        packets = good = bad = 0
        for packet in chosen(each for each in self._clock.restamped(self._packets()) if each.stream.index == index):
            packets += bool(packet.size)
            try:
                frames = packet.decode()
            except MemoryError:
                raise
            except PYAV_ERRORS:
                _check_memory(stream)
                frames = []
                # Neither a recording that starts between key frames nor a tag between joined files is damage.
                bad += bool(good) and (self.has_times or not bytes(packet).startswith(_TAGS))
            for frame in frames:
                if frame.is_corrupt or (isinstance(frame, av.AudioFrame) and frame.sample_rate <= 0):
                    bad += bool(good)
                else:
                    good += 1
                    yield frame
        if packets and not good:
            self._note(UploadError(ErrorCode.DAMAGED, f"none of {stream.type} stream {index} can be decoded"))
        elif bad > (_FORGIVEN_AUDIO_PACKETS if stream.type == "audio" else 0):
            self._note(UploadError(ErrorCode.DAMAGED, f"{bad} damaged {stream.type} frames were left out"))

    def _packets(self) -> Iterator[Packet]:
        """Those of sound and picture. Subtitles and data keep times of their own."""
        tally, packets = Tally(self.container, self._part), self.container.demux()
        while (packet := self._next(packets, tally)) is not None:
            self._on_progress()
            tally.add(packet)
            kind = packet.stream.type
            if kind == "audio" and packet.pos is None and self._demuxer in _MPEG_SYSTEMS:
                packet.pts = packet.dts = None  # only the first frame of a PES packet has a time that is not made up
            if kind in ("audio", "video"):
                yield packet
        if problem := tally.problem(self._file.runs[0x00], self._file.runs[0xFF]):
            self._note(problem)

    def _next(self, packets: Iterator[Packet], tally: Tally) -> "Packet | None":
        try:
            return next(packets, None)
        except MemoryError:
            raise
        except IndexError:  # at the end, PyAV tries to flush streams that appeared late; the tally reports those
            return None
        except PYAV_ERRORS as error:
            reason = getattr(error, "strerror", None) or error
            self._note(UploadError(ErrorCode.DAMAGED, f"unreadable after {tally.end_seconds:.1f} s: {reason}"))
            return None


def _check_memory(stream: av.stream.Stream) -> None:
    """Raises if there is no room for another frame, which decoders report as bad data."""
    frame_bytes = 3 * stream.width * stream.height if isinstance(stream, av.VideoStream) else 0
    np.empty(_SPARE_BYTES + frame_bytes, np.uint8)
