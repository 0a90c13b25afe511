"""The tracks of a video or sound upload, decoded with PyAV. A track runs on through all parts of the upload."""

import collections
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, cast

import av

from deepsift.transforms.common.arrays import Image
from deepsift.transforms.common.errors import ErrorCode, UploadError
from deepsift.transforms.common.limits import Limits, kept_frames, pixel_error
from deepsift.transforms.media.completeness import missing_bytes
from deepsift.transforms.media.decoding import Pass
from deepsift.transforms.media.joins import split
from deepsift.transforms.media.parts import Part
from deepsift.transforms.media.pictures import Display, deinterlaced
from deepsift.transforms.media.schedules import Bursts, Schedule
from deepsift.transforms.media.skipping import Skipper
from deepsift.transforms.media.sounds import sounds
from deepsift.transforms.media.tracks import crop_of, picture_streams, sound_streams
from deepsift.transforms.media.values import (
    AudioTrack,
    Frame,
    Header,
    Measurements,
    Region,
    Size,
    Sound,
    Stretch,
    VideoTrack,
)

_DEFAULT_FRAME_RATE = 25.0


@dataclass(frozen=True)
class _Contents:
    """A part, and the index of its stream for each track."""

    part: Part
    video: list[int]
    audio: list[int]


class Streams:
    """One upload's tracks. `on_progress` is called for every packet that is read."""

    def __init__(self, file: BinaryIO, limits: Limits, on_progress: Callable[[], None]) -> None:
        self._file, self._limits, self._on_progress = file, limits, on_progress
        self._measured = Measurements()
        self._recent: collections.deque[tuple[Display, av.VideoFrame]] = collections.deque()
        self._video_tracks: list[VideoTrack] = []
        self._audio_tracks: list[AudioTrack] = []
        self._contents: list[_Contents] = []
        self._unread: Pass | None = None  # over the first part, kept from reading its header
        parts = split(file)
        for part in itertools.islice(parts, limits.parts):
            self._add(part)
        if next(parts, None):
            message = f"more than {limits.parts} files joined end to end; the rest was left out"
            self._measured.note(UploadError(ErrorCode.STREAM_LIMIT, message))
        if not self._contents:
            raise self._measured.problem or UploadError(ErrorCode.NOT_MEDIA, "no video or audio stream")
        self._sounds = [self._decode_sounds(track) for track in range(len(self._audio_tracks))]
        self._frames = [self._decode_frames(track) for track in range(len(self._video_tracks))]

    def header(self) -> Header:
        return Header(tuple(self._video_tracks), tuple(self._audio_tracks), can_skip=True)

    def rewind(self, track: int, in_bursts: bool, stretches: Sequence[Stretch] | None) -> None:
        schedule = Bursts() if in_bursts else None if stretches is None else Schedule(stretches)
        self._frames[track] = self._decode_frames(track, schedule)

    def next_sound(self, track: int) -> Sound | None:
        return next(self._sounds[track], None)

    def next_frame(self, track: int) -> Frame | None:
        return next(self._frames[track], None)

    def pixels(self, region: Region | None, frames_back: int) -> Image:
        display, frame = self._earlier(frames_back)
        return display.pixels(frame, region)

    def shrunk(self, size: Size, frames_back: int) -> Image:
        display, frame = self._earlier(frames_back)
        return display.shrunk(frame, size)

    def luma(self, region: Region, step: int) -> Image:
        display, frame = self._recent[-1]
        return display.luma(frame, region)[::step, ::step]

    def measurements(self) -> Measurements:
        return self._measured

    def _earlier(self, frames_back: int) -> tuple[Display, av.VideoFrame]:
        return self._recent[max(0, len(self._recent) - 1 - frames_back)]

    def _add(self, part: Part) -> None:
        note = self._measured.note
        try:
            opened = self._open(part)
            pictures = picture_streams(opened.container, self._limits, note)
        except UploadError as error:
            where = f"from byte {part.start:,}: " if self._contents else ""
            note(UploadError(error.code, where + error.message))
            return
        if problem := missing_bytes(part):
            note(problem)
        audios = sound_streams(opened.container, self._limits, note)
        for picture in pictures[len(self._video_tracks) :]:
            rate = float(picture.average_rate or picture.guessed_rate or 0) or None
            self._video_tracks.append(VideoTrack(picture.codec_context.codec.canonical_name, rate))
        for audio in audios[len(self._audio_tracks) :]:
            self._audio_tracks.append(AudioTrack(audio.codec_context.codec.canonical_name))
        if pictures or audios:
            self._contents.append(_Contents(part, [s.index for s in pictures], [s.index for s in audios]))
        if (pictures or audios) and not self._unread:
            self._unread = opened
        else:
            opened.container.close()

    def _open(self, part: Part) -> Pass:
        return Pass(self._file, part, self._limits, self._on_progress, self._measured.note)

    def _decode_sounds(self, track: int) -> Iterator[Sound]:
        timeline = _Timeline(self._limits, self._measured, lambda frame: frame.samples / frame.sample_rate)
        frames = (
            timed
            for opened, index in self._passes("audio", track, timeline)
            for timed in timeline.timed(opened, opened.frames(index))
        )
        for sound in sounds(frames):
            self._measured.audio_seconds = max(self._measured.audio_seconds or 0, sound.end_seconds)
            yield sound

    def _decode_frames(self, track: int, schedule: Schedule | None = None) -> Iterator[Frame]:
        measured = self._measured
        usual_seconds = 1 / (self._video_tracks[track].claimed_frame_rate or _DEFAULT_FRAME_RATE)

        def length(frame: av.VideoFrame) -> float:
            return float(frame.duration * frame.time_base) if frame.duration and frame.time_base else usual_seconds

        self._recent.clear()
        timeline = _Timeline(self._limits, measured, length)
        for opened, index in self._passes("video", track, timeline):
            stream, display = cast(av.VideoStream, opened.container.streams[index]), None
            crop = crop_of(opened.container, index)
            frames = opened.frames(index)
            if schedule and opened.times_every_packet:
                skipper = Skipper(stream, schedule, timeline.origin(opened), self._limits.duration_seconds, measured)
                frames = skipper.checked(opened.frames(index, skipper.packets))
            for seconds, frame in timeline.timed(opened, deinterlaced(frames)):
                if schedule and not opened.times_every_packet:
                    schedule.see(seconds, frame.key_frame, 0)
                stretch = schedule.stretch_at(seconds) if schedule else 0
                if stretch is None and not isinstance(schedule, Bursts):
                    continue
                if display is None or display.coded_size != (frame.width, frame.height):
                    if error := pixel_error(frame.width, frame.height, self._limits.pixels):
                        raise error
                    aspect = (display and stream.codec_context.sample_aspect_ratio) or stream.sample_aspect_ratio
                    display = Display(frame, aspect, crop)
                if measured.width is None or (track == 0 and not self._recent):
                    measured.width, measured.height = display.size
                measured.frames += 1
                measured.video_seconds = max(measured.video_seconds or 0, timeline.end_seconds)
                self._recent.append((display, frame))
                while len(self._recent) > kept_frames(*display.size):
                    self._recent.popleft()
                yield Frame(seconds, *display.size, stretch)
        if isinstance(schedule, Bursts):
            measured.needs_every_frame |= schedule.holds_a_frame(measured.video_seconds or 0.0)

    def _passes(self, kind: str, track: int, timeline: "_Timeline") -> Iterator[tuple[Pass, int]]:
        """A pass over each part that has the track, with its stream there. Every track starts a part at one time."""
        for contents in self._contents:
            opened, self._unread = self._unread or self._open(contents.part), None
            with opened.container:
                if track < len(indices := getattr(contents, kind)):
                    yield opened, indices[track]
                elif contents is not self._contents[-1]:
                    opened.skip()
            if timeline.is_cut:
                return
            timeline.start_next_part(opened)


class _Timeline:
    """Gives one track's frames times that count from the upload's start and never run backwards."""

    def __init__(self, limits: Limits, measured: Measurements, length: Callable[[Any], float]) -> None:
        self._limits, self._measured, self._length = limits, measured, length
        self._part_seconds = self._last_seconds = self.end_seconds = 0.0
        self.is_cut = False

    def origin(self, opened: Pass) -> float:
        """The time on the part's own clock at which the upload began."""
        return opened.origin_seconds - self._part_seconds

    def timed(self, opened: Pass, frames: Iterator[Any]) -> Iterator[tuple[float, Any]]:
        origin = self.origin(opened)
        for frame in frames:
            seconds = frame.time - origin if opened.has_times and frame.time is not None else self.end_seconds
            if seconds < self._last_seconds - 1:  # presentation times that jump while the decoding times do not
                origin += seconds - self.end_seconds
                seconds = self.end_seconds
            self._last_seconds = max(seconds, self._last_seconds)
            if self._last_seconds >= self._limits.duration_seconds:
                self._measured.note(self._limits.duration_error())
                self.is_cut = True
                return
            self.end_seconds = self._last_seconds + self._length(frame)
            yield self._last_seconds, frame

    def start_next_part(self, finished: Pass) -> None:
        is_counted = not finished.has_times and self.end_seconds > self._part_seconds
        self._part_seconds = self.end_seconds if is_counted else self._part_seconds + finished.seconds
        self.end_seconds = self._part_seconds
