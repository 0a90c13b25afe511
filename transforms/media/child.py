"""What runs in a sandbox. It gets one upload's bytes from its parent, and answers the parent's calls."""

import contextlib
import encodings
import errno
import importlib
import io
import os
import pickle
import pkgutil
import time
import traceback
from collections.abc import Callable
from typing import Any, BinaryIO

import av
import numpy as np
from PIL import Image as Pillow

from deepsift.transforms.common.errors import ErrorCode, UploadError
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.media.images import Images, open_image
from deepsift.transforms.media.sandbox.channel import LONGEST_READ_BYTES, Channel
from deepsift.transforms.media.streams import Streams
from deepsift.transforms.media.values import Sound

_HEARTBEAT_SECONDS = 0.2
_BUFFER_BYTES = 2**16
_IMPORTED_LAZILY = ["ast", "numpy.fft", "numpy.ma", "unicodedata"]  # by tracebacks and by numpy


class _ParentsFile(io.RawIOBase):
    def __init__(self, parent: Channel, size: int, on_new_bytes: Callable[[], None]) -> None:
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

    def readall(self) -> bytes:
        rest = io.BytesIO()  # joining would hold it twice
        while data := self._fetch(LONGEST_READ_BYTES):
            rest.write(data)
        return rest.getvalue()

    def readinto(self, buffer: Any) -> int:
        data = self._fetch(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _fetch(self, size: int) -> bytearray:
        if (size := min(size, self._size - self._position, LONGEST_READ_BYTES)) <= 0:
            return bytearray()
        self._parent.reply("read", self._position, size)
        data = self._parent.receive_bytes()
        self._position += len(data)
        if self._position > self._furthest:
            self._furthest = self._position
            self._on_new_bytes()
        return data


class _Heartbeat:
    def __init__(self, parent: Channel) -> None:
        self._parent, self._last = parent, 0.0

    def __call__(self) -> None:
        if (now := time.monotonic()) - self._last > _HEARTBEAT_SECONDS:
            self._last = now
            self._parent.reply("alive")


def decode(parent: Channel, size: int, limits: Limits) -> None:
    source: Images | Streams | None = None
    beat = _Heartbeat(parent)
    file = _file(parent, size, beat)
    while True:
        method, *arguments = pickle.loads(parent.receive_bytes())
        try:
            source = source or open_image(file, limits) or Streams(file, limits, beat)
            _hand_over(parent, getattr(source, method)(*arguments))
        except Exception as error:
            parent.reply(*_for_parent(error))


def inspect(parent: Channel, size: int, function: Callable[[BinaryIO], object]) -> None:
    try:
        parent.reply("value", function(_file(parent, size, lambda: None)))
    except Exception as error:
        parent.reply("error", UploadError(ErrorCode.DAMAGED, repr(error)))


def _hand_over(parent: Channel, value: object) -> None:
    match value:
        case Sound(start_seconds, samples):
            parent.reply("value", (start_seconds, len(samples)), array=samples)
        case np.ndarray():
            parent.reply("value", value.shape, array=value)
        case _:
            parent.reply("value", value)


def _file(parent: Channel, size: int, on_new_bytes: Callable[[], None]) -> BinaryIO:
    return io.BufferedReader(_ParentsFile(parent, size, on_new_bytes), _BUFFER_BYTES)


def _for_parent(error: Exception) -> tuple[str, object]:
    match error:
        case UploadError():
            return "error", error
        case MemoryError():
            return "error", UploadError(ErrorCode.MEMORY_LIMIT, "decoding needs more memory than the limit")
        case av.FFmpegError():
            return "error", UploadError(ErrorCode.DAMAGED, f"cannot be decoded: {error.strerror}")
        case _:
            return "fault", "".join(traceback.format_exception(error))


def _preload() -> None:
    """What libraries import on first use. The launcher imports this module, and a sandbox can import nothing."""
    Pillow.init()
    for package in (av, encodings):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if module.name not in ("av.__main__", "av.datasets"):
                with contextlib.suppress(ImportError):  # two of the text codecs are for Windows
                    importlib.import_module(module.name)
    for name in _IMPORTED_LAZILY:
        importlib.import_module(name)


_preload()
