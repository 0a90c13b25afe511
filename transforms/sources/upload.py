"""A reference to one version of an uploaded file. It, never the content, travels through a pipeline."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import IO, Any

from deepsift.transforms.errors import ErrorCode, UploadError
from deepsift.transforms.sources import storage

_MISSING, _SPECIAL = "missing", "special"
_GCS_BLOCK_BYTES = 4 * 2**20


class UploadChangedError(OSError):
    """A local file was replaced or removed after it was listed."""


@dataclass(frozen=True)
class Upload:
    uri: str
    version: str
    size_bytes: int | None = None
    uploaded_at: datetime | None = None
    attributes: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def at(cls, location: str) -> "Upload":
        """The file that is at a path or gs:// name now. A missing one is an upload that will fail."""
        uri = storage.absolute(location)
        try:
            return cls.from_info(uri, storage.filesystem(uri).info(uri))
        except (FileNotFoundError, NotADirectoryError):
            return cls.missing(uri)

    @classmethod
    def missing(cls, uri: str) -> "Upload":
        return cls(uri, _MISSING)

    @classmethod
    def from_info(cls, uri: str, info: Mapping[str, Any]) -> "Upload":
        if info["type"] != "file":
            return cls(uri, _SPECIAL)
        if uri.startswith(storage.GCS):
            return cls(uri, str(info["generation"]), info["size"], info.get("ctime"), info.get("metadata") or {})
        modified = datetime.fromtimestamp(min(max(info["mtime"], 0), 2**36), UTC)
        return cls(uri, f"{info['size']}-{info['mtime']:.6f}", info["size"], modified)

    @property
    def key(self) -> str:
        """Names this version of this file, whatever the models."""
        return self.scan_id("")

    def scan_id(self, model_version: str) -> str:
        work = f"{self.uri}\0{self.version}\0{model_version}"
        return hashlib.sha256(work.encode(errors="surrogateescape")).hexdigest()[:32]

    def open(self) -> IO[bytes]:
        """Seekable access to exactly this version."""
        if self.version == _MISSING:
            raise UploadError(ErrorCode.NOT_FOUND, "there is no such file")
        if self.version == _SPECIAL:
            raise UploadError(ErrorCode.NOT_A_FILE, "not a regular file, but a pipe, socket, device or folder")
        file: IO[bytes]
        if not self.uri.startswith(storage.GCS):
            self.check_unchanged()
            file = storage.filesystem(self.uri).open(self.uri, "rb")
            return file
        try:
            file = storage.filesystem(self.uri).open(
                self.uri, "rb", generation=self.version, block_size=_GCS_BLOCK_BYTES, cache_type="readahead"
            )
        except FileNotFoundError:
            raise UploadError(ErrorCode.NOT_FOUND, f"generation {self.version} was deleted or replaced") from None
        return file

    def check_unchanged(self) -> None:
        """A GCS generation cannot change. A local file can, and its row would then describe another."""
        if not self.uri.startswith(storage.GCS) and Upload.at(self.uri).version != self.version:
            raise UploadChangedError("it was changed or removed after it was listed")
