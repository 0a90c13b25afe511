"""The decoder's process. It gets an upload's bytes from its parent, and answers the parent's calls."""

import io
import os
import resource
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection

from deepsift.transforms.errors import ErrorCode, UploadError
from deepsift.transforms.limits import Limits
from deepsift.transforms.media.streams import Streams

_HEARTBEAT_SECONDS = 0.2


class _ParentsFile(io.RawIOBase):
    def __init__(self, parent: Connection, size: int) -> None:
        self._parent, self._size, self._position = parent, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position < 0:
            return -1
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        if self._position >= self._size:
            return b""
        self._parent.send(("read", (self._position, size)))
        data = self._parent.recv_bytes()
        self._position += len(data)
        return data


class _Server:
    def __init__(self, parent: Connection) -> None:
        self._parent = parent
        self._streams: Streams | None = None
        self._last_beat = 0.0

    def serve(self) -> None:
        self._parent.send(("value", None))
        while True:
            method, arguments = self._parent.recv()
            try:
                self._parent.send(("value", getattr(self if method == "open" else self._streams, method)(*arguments)))
            except Exception as error:
                self._parent.send(("error", _blamed_on_upload(error)))

    def open(self, size: int, limits: Limits) -> None:
        _, most = resource.getrlimit(resource.RLIMIT_AS)
        if sys.platform == "linux" and (most == resource.RLIM_INFINITY or limits.decoder_memory_bytes < most):
            resource.setrlimit(resource.RLIMIT_AS, (limits.decoder_memory_bytes, most))
        self._streams = Streams(_ParentsFile(self._parent, size), limits, self._beat)  # type: ignore[arg-type]

    def _beat(self) -> None:
        if (now := time.monotonic()) - self._last_beat > _HEARTBEAT_SECONDS:
            self._last_beat = now
            self._parent.send(("alive", None))


def _blamed_on_upload(error: Exception) -> UploadError:
    if isinstance(error, UploadError):
        return error
    if isinstance(error, MemoryError):
        return UploadError(ErrorCode.MEMORY_LIMIT, "decoding needs more memory than the limit")
    return UploadError(ErrorCode.DAMAGED, f"cannot be decoded: {error!r}")


def _exit_with_parent() -> None:
    os.read(0, 1)  # the parent never writes to this pipe, so it returns when the parent is gone
    os._exit(0)


if __name__ == "__main__":
    # A signal meant for the whole job must not pass for a crash on the current upload.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _Server(Connection(int(sys.argv[1]))).serve()
