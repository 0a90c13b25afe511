"""A reference to one version of an uploaded file. It, never the content, travels through a pipeline."""

import contextlib
import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from types import ModuleType
from typing import IO, Any, cast

from deepsift.transforms.errors import ErrorCode, UploadError
from deepsift.transforms.limits import Limits
from deepsift.transforms.sources import buckets, links, storage

MISSING, _SPECIAL = "missing", "special"
_BLOCKS = {"block_size": 4 * 2**20, "cache_type": "readahead"}


class UploadChangedError(OSError):
    """A file was replaced or removed after it was listed, in a storage that does not keep the listed version."""

    def __init__(self, message: str = "it was changed or removed after it was listed") -> None:
        super().__init__(message)


@dataclass(frozen=True)
class Upload:
    uri: str
    version: str
    size_bytes: int | None = None
    uploaded_at: datetime | None = None
    attributes: Mapping[str, str] = field(default_factory=dict)
    link: str | None = field(default=None, repr=False, compare=False)  # with its secrets, which `uri` lacks

    @classmethod
    def at(cls, location: str) -> "Upload":
        """The file that is at a path, a bucket's name or a link now. A missing one is an upload that will fail."""
        is_link = links.is_link(location)
        uri = links.public_name(location) if is_link else storage.absolute(location)
        try:
            if is_link:
                return cls._from_headers(uri, location, _http().look_up(location))
            return cls.from_info(uri, storage.filesystem(uri).info(uri))
        except (FileNotFoundError, NotADirectoryError):
            return cls.missing(uri)

    @classmethod
    def missing(cls, uri: str) -> "Upload":
        return cls(uri, MISSING)

    @classmethod
    def from_info(cls, uri: str, info: Mapping[str, Any]) -> "Upload":
        if info["type"] != "file":
            return cls(uri, _SPECIAL)
        if uri.startswith(storage.GCS):
            return cls(uri, str(info["generation"]), info["size"], info.get("ctime"), info.get("metadata") or {})
        if uri.startswith(storage.S3):
            return cls(uri, info["ETag"].strip('"'), info["size"], info["LastModified"].astimezone(UTC))
        modified = datetime.fromtimestamp(min(max(info["mtime"], 0), 2**36), UTC)
        return cls(uri, f"{info['size']}-{info['mtime']:.6f}", info["size"], modified)

    @classmethod
    def _from_headers(cls, uri: str, link: str, info: Mapping[str, Any]) -> "Upload":
        modified = None
        with contextlib.suppress(ValueError, OverflowError):
            modified = parsedate_to_datetime(info.get("Last-Modified", "")).astimezone(UTC)
        tag = as_text(info.get("ETag", "")).removeprefix("W/").strip('"')
        version = tag or f"{info['size'] or 0}-{modified.timestamp() if modified else 0:.0f}"
        return cls(uri, version, info["size"], modified, link=link)

    @property
    def key(self) -> str:
        """Names this version of this file, whatever the models."""
        return self.scan_id("")

    def scan_id(self, model_version: str) -> str:
        work = f"{self.uri}\0{self.version}\0{model_version}"
        return hashlib.sha256(work.encode(errors="surrogateescape")).hexdigest()[:32]

    def with_attributes(self, more: Mapping[str, str]) -> "Upload":
        return replace(self, attributes={**self.attributes, **more}) if more else self

    def all_attributes(self) -> Mapping[str, str]:
        """With those that cost a request of their own."""
        if not self.uri.startswith(storage.S3) or self.version in (MISSING, _SPECIAL):
            return self.attributes
        return {**buckets.s3_metadata(self.uri), **self.attributes}

    def open(self, limits: Limits = Limits()) -> IO[bytes]:  # noqa: B008
        """Seekable access to exactly this version."""
        if self.version == MISSING:
            raise UploadError(ErrorCode.NOT_FOUND, "there is no such file")
        if self.version == _SPECIAL:
            raise UploadError(ErrorCode.NOT_A_FILE, "not a regular file, but a pipe, socket, device or folder")
        try:
            if self.link:
                return self._download(self.link, limits)
            if self.uri.startswith(storage.GCS):
                return self._open_generation(limits)
            if self.uri.startswith(storage.S3):
                return self._open_in_s3()
            self.check_unchanged()
            return open(self.uri, "rb")
        except FileNotFoundError:
            if self.uri.startswith(storage.GCS):
                raise UploadError(ErrorCode.NOT_FOUND, f"generation {self.version} was deleted or replaced") from None
            raise UploadChangedError from None

    def check_unchanged(self) -> None:
        """Only a local file can change while it is read, and its row would then describe another."""
        if os.path.isabs(self.uri) and Upload.at(self.uri).version != self.version:
            raise UploadChangedError

    def _download(self, link: str, limits: Limits) -> IO[bytes]:
        file: IO[bytes] = _http().download(link, limits)
        if self.size_bytes and self.size_bytes != os.fstat(file.fileno()).st_size:
            file.close()
            raise UploadChangedError
        return file

    def _open_generation(self, limits: Limits) -> IO[bytes]:
        filesystem = storage.filesystem(self.uri)
        file: Any = filesystem.open(self.uri, "rb", generation=self.version, **_BLOCKS)
        if file.details.get("contentEncoding") == "gzip":  # it is served unpacked, so its size and ranges do not hold
            headers: dict[str, str] = {}
            filesystem.credentials.apply(headers)
            with file:
                return cast(IO[bytes], _http().download(file.url(), limits, headers))
        return cast(IO[bytes], file)

    def _open_in_s3(self) -> IO[bytes]:
        file: Any = storage.filesystem(self.uri).open(self.uri, "rb", **_BLOCKS)  # each read insists on this ETag
        if Upload.from_info(self.uri, file.details).version != self.version:
            raise UploadChangedError
        return cast(IO[bytes], file)


def _http() -> ModuleType:
    """Imported on first use, since aiohttp would slow the start of every command."""
    from deepsift.transforms.sources import http

    return http


def as_text(name: str) -> str:
    """Parquet holds UTF-8, so a byte of a file name that is not becomes an escape such as \\xe9."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
