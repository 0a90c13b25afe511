"""The decoder's process. It gets an upload's bytes from its parent, and answers the parent's calls."""

import errno
import io
import os
import pickle
import resource
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, BinaryIO

import av

from deepsift.transforms.errors import DecoderError, ErrorCode, InspectionError, UploadError
from deepsift.transforms.limits import Limits
from deepsift.transforms.media.handover import Handover
from deepsift.transforms.media.images import Images, open_image
from deepsift.transforms.media.streams import Streams

_HEARTBEAT_SECONDS = 0.2
_BUFFER_BYTES = 2**16


class _ParentsFile(io.RawIOBase):
    def __init__(self, parent: Connection, size: int, on_new_bytes: Callable[[], None]) -> None:
        self._parent, self._size, self._on_new_bytes = parent, size, on_new_bytes
        self._position = self._furthest = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, "a seek to before the start of the file")
        self._position = position
        return position

    def tell(self) -> int:
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = self._size - self._position
        if left <= 0:
            return b""
        self._parent.send(("read", (self._position, left if size < 0 else min(size, left))))
        data = self._parent.recv_bytes()
        self._position += len(data)
        if self._position > self._furthest:
            self._furthest = self._position
            self._on_new_bytes()
        return data

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class _Server:
    def __init__(self, parent: Connection, handover: Handover) -> None:
        self._parent, self._handover = parent, handover
        self._source: Streams | Images | None = None
        self._size = 0
        self._last_beat = 0.0

    def serve(self) -> None:
        self._parent.send(("value", None))
        while True:
            method, arguments = self._parent.recv()
            try:
                owner = self if method in ("open", "inspect") else self._source
                self._parent.send(("value", self._handover.place(getattr(owner, method)(*arguments))))
            except Exception as error:
                self._parent.send(("error", _for_parent(error)))

    def open(self, size: int, limits: Limits) -> None:
        _, most = resource.getrlimit(resource.RLIMIT_AS)
        if sys.platform == "linux" and (most == resource.RLIM_INFINITY or limits.decoder_memory_bytes < most):
            resource.setrlimit(resource.RLIMIT_AS, (limits.decoder_memory_bytes, most))
        self._size = size
        self._source = None  # frees the last upload's pictures first
        file = self._file(self._beat)
        self._source = open_image(file, limits) or Streams(file, limits, self._beat)

    def inspect(self, pickled: bytes) -> object:
        function = pickle.loads(pickled)  # a module that cannot be imported is our fault, not the upload's
        self._parent.send(("alive", None))
        try:
            return function(self._file(lambda: None))
        except Exception as error:
            raise InspectionError(repr(error)) from None

    def _file(self, on_new_bytes: Callable[[], None]) -> BinaryIO:
        return io.BufferedReader(_ParentsFile(self._parent, self._size, on_new_bytes), _BUFFER_BYTES)

    def _beat(self) -> None:
        if (now := time.monotonic()) - self._last_beat > _HEARTBEAT_SECONDS:
            self._last_beat = now
            self._parent.send(("alive", None))


def _for_parent(error: Exception) -> Exception:
    match error:
        case UploadError() | InspectionError():
            return error
        case MemoryError():
            return UploadError(ErrorCode.MEMORY_LIMIT, "decoding needs more memory than the limit")
        case av.FFmpegError():
            return UploadError(ErrorCode.DAMAGED, f"cannot be decoded: {error.strerror}")
        case _:
            return DecoderError("".join(traceback.format_exception(error)))


def _exit_with_parent() -> None:
    os.read(0, 1)  # the parent never writes to this pipe, so it returns when the parent is gone
    os._exit(0)


if __name__ == "__main__":
    # A signal meant for the whole job must not pass for a crash on the current upload.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _Server(Connection(int(sys.argv[1])), Handover(int(sys.argv[2]))).serve()
