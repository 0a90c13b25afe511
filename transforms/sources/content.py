"""An upload that a program hands over as bytes or as an open file."""

import hashlib
import io
import shutil
import tempfile
from dataclasses import dataclass
from typing import IO

from deepsift.transforms.common.limits import Limits
from deepsift.transforms.sources.upload import Upload

Content = bytes | bytearray | memoryview | IO[bytes]

_MEMORY_BYTES = 64 * 2**20


@dataclass(frozen=True, kw_only=True)
class HeldUpload(Upload):
    """It is named by its hash, and can be opened once."""

    copy: IO[bytes]

    @classmethod
    def of(cls, content: Content) -> "HeldUpload":
        """The whole of a seekable file, which keeps its position, or what is left of a stream."""
        if isinstance(content, io.TextIOBase):
            raise TypeError("the file is open as text; open it with 'rb'")
        source = io.BytesIO(content) if isinstance(content, bytes | bytearray | memoryview) else content
        copy = tempfile.SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115
        position = source.tell() if source.seekable() else None
        if position:
            source.seek(0)
        shutil.copyfileobj(source, copy)
        if position is not None:
            source.seek(position)
        size = copy.tell()
        copy.seek(0)
        digest = hashlib.file_digest(copy, "sha256").hexdigest()
        return cls(f"sha256:{digest}", digest, size, copy=copy)

    def open(self, limits: Limits = Limits()) -> IO[bytes]:  # noqa: ARG002, B008
        self.copy.seek(0)
        return self.copy
