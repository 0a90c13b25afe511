"""Reading parts of a file within a budget."""

import io
import os
import zlib
from typing import Any, BinaryIO, NamedTuple

MAX_TAG_BYTES = 2**23
XMP = "xmp"
C2PA = "application/c2pa"  # a manifest store, or only the sign of one where it is not kept in one piece

_BUFFER_BYTES = 2**15


class Tag(NamedTuple):
    name: str
    data: bytes = b""


class _Bounded(io.RawIOBase):
    def __init__(self, file: BinaryIO, budget_bytes: int) -> None:
        self._file, self._left = file, budget_bytes
        self._size, self._position = file.seek(0, os.SEEK_END), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._size)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = min(len(buffer), MAX_TAG_BYTES, self._left, self._size - self._position)
        if size <= 0:
            return 0
        self._file.seek(self._position)
        data = self._file.read(size)
        buffer[: len(data)] = data
        self._position += len(data)
        self._left -= len(data)
        return len(data)


def bounded(file: BinaryIO, budget_bytes: int) -> BinaryIO:
    """A buffered view of `file`, which seems to end once so many bytes have been read."""
    return io.BufferedReader(_Bounded(file, budget_bytes), _BUFFER_BYTES)


def inflated(data: bytes, most: int) -> bytes:
    """The start of a zlib or gzip stream."""
    try:
        return zlib.decompressobj(zlib.MAX_WBITS + 32).decompress(data, most) if most > 0 else b""
    except zlib.error:
        return b""


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    """What there is of a range that the file itself states, and that may therefore be absurd."""
    if size <= 0 or not 0 <= offset < 2**62:
        return b""
    file.seek(offset)
    return file.read(min(size, MAX_TAG_BYTES))
