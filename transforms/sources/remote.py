"""Seekable access to a file that is elsewhere: by ranges, or through a copy."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from typing import IO, cast

from fsspec.spec import AbstractBufferedFile

BLOCK_BYTES = 4 * 2**20

_MAX_GB_VARIABLE, _MAX_GB = "DEEPSIFT_MAX_DOWNLOAD_GB", 16


class UploadChangedError(OSError):
    """A file was replaced or removed after it was listed, in a storage that does not keep the listed version."""

    def __init__(self, message: str = "it was changed or removed after it was listed") -> None:
        super().__init__(message)


def by_ranges(fetch: Callable[[int, int], bytes], size: int, block_bytes: int = BLOCK_BYTES) -> IO[bytes]:
    """`fetch` gives the bytes from a start up to an end."""
    return cast(IO[bytes], _RangedFile(fetch, size, block_bytes))


def copied(read: Callable[[int], bytes], announced_bytes: int = 0) -> IO[bytes]:
    """A nameless copy on disk."""
    gigabytes = float(os.environ.get(_MAX_GB_VARIABLE) or _MAX_GB)
    with contextlib.ExitStack() as on_failure:
        file = on_failure.enter_context(tempfile.TemporaryFile())
        while max(announced_bytes, file.tell()) <= gigabytes * 1e9:
            if not file.write(read(BLOCK_BYTES)):
                file.seek(0)
                on_failure.pop_all()
                return file
    raise OSError(f"the download is larger than {gigabytes:g} GB; {_MAX_GB_VARIABLE} sets that limit")


class _RangedFile(AbstractBufferedFile):
    def __init__(self, fetch: Callable[[int, int], bytes], size: int, block_bytes: int) -> None:
        self._fetch = fetch
        super().__init__(None, "", block_size=block_bytes, size=size)

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self._fetch(start, end) if start < end else b""
