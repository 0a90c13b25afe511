"""Demuxing and decoding with PyAV: the audio stream first, then the video stream, each once."""

import collections
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, BinaryIO, TypeVar

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition, Stream

from deepsift.transforms.arrays import Image
from deepsift.transforms.errors import ErrorCode, UploadError
from deepsift.transforms.limits import Limits
from deepsift.transforms.media.container import announced_bytes, open_container
from deepsift.transforms.media.pictures import Display, deinterlaced
from deepsift.transforms.media.sounds import sounds
from deepsift.transforms.media.values import AudioTrack, Frame, Header, Measurements, Region, Size, Sound, VideoTrack

# Elsewhere FFmpeg estimates the duration from the bit rate or from what is left of the file.
_STATES_ITS_DURATION = {"mov", "matroska", "avi", "flv", "asf", "flac", "mxf"}
_DURATION_SLACK_SECONDS = 0.5
_WHOLE_SHARE = 0.98
_SPARE_BYTES = 2**28
_FORGIVEN_AUDIO_PACKETS = 2  # tags at either end of a sound file reach the decoder as bad packets
_DEFAULT_FRAME_RATE = 25.0

AnyStream = TypeVar("AnyStream", bound=Stream)


class Streams:
    """One upload's streams. `on_progress` is called for every packet that is read."""

    def __init__(self, file: BinaryIO, limits: Limits, on_progress: Callable[[], None]) -> None:
        self._file, self._limits, self._on_progress = file, limits, on_progress
        self._measured = Measurements()
        announced, size = announced_bytes(file), file.seek(0, os.SEEK_END)
        if size < _WHOLE_SHARE * announced:
            message = f"has {size:,} of the {announced:,} bytes that its header announces"
            self._measured.note(UploadError(ErrorCode.TRUNCATED, message))
        self._container = open_container(file, limits)
        self._container_is_spent = False
        self._recent: collections.deque[av.VideoFrame] = collections.deque(maxlen=3)
        pictures = [s for s in self._container.streams.video if not s.disposition & Disposition.attached_pic]
        videos, audios = self._choose(pictures), self._choose(self._container.streams.audio)
        if not videos and not audios:
            raise self._measured.problem or UploadError(ErrorCode.NOT_MEDIA, "no video or audio stream")
        for video in videos:
            self._check_pixels(video.codec_context.width, video.codec_context.height)
        self._header = Header(
            tuple(VideoTrack(_codec_name(s), float(s.average_rate or s.guessed_rate or 0) or None) for s in videos),
            tuple(AudioTrack(_codec_name(s)) for s in audios),
        )
        self._sounds = [self._decode_sounds(stream.index) for stream in audios]
        self._frames = [self._decode_frames(stream.index) for stream in videos]

    def header(self) -> Header:
        return self._header

    def next_sound(self, track: int) -> Sound | None:
        return next(self._sounds[track], None)

    def next_frame(self, track: int) -> Frame | None:
        return next(self._frames[track], None)

    def pixels(self, region: Region | None, frames_back: int) -> Image:
        return self._display.pixels(self._recent[max(0, len(self._recent) - 1 - frames_back)], region)

    def shrunk(self, size: Size) -> Image:
        return self._display.shrunk(self._recent[-1], size)

    def measurements(self) -> Measurements:
        return self._measured

    def close(self) -> None:
        self._container.close()

    def _choose(self, streams: Sequence[AnyStream]) -> list[AnyStream]:
        """The streams that have a decoder, the default one first."""
        usable = [stream for stream in streams if stream.codec_context is not None]
        if streams and not usable:
            message = f"no decoder for the {streams[0].type} stream"
            self._measured.note(UploadError(ErrorCode.UNSUPPORTED_CODEC, message))
        return sorted(usable, key=lambda stream: not stream.disposition & Disposition.default)

    def _decode_sounds(self, index: int) -> Iterator[Sound]:
        frames = self._decode(index, _FORGIVEN_AUDIO_PACKETS)
        for sound in sounds(self._timed(frames, lambda frame: frame.samples / frame.sample_rate)):
            self._measured.audio_seconds = max(self._measured.audio_seconds or 0, sound.end_seconds)
            yield sound

    def _decode_frames(self, index: int) -> Iterator[Frame]:
        measured = self._measured
        usual_seconds = 1 / (self._header.claimed_frame_rate or _DEFAULT_FRAME_RATE)

        def length(frame: av.VideoFrame) -> float:
            return float(frame.duration * frame.time_base) if frame.duration and frame.time_base else usual_seconds

        self._recent.clear()
        for seconds, frame in self._timed(deinterlaced(self._decode(index, forgiven=0)), length):
            self._check_pixels(frame.width, frame.height)
            if not self._recent:
                self._display = Display(self._container.streams[index].sample_aspect_ratio, frame)  # type: ignore[attr-defined]
            if not measured.frames:
                measured.width, measured.height = self._display.size(frame)
            measured.frames += 1
            measured.video_seconds = max(measured.video_seconds or 0, seconds + length(frame))
            self._recent.append(frame)
            yield Frame(seconds, *self._display.size(frame))

    def _timed(self, frames: Iterator[Any], length: Callable[[Any], float]) -> Iterator[tuple[float, Any]]:
        """Frames with times that start at zero and never run backwards, up to the duration limit."""
        origin, last, expected, may_jump = None, 0.0, 0.0, False
        for frame in frames:
            if origin is None:
                origin = (self._container.start_time or 0) / av.time_base
                may_jump = bool(av.format.Flags(self._container.format.flags) & av.format.Flags.ts_discont)
            seconds = expected if frame.time is None else frame.time - origin
            if seconds < last - 1 or (may_jump and seconds > expected + 10):  # spliced recordings
                origin += seconds - expected
                seconds = expected
            last = max(seconds, last)
            expected = last + length(frame)
            if last >= self._limits.duration_seconds:
                message = f"longer than the limit of {self._limits.duration_seconds:g} seconds"
                self._measured.note(UploadError(ErrorCode.DURATION_LIMIT, message))
                return
            yield last, frame

    def _decode(self, index: int, forgiven: int) -> Iterator[Any]:
        """The sound frames of a stream. Damage is noted and stepped over."""
        if self._container_is_spent:
            self._container.close()
            self._container = open_container(self._file, self._limits)
        self._container_is_spent = True
        stream = self._container.streams[index]
        stream.codec_context.thread_count = 1
        packets = good = bad = 0
        for packet in self._packets(self._container):
            if packet.stream.index != index:
                continue
            packets += bool(packet.size)
            try:
                frames = packet.decode()
            except MemoryError:
                raise
            except av.FFmpegError:
                np.empty(_SPARE_BYTES, np.uint8)  # raises if memory ran out, which decoders report as bad data
                frames = []
                bad += bool(good)  # a recording that starts between key frames is not damaged
            for frame in frames:
                if frame.is_corrupt:
                    bad += bool(good)
                else:
                    good += 1
                    yield frame
        if packets and not good:
            self._measured.note(UploadError(ErrorCode.DAMAGED, f"none of the {stream.type} can be decoded"))
        elif bad > forgiven:
            self._measured.note(UploadError(ErrorCode.DAMAGED, f"{bad} damaged {stream.type} frames were left out"))

    def _packets(self, container: InputContainer) -> Iterator[av.Packet]:  # type: ignore[type-arg]
        end_seconds, cut_short = 0.0, False
        try:
            for packet in container.demux():
                self._on_progress()
                if packet.size:
                    cut_short = packet.is_corrupt
                if (stamp := packet.pts or packet.dts) and packet.time_base:
                    end_seconds = max(end_seconds, float((stamp + (packet.duration or 0)) * packet.time_base))
                yield packet
        except MemoryError:
            raise
        except Exception as error:  # demuxers also raise plain IndexError, ValueError and the like
            reason = getattr(error, "strerror", None) or error
            self._measured.note(UploadError(ErrorCode.DAMAGED, f"unreadable after {end_seconds:.1f} s: {reason}"))
        demuxer = container.format.name.split(",")[0]
        claimed_seconds = (container.duration or 0) / av.time_base
        if demuxer in _STATES_ITS_DURATION and end_seconds < claimed_seconds - _DURATION_SLACK_SECONDS:
            message = f"ends after {end_seconds:.1f} of the {claimed_seconds:.1f} s that its header announces"
            self._measured.note(UploadError(ErrorCode.TRUNCATED, message))
        elif cut_short and container.duration and demuxer in _STATES_ITS_DURATION:
            self._measured.note(UploadError(ErrorCode.TRUNCATED, "ends in the middle of a packet"))

    def _check_pixels(self, width: int, height: int) -> None:
        if width * height > self._limits.pixels:
            message = f"frames of {width}×{height}; the limit is {self._limits.pixels:,} pixels"
            raise UploadError(ErrorCode.PIXEL_LIMIT, message)


def _codec_name(stream: Stream) -> str:
    return stream.codec_context.codec.canonical_name
