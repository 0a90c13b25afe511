"""Decoding in a sandbox, so that a crash, a hang, a glut of memory or a takeover costs one upload."""

import collections
import contextlib
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, BinaryIO, TypeVar, get_type_hints

import numpy as np

from deepsift.transforms.common.arrays import Image
from deepsift.transforms.common.errors import ErrorCode, InspectionError, UploadError
from deepsift.transforms.common.limits import Limits, kept_frames
from deepsift.transforms.media.calls import Caller
from deepsift.transforms.media.sandbox.process import Launcher
from deepsift.transforms.media.values import (
    MAX_PIXEL_ASPECT,
    Frame,
    Header,
    Measurements,
    Region,
    Size,
    Sound,
    Stretch,
)

T = TypeVar("T")

# By name, so that this process need not load the libraries that parse uploads.
_DECODE, _INSPECT = "deepsift.transforms.media.child:decode", "deepsift.transforms.media.child:inspect"
_MOST_SAMPLES, _LOUDEST_SAMPLE = 2**26, 2**17
_MAY_BE_THE_MACHINES_FAULT = {
    ErrorCode.DECODER_CRASHED,
    ErrorCode.DECODER_STALLED,
    ErrorCode.MEMORY_LIMIT,
    ErrorCode.TIME_LIMIT,
}


class Media:
    """An open upload. Read one track at a time, each once unless it is rewound; any may be left out."""

    def __init__(self, decoding: Caller, launcher: Callable[[], Launcher], file: IO[bytes], limits: Limits) -> None:
        self._decoding, self._launcher, self._file, self._limits = decoding, launcher, file, limits
        self._recent = collections.deque([Frame(0.0, 0, 0)])
        self._stretches: float = 1  # how many were asked for
        self.ran_out_of_time = False
        self.header: Header = decoding.call(Header, "header")
        tracks = max(len(self.header.video_tracks), len(self.header.audio_tracks))
        decoding.expect(tracks <= limits.tracks, "a number of tracks")

    def inspect(self, function: Callable[[BinaryIO], T]) -> T:
        """What a module-level function returns for the upload's bytes, in a sandbox of its own.

        That must be plain data, or what the function's annotation builds from it, such as dataclasses and enums.
        """
        limits = replace(self._limits, stall_seconds=self._limits.inspection_seconds)
        for is_last_try in (False, True):  # a sandbox that died may have been killed from outside
            inspection = Caller(self._launcher(), _INSPECT, function, self._file, limits)
            try:
                found: T = inspection.result(get_type_hints(function, include_extras=True).get("return", Any))
                break
            except UploadError as error:
                if is_last_try or error.code != ErrorCode.DECODER_CRASHED:
                    raise InspectionError(error.message) from None
            finally:
                inspection.sandbox.end()
        return found

    def sounds(self, track: int = 0) -> Iterator[Sound]:
        latest = self._limits.duration_seconds  # samples may outrun their stream's times, but not with a gap
        chunks = self._until_deadline(tuple[float, int], "next_sound", track)
        for start_seconds, count in chunks if track < len(self.header.audio_tracks) else ():
            self._decoding.expect(0 <= start_seconds <= latest and 0 <= count <= _MOST_SAMPLES, "a sound")
            sound = Sound(start_seconds, self._decoding.array((count,), np.float32))
            self._decoding.expect(np.abs(sound.samples).max(initial=0) <= _LOUDEST_SAMPLE, "a sample")
            latest = max(latest, sound.end_seconds)
            yield sound

    def rewind(self, track: int, *, in_bursts: bool = False, stretches: Sequence[Stretch] | None = None) -> None:
        """So that `frames` gives all, only these stretches, or bursts and what is decoded between them anyway."""
        self._decoding.call(None, "rewind", track, in_bursts, stretches)
        self._stretches = math.inf if in_bursts else 1 if stretches is None else len(stretches)

    def frames(self, track: int = 0) -> Iterator[Frame]:
        most_pixels = self._limits.pixels * MAX_PIXEL_ASPECT
        frames = self._until_deadline(Frame, "next_frame", track)
        for number, frame in enumerate(frames if track < len(self.header.video_tracks) else ()):
            earliest = self._recent[-1].seconds if number else 0
            is_in_time = earliest <= frame.seconds <= self._limits.duration_seconds
            self._decoding.expect(is_in_time and frame.width * frame.height <= most_pixels, "a frame")
            self._decoding.expect((frame.stretch or 0) < self._stretches, "a stretch")
            if not number:
                self._recent.clear()
            self._recent.append(frame)
            while len(self._recent) > kept_frames(frame.width, frame.height):
                self._recent.popleft()
            yield frame

    def first_frame(self) -> Frame:
        if (frame := next(self.frames(), None)) is None:
            raise self.measurements().problem or UploadError(ErrorCode.EMPTY, "it holds no picture")
        return frame

    def pixels(self, region: Region | None = None, frames_back: int = 0) -> Image:
        """The frame that was yielded last or one of the few before it, whole or in part."""
        return self._picture((*self._shape(region, frames_back), 3), "pixels", region, frames_back)

    def shrunk(self, size: Size, frames_back: int = 0) -> Image:
        """All of such a frame, at a smaller size."""
        return self._picture((size[1], size[0], 3), "shrunk", size, frames_back)

    def luma(self, region: Region, step: int = 1) -> Image:
        """A part of the frame that was yielded last, in grey. `step` leaves rows and columns out."""
        return self._picture(tuple(-(-side // step) for side in self._shape(region, 0)), "luma", region, step)

    def measurements(self) -> Measurements:
        measured: Measurements = self._decoding.call(Measurements, "measurements")
        if self.ran_out_of_time:
            measured.note(self._decoding.time_limit())
        return measured

    def _until_deadline(self, kind: Any, method: str, track: int) -> Iterator[Any]:
        while self._decoding.has_time():
            if (item := self._decoding.call(kind | None, method, track)) is None:
                return
            yield item
        self.ran_out_of_time = True

    def _shape(self, region: Region | None, frames_back: int) -> tuple[int, int]:
        frame = self._recent[max(0, len(self._recent) - 1 - frames_back)]
        left, top, right, bottom = region or (0, 0, frame.width, frame.height)
        return len(range(frame.height)[top:bottom]), len(range(frame.width)[left:right])

    def _picture(self, shape: tuple[int, ...], method: str, *arguments: object) -> Image:
        self._decoding.expect(self._decoding.call(tuple[int, ...], method, *arguments) == shape, "a picture's shape")
        return self._decoding.array(shape, np.uint8)


class Decoder:
    """Opens each upload in a fresh sandbox, so that none can read or falsify another. Threads may share one."""

    def __init__(self, limits: Limits | None = None) -> None:
        self._limits = limits or Limits()
        self._launcher: Launcher | None = None
        self._starting = threading.Lock()

    def run(self, file: IO[bytes], work: Callable[[Media], T], limits: Limits | None = None) -> T:
        """What `work` makes of the upload. It is called anew after a fault that may have been the machine's.

        So a crash, a stall or a lack of memory or time is blamed on the upload only if a second try repeats it.
        """
        try:
            with self.open(file, limits) as media:
                result = work(media)
            if not media.ran_out_of_time:
                return result
        except UploadError as error:
            if error.code not in _MAY_BE_THE_MACHINES_FAULT:
                raise
        with self.open(file, limits) as media:
            return work(media)

    @contextlib.contextmanager
    def open(self, file: IO[bytes], limits: Limits | None = None) -> Iterator[Media]:
        limits = limits or self._limits
        decoding = Caller(self._running_launcher(), _DECODE, limits, file, limits)
        try:
            yield Media(decoding, self._running_launcher, file, limits)
        finally:
            decoding.sandbox.end()

    @contextlib.contextmanager
    def open_path(self, path: Path) -> Iterator[Media]:
        with path.open("rb") as file, self.open(file) as media:
            yield media

    def close(self) -> None:
        if self._launcher:
            self._launcher.close()
        self._launcher = None

    def _running_launcher(self) -> Launcher:
        with self._starting:
            if self._launcher is None or not self._launcher.is_running():
                self._launcher = Launcher()
            return self._launcher
