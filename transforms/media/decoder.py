"""Decoding in a child process, so that a crash, a hang or a glut of memory costs one upload.

The child has no access to storage: it asks this side for bytes. A fault of the storage is therefore
raised here as it is, and never mistaken for a damaged file.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from multiprocessing import Pipe
from pathlib import Path
from typing import IO, Any

from deepsift.transforms.arrays import Image
from deepsift.transforms.errors import ErrorCode, UploadError
from deepsift.transforms.limits import Limits
from deepsift.transforms.media.values import Frame, Header, Measurements, Region, Size, Sound


class Media:
    """An open upload. Read its sounds to the end before its frames."""

    def __init__(self, child: "_Child", file: IO[bytes], limits: Limits) -> None:
        self._child, self._file, self._limits = child, file, limits
        self._deadline = time.monotonic() + limits.processing_seconds
        self._ran_out_of_time = False
        self._call("open", file.seek(0, os.SEEK_END), limits)
        self.header: Header = self._call("header")

    def sounds(self) -> Iterator[Sound]:
        return self._until_deadline("next_sound")

    def frames(self) -> Iterator[Frame]:
        return self._until_deadline("next_frame")

    def pixels(self, region: Region | None = None, frames_back: int = 0) -> Image:
        """The frame that was yielded last or one of the two before it, whole or in part."""
        pixels: Image = self._call("pixels", region, frames_back)
        return pixels

    def shrunk(self, size: Size) -> Image:
        """All of the frame that was yielded last, at a smaller size."""
        pixels: Image = self._call("shrunk", size)
        return pixels

    def measurements(self) -> Measurements:
        measured: Measurements = self._call("measurements")
        if self._ran_out_of_time:
            measured.note(self._time_limit())
        return measured

    def close(self) -> None:
        self._call("close")

    def _until_deadline(self, method: str) -> Iterator[Any]:
        while time.monotonic() < self._deadline:
            if (item := self._call(method)) is None:
                return
            yield item
        self._ran_out_of_time = True

    def _call(self, method: str, *arguments: object) -> Any:
        stall_seconds = self._limits.stall_seconds
        give_up = max(self._deadline, time.monotonic()) + stall_seconds
        self._child.send((method, arguments))
        patience = stall_seconds
        while time.monotonic() < give_up:
            asked = time.monotonic()
            if not self._child.connection.poll(max(patience, 0)):
                raise UploadError(ErrorCode.DECODER_STALLED, f"the decoder made no progress in {stall_seconds:g} s")
            patience -= time.monotonic() - asked  # the time that storage takes is not counted
            match self._child.receive():
                case ("read", (position, size)):
                    self._file.seek(position)
                    self._child.send(self._file.read(size))
                case ("alive", _):
                    patience = stall_seconds
                case ("error", error):
                    raise error
                case (_, value):
                    return value
        raise self._time_limit()

    def _time_limit(self) -> UploadError:
        return UploadError(ErrorCode.TIME_LIMIT, f"took longer than the limit of {self._limits.processing_seconds:g} s")


class Decoder:
    """Opens one upload at a time. Its process is kept between uploads, and replaced after a fault."""

    def __init__(self, limits: Limits | None = None) -> None:
        self._limits = limits or Limits()
        self._child: _Child | None = None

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


_REFUSED_BEFORE_DECODING = {ErrorCode.EMPTY, ErrorCode.NOT_MEDIA, ErrorCode.STILL_IMAGE, ErrorCode.PLAYLIST}


class _Child:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "deepsift.transforms.media.child", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "MALLOC_ARENA_MAX": "2"},
                start_new_session=True,  # out of the reach of Ctrl-C
            )
        try:
            self.receive()
        except UploadError as error:
            raise RuntimeError(f"the decoder does not start: {error}") from None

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
        self.process.kill()
        self.process.communicate()

    @contextlib.contextmanager
    def _watching_for_death(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            status = self.process.wait()
            cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
            raise UploadError(ErrorCode.DECODER_CRASHED, f"the decoder died ({cause})") from None
