"""Decoding in a child process, so that a crash, a hang or a glut of memory costs one upload.

The child has no access to storage: it asks this side for bytes. A fault of the storage is therefore
raised here as it is, and never mistaken for a damaged file.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from multiprocessing import Pipe
from pathlib import Path
from typing import IO, Any, BinaryIO, TypeVar

from deepsift.transforms.arrays import Image
from deepsift.transforms.errors import DecoderError, ErrorCode, InspectionError, UploadError
from deepsift.transforms.limits import Limits
from deepsift.transforms.media.handover import Handover, handover_file
from deepsift.transforms.media.values import Frame, Header, Measurements, Region, Size, Sound

T = TypeVar("T")

_POLL_SECONDS = 0.5
_LONGEST_STEP_SECONDS = 10
_REFUSED_BEFORE_DECODING = {ErrorCode.EMPTY, ErrorCode.NOT_MEDIA, ErrorCode.PLAYLIST}
_MAY_BE_THE_MACHINES_FAULT = {
    ErrorCode.DECODER_CRASHED,
    ErrorCode.DECODER_STALLED,
    ErrorCode.MEMORY_LIMIT,
    ErrorCode.TIME_LIMIT,
}


class Media:
    """An open upload. Read one track at a time, each at most once; any may be left out."""

    def __init__(self, child: "_Child", file: IO[bytes], limits: Limits) -> None:
        self._child, self._file, self._limits = child, file, limits
        self._stopwatch = _Stopwatch()
        self.ran_out_of_time = False
        self._open()
        self.header: Header = self._call("header")

    def inspect(self, function: Callable[[BinaryIO], T]) -> T:
        """What a module-level function returns for the upload's bytes, in the child. Call it before decoding."""
        for is_last_try in (False, True):  # a child that died may have been killed from outside
            try:
                found: T = self._call("inspect", pickle.dumps(function), stall_seconds=self._limits.inspection_seconds)
                break
            except UploadError as error:
                self._child.kill()
                self._child.start()
                self._open()
                if is_last_try or error.code != ErrorCode.DECODER_CRASHED:
                    raise InspectionError(error.message) from None
        return found

    def sounds(self, track: int = 0) -> Iterator[Sound]:
        return self._until_deadline("next_sound", track) if track < len(self.header.audio_tracks) else iter(())

    def frames(self, track: int = 0) -> Iterator[Frame]:
        return self._until_deadline("next_frame", track) if track < len(self.header.video_tracks) else iter(())

    def pixels(self, region: Region | None = None, frames_back: int = 0) -> Image:
        """The frame that was yielded last or one of the few before it, whole or in part."""
        pixels: Image = self._call("pixels", region, frames_back)
        return pixels

    def shrunk(self, size: Size, frames_back: int = 0) -> Image:
        """All of such a frame, at a smaller size."""
        pixels: Image = self._call("shrunk", size, frames_back)
        return pixels

    def luma(self, region: Region) -> Image:
        """A part of the frame that was yielded last, in grey."""
        pixels: Image = self._call("luma", region)
        return pixels

    def measurements(self) -> Measurements:
        measured: Measurements = self._call("measurements")
        if self.ran_out_of_time:
            measured.note(self._time_limit())
        return measured

    def close(self) -> None:
        self._call("close")

    def _open(self) -> None:
        self._call("open", self._file.seek(0, os.SEEK_END), self._limits)

    def _until_deadline(self, method: str, track: int) -> Iterator[Any]:
        while self._stopwatch.seconds() < self._limits.processing_seconds:
            if (item := self._call(method, track)) is None:
                return
            yield item
        self.ran_out_of_time = True

    def _call(self, method: str, *arguments: object, stall_seconds: float | None = None) -> Any:
        patience = stall_seconds = stall_seconds or self._limits.stall_seconds
        give_up = max(self._limits.processing_seconds, self._stopwatch.seconds()) + stall_seconds
        self._child.send((method, arguments))
        while self._stopwatch.seconds() < give_up:
            asked = time.monotonic()
            answered = self._child.connection.poll(_POLL_SECONDS)
            # Neither the time that storage takes nor a suspension of the job is counted.
            patience -= min(time.monotonic() - asked, _POLL_SECONDS)
            if patience < 0:
                raise UploadError(ErrorCode.DECODER_STALLED, f"the decoder made no progress in {stall_seconds:g} s")
            if not answered:
                continue
            match self._child.receive():
                case ("read", (position, size)):
                    self._file.seek(position)
                    self._child.send(self._file.read(size))
                case ("alive", _):
                    patience = stall_seconds
                case ("error", error):
                    raise error
                case (_, value):
                    return self._child.handover.collect(value)
        raise self._time_limit()

    def _time_limit(self) -> UploadError:
        return UploadError(ErrorCode.TIME_LIMIT, f"took longer than the limit of {self._limits.processing_seconds:g} s")


class Decoder:
    """Opens one upload at a time. Its process is kept between uploads, and replaced after a fault."""

    def __init__(self, limits: Limits | None = None) -> None:
        self._limits = limits or Limits()
        self._child: _Child | None = None

    def run(self, file: IO[bytes], work: Callable[[Media], T]) -> T:
        """What `work` makes of the upload. It is called anew after a fault that may have been the machine's.

        So a crash, a stall or a lack of memory or time is blamed on the upload only if a fresh process repeats it.
        """
        try:
            with self.open(file) as media:
                result = work(media)
            if not media.ran_out_of_time:
                return result
        except UploadError as error:
            if error.code not in _MAY_BE_THE_MACHINES_FAULT:
                raise
        self.close()
        with self.open(file) as media:
            return work(media)

    @contextlib.contextmanager
    def open(self, file: IO[bytes]) -> Iterator[Media]:
        if self._child is None or self._child.process.poll() is not None:
            self.close()
            self._child = _Child()
        try:
            media = Media(self._child, file, self._limits)
            yield media
            media.close()
        except BaseException as error:
            if not (isinstance(error, UploadError) and error.code in _REFUSED_BEFORE_DECODING):
                self.close()
            raise

    @contextlib.contextmanager
    def open_path(self, path: Path) -> Iterator[Media]:
        with path.open("rb") as file, self.open(file) as media:
            yield media

    def close(self) -> None:
        if self._child:
            self._child.kill()
        self._child = None


class _Stopwatch:
    """Running time. It is read at every frame, so a long step means that the job was suspended."""

    def __init__(self) -> None:
        self._seconds, self._last = 0.0, time.monotonic()

    def seconds(self) -> float:
        last, self._last = self._last, time.monotonic()
        self._seconds += min(self._last - last, _LONGEST_STEP_SECONDS)
        return self._seconds


class _Child:
    def __init__(self) -> None:
        self.start()

    def start(self) -> None:
        self.connection, theirs = Pipe()
        with theirs, handover_file() as shared:
            self.handover, descriptors = Handover(shared.fileno()), [theirs.fileno(), shared.fileno()]
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "deepsift.transforms.media.child", *map(str, descriptors)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=descriptors,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"},
                start_new_session=True,  # out of the reach of Ctrl-C
            )
        try:
            self.receive()
        except UploadError as error:
            raise DecoderError(f"the decoder does not start: {error}") from None

    def send(self, message: object) -> None:
        with self._watching_for_death():
            if isinstance(message, bytes):
                self.connection.send_bytes(message)
            else:
                self.connection.send(message)

    def receive(self) -> Any:
        with self._watching_for_death():
            return self.connection.recv()

    def kill(self) -> None:
        self.connection.close()
        with self.process:
            self.process.kill()

    @contextlib.contextmanager
    def _watching_for_death(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            status = self.process.wait()
            cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            raise UploadError(ErrorCode.DECODER_CRASHED, f"the decoder died ({cause})") from None
