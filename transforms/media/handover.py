"""Memory that the decoder shares with its parent. Pixels cross it at a fraction of the cost of a pickle in a pipe."""

import contextlib
import mmap
import os
import tempfile
from typing import IO, NamedTuple

import numpy as np

_BYTES = 2**25  # a whole frame of 4K; only pages that were used take memory


class Placed(NamedTuple):
    """Stands for the pixels that were placed last."""

    shape: tuple[int, ...]


class Handover:
    """Holds one picture at a time."""

    def __init__(self, descriptor: int) -> None:
        size = os.fstat(descriptor).st_size
        self._bytes = np.frombuffer(mmap.mmap(descriptor, size) if size else b"", np.uint8)

    def place(self, value: object) -> object:
        """What to send for `value`, which is itself unless it is a picture that fits."""
        if not isinstance(value, np.ndarray) or value.dtype != np.uint8 or not 0 < value.size <= len(self._bytes):
            return value
        np.ndarray(value.shape, np.uint8, self._bytes)[...] = value
        return Placed(value.shape)

    def collect(self, sent: object) -> object:
        return np.ndarray(sent.shape, np.uint8, self._bytes).copy() if isinstance(sent, Placed) else sent


def handover_file() -> IO[bytes]:
    """A nameless file for both sides to map."""
    file = open(os.memfd_create("pixels"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()  # noqa: SIM115
    with contextlib.suppress(OSError):  # under a limit on the size of files, everything goes through the pipe
        file.truncate(_BYTES)
    return file
