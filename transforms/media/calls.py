"""Calls into a sandbox. It has no access to storage, and asks this side for an upload's bytes.

A fault of the storage is therefore raised here as it is, and never mistaken for a damaged file.
"""

import contextlib
import importlib.util
import os
import pickle
import sys
import time
from collections.abc import Iterator
from typing import IO, Any

from numpy.typing import DTypeLike

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.errors import DecoderError, ErrorCode, UploadError
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.media.sandbox.channel import LONGEST_READ_BYTES, Channel, ProtocolError, checked, printable
from deepsift.transforms.media.sandbox.process import Launcher, Sandbox

_LONGEST_STEP_SECONDS = 10
_LONGEST_TRACEBACK = 10_000


class Caller:
    """Runs `target` in a sandbox of its own, with the upload's size and one more argument."""

    def __init__(self, launcher: Launcher, target: str, argument: object, file: IO[bytes], limits: Limits) -> None:
        self._file, self._size, self._limits = file, file.seek(0, os.SEEK_END), limits
        self.sandbox = Sandbox(launcher, target, (self._size, argument), limits.decoder_memory_bytes)
        self._stopwatch = _Stopwatch()
        self.sandbox.channel.on_wait = self._stopwatch.seconds

    def has_time(self) -> bool:
        return self._stopwatch.seconds() < self._limits.processing_seconds

    def call(self, kind: Any, method: str, *arguments: object) -> Any:
        """What the sandbox returns, which must be of the type `kind`."""
        with self._talking() as channel:
            channel.patience = self._limits.stall_seconds
            channel.send_bytes(pickle.dumps((method, *arguments)))
        return self.result(kind)

    def result(self, kind: Any) -> Any:
        """Serves the sandbox until it returns or raises. The time that storage takes is no stall."""
        give_up = max(self._limits.processing_seconds, self._stopwatch.seconds()) + self._limits.stall_seconds
        self.sandbox.channel.patience = self._limits.stall_seconds
        while self._stopwatch.seconds() < give_up:
            with self._talking() as channel:
                match channel.receive_reply():
                    case ["value", value]:
                        return checked(value, kind)
                    case ["read", int(position), int(size)]:
                        self.expect(0 <= position < self._size and 0 < size <= LONGEST_READ_BYTES, "a read")
                    case other:
                        self._heed(other)
                        continue
            self._file.seek(position)
            data = self._file.read(size)
            with self._talking() as channel:
                channel.send_bytes(data)
        raise self.time_limit()

    def array(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """The one that came with the last result."""
        with self._talking() as channel:
            return channel.receive_array(shape, dtype)

    def expect(self, is_possible: bool, what: str) -> None:
        if not is_possible:
            raise self._broken(f"{what} that cannot be right")

    def time_limit(self) -> UploadError:
        return UploadError(ErrorCode.TIME_LIMIT, f"took longer than the limit of {self._limits.processing_seconds:g} s")

    def _heed(self, reply: object) -> None:
        match reply:
            case ["alive"]:
                self.sandbox.channel.patience = self._limits.stall_seconds
            case ["error", error]:
                raise checked(error, UploadError)
            case ["fault", str(traceback)]:
                raise DecoderError(printable(traceback[-_LONGEST_TRACEBACK:]))
            case ["import", str(name)] if len(name) < 256 and all(map(str.isidentifier, name.split("."))):
                # Libraries also try optional modules. Looking for a top-level one runs none of its code.
                if (package := name.partition(".")[0]) in sys.modules or importlib.util.find_spec(package):
                    raise DecoderError(f"{name} cannot be imported in the sandbox; import it at the top of a module")
            case _:
                raise ProtocolError("a reply of no known kind")

    @contextlib.contextmanager
    def _talking(self) -> Iterator[Channel]:
        try:
            if self.sandbox.has_ended:
                raise EOFError
            yield self.sandbox.channel
        except ProtocolError as error:
            raise self._broken(printable(str(error)[:200])) from None
        except TimeoutError:
            self.sandbox.end()
            message = f"the decoder made no progress in {self._limits.stall_seconds:g} s"
            raise UploadError(ErrorCode.DECODER_STALLED, message) from None
        except (EOFError, ConnectionError):
            raise UploadError(ErrorCode.DECODER_CRASHED, f"the decoder died ({self.sandbox.end()})") from None

    def _broken(self, how: str) -> UploadError:
        self.sandbox.end()
        return UploadError(ErrorCode.DECODER_CRASHED, f"the decoder broke the protocol: {how}")


class _Stopwatch:
    """Running time. It is read at every frame, so a long step means that the job was suspended."""

    def __init__(self) -> None:
        self._seconds, self._last = 0.0, time.monotonic()

    def seconds(self) -> float:
        last, self._last = self._last, time.monotonic()
        self._seconds += min(self._last - last, _LONGEST_STEP_SECONDS)
        return self._seconds
