"""The line between a sandboxed process and its parent, which trusts nothing that comes over it."""

import contextlib
import fcntl
import math
import mmap
import os
import select
import time
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import DTypeLike

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.errors import ErrorCode, UploadError

LONGEST_REPLY_BYTES = 2**20
LONGEST_READ_BYTES = 2**20
_LONGEST_MESSAGE = 1000  # of an error, in characters
_SHARED_BYTES = 2**25  # a whole frame of 4K; only pages that were used take memory
_POLL_SECONDS = 0.5


class ProtocolError(Exception):
    """A reply that no honest decoder sends."""


class Channel:
    """A socket, and shared memory that arrays cross at a fraction of its cost.

    If the socket does not block, each wait is taken off `patience`, and `TimeoutError` is raised when none is left.
    """

    def __init__(self, socket: int, memory: int) -> None:
        size = os.fstat(memory).st_size
        self._socket, self._memory = socket, np.frombuffer(mmap.mmap(memory, size) if size else b"", np.uint8)
        self.patience = math.inf
        self.on_wait: Callable[[], object] = lambda: None

    def send_bytes(self, data: bytes) -> None:
        self._transfer(select.POLLOUT, len(data).to_bytes(4) + data)

    def receive_bytes(self, most: float = math.inf) -> bytearray:
        self._transfer(select.POLLIN, head := bytearray(4))
        if (size := int.from_bytes(head)) > most:
            raise ProtocolError(f"a reply of {size:,} bytes")
        self._transfer(select.POLLIN, data := bytearray(size))
        return data

    def reply(self, *fields: object, array: Array | None = None) -> None:
        """The fields must say what shape the array has."""
        data = msgspec.msgpack.encode(fields, enc_hook=_error_as_plain)
        if len(data) > LONGEST_REPLY_BYTES:
            raise ValueError(f"a reply of {len(data):,} bytes; the limit is {LONGEST_REPLY_BYTES:,}")
        if array is not None and array.nbytes <= len(self._memory):
            np.ndarray(array.shape, array.dtype, self._memory)[...] = array
        self.send_bytes(data)
        if array is not None and array.nbytes > len(self._memory):
            self._transfer(select.POLLOUT, np.ascontiguousarray(array).data)

    def receive_reply(self) -> Any:
        """Made of lists, dicts, text, bytes, finite numbers, booleans and None."""
        try:
            reply = msgspec.msgpack.decode(self.receive_bytes(LONGEST_REPLY_BYTES))
            _check_plain(reply)
        except (msgspec.DecodeError, RecursionError, TypeError) as error:  # a key may be unhashable
            raise ProtocolError(error) from None
        return reply

    def receive_array(self, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """A copy, which the other side cannot change once it is checked."""
        array = np.empty(shape, dtype)
        if array.nbytes <= len(self._memory):
            array[...] = np.ndarray(shape, dtype, self._memory)
        elif array.size:
            self._transfer(select.POLLIN, array.data)
        return array

    def _transfer(self, direction: int, buffer: bytes | bytearray | memoryview) -> None:
        left = memoryview(buffer).cast("B")
        while left:
            try:
                if not (done := (os.readv if direction == select.POLLIN else os.writev)(self._socket, [left])):
                    raise EOFError
                left = left[done:]
            except BlockingIOError:
                self._wait(direction)

    def _wait(self, direction: int) -> None:
        if self.patience < 0:
            raise TimeoutError
        poll, asked = select.poll(), time.monotonic()
        poll.register(self._socket, direction)
        poll.poll(1000 * _POLL_SECONDS)
        self.patience -= min(time.monotonic() - asked, _POLL_SECONDS)  # a suspension of the job is not counted
        self.on_wait()


def shared_memory() -> int:
    """A descriptor for both sides to map. Its size is sealed: reading past a shrunken end would kill the parent."""
    memory = os.memfd_create("arrays", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
    with contextlib.suppress(OSError):  # under a limit on the size of files, everything goes through the socket
        os.ftruncate(memory, _SHARED_BYTES)
    fcntl.fcntl(memory, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_SEAL)
    return memory


def checked(plain: object, kind: Any) -> Any:
    """A part of a reply as a value of the given type."""
    try:
        return msgspec.convert(plain, kind, dec_hook=_error_from_plain)
    except (msgspec.ValidationError, RecursionError) as error:
        raise ProtocolError(error) from None


def _check_plain(value: object) -> None:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list | tuple):
        for item in value:
            _check_plain(item)
    elif not (math.isfinite(value) if isinstance(value, float) else isinstance(value, str | bytes | int | None)):
        raise ProtocolError(f"a {type(value).__name__} that is not plain, finite data")


def _error_as_plain(error: object) -> tuple[str, str]:
    if not isinstance(error, UploadError):
        raise TypeError(f"a reply cannot hold a {type(error).__name__}")
    return error.code, error.message[:_LONGEST_MESSAGE].encode(errors="replace").decode()


def _error_from_plain(kind: type, plain: object) -> UploadError:
    if kind is not UploadError:
        raise NotImplementedError(f"a reply cannot hold a {kind.__name__}")
    code, message = msgspec.convert(plain, tuple[ErrorCode, str])
    return UploadError(code, printable(message[:_LONGEST_MESSAGE]))


def printable(text: str) -> str:
    """Without the control characters that would give a decoder the use of a terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)
