"""A reference to one version of an uploaded file. It, never the content, travels through a pipeline."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from types import ModuleType
from typing import IO, Any, cast

from deepsift.transforms.common.errors import ErrorCode, UploadError
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.sources import buckets, links, remote, s3, storage
from deepsift.transforms.sources.remote import UploadChangedError

MISSING, _SPECIAL = "missing", "special"


@dataclass(frozen=True)
class Upload:
    uri: str
    version: str
    size_bytes: int | None = None
    uploaded_at: datetime | None = None
    attributes: Mapping[str, str] = field(default_factory=dict)
    link: str | None = field(default=None, repr=False, compare=False)  # with its secrets, which `uri` lacks
    other_attributes: tuple[tuple[str, str], ...] = ()  # further values of a key, where entries of lists disagree

    @classmethod
    def at(cls, location: str) -> "Upload":
        """The file that is at a path, a bucket's name or a link now. A missing one is an upload that will fail."""
        is_link = links.is_link(location)
        uri = links.public_name(location) if is_link else storage.absolute(location)
        try:
            if is_link:
                served = _http().look_up(location)
                uri = links.name_of_file(location, served.version)
                return cls(uri, served.version, served.size_bytes, served.modified, link=location)
            if storage.is_remote(uri) and location.endswith("/"):  # an object's name may end so, too
                name, info = next(buckets.objects(location), ("", {}))
                if name == location:
                    return cls.from_info(name, info)
            return cls.from_info(uri, buckets.describe(uri))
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
            metadata = links.cleaned(info.get("metadata") or {})
            return cls(uri, str(info["generation"]), info["size"], info.get("ctime"), metadata)
        if uri.startswith(storage.S3):
            return cls(uri, info["ETag"].strip('"'), info["size"], info["LastModified"].astimezone(UTC))
        modified = datetime.fromtimestamp(min(max(info["mtime"], 0), 2**36), UTC)
        return cls(uri, f"{info['size']}-{info['mtime']:.6f}", info["size"], modified)

    @property
    def key(self) -> str:
        """Names this version of this file, whatever the models."""
        return self.scan_id("")

    def scan_id(self, model_version: str) -> str:
        work = f"{links.without_version(self.uri)}\0{self.version}\0{model_version}"
        return hashlib.sha256(work.encode(errors="surrogateescape")).hexdigest()[:32]

    def with_attributes(self, more: Mapping[str, str]) -> "Upload":
        return replace(self, attributes={**self.attributes, **more}) if more else self

    def merged_with(self, copy: "Upload") -> "Upload":
        """One file may be listed for two users, and an erasure must find it by either."""
        attributes = {**copy.attributes, **self.attributes}
        others = {*self.attribute_pairs, *copy.attribute_pairs} - attributes.items()
        return replace(self, attributes=attributes, other_attributes=tuple(sorted(others)))

    @property
    def attribute_pairs(self) -> list[tuple[str, str]]:
        return sorted([*self.attributes.items(), *((key, value) for key, value in self.other_attributes)])

    def all_attribute_pairs(self) -> list[tuple[str, str]]:
        """With those that cost a request of their own."""
        if not self.uri.startswith(storage.S3) or self.version in (MISSING, _SPECIAL):
            return self.attribute_pairs
        metadata = links.cleaned(s3.head(self.uri)["Metadata"])
        return replace(self, attributes={**metadata, **self.attributes}).attribute_pairs

    def open(self, limits: Limits = Limits()) -> IO[bytes]:  # noqa: B008
        """Seekable access to exactly this version."""
        if self.version == MISSING:
            raise UploadError(ErrorCode.NOT_FOUND, "there is no such file")
        if self.version == _SPECIAL:
            raise UploadError(ErrorCode.NOT_A_FILE, "not a regular file, but a pipe, socket, device or folder")
        try:
            if self.link:
                return cast(
                    IO[bytes], _http().open_version(self.link, self.version, self.size_bytes, self.uploaded_at, limits)
                )
            if self.uri.startswith(storage.GCS):
                return self._open_generation(limits)
            if self.uri.startswith(storage.S3):
                return s3.open_version(self.uri, self.version)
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

    def _open_generation(self, limits: Limits) -> IO[bytes]:
        filesystem = storage.filesystem(self.uri)
        if not self.uri.endswith("/"):  # which gcsfs takes for a folder
            blocks = {"block_size": remote.BLOCK_BYTES, "cache_type": "readahead"}
            file: Any = filesystem.open(self.uri, "rb", generation=self.version, **blocks)
            if file.details.get("contentEncoding") != "gzip":  # which is served unpacked, without size or ranges
                return cast(IO[bytes], file)
            file.close()
        headers: dict[str, str] = {}
        filesystem.credentials.apply(headers)
        link = filesystem.url(self.uri, generation=self.version)
        return cast(IO[bytes], _http().download(link, limits, headers))


def _http() -> ModuleType:
    """Imported on first use, since aiohttp would slow the start of every command."""
    from deepsift.transforms.sources import http

    return http


def as_text(name: str) -> str:
    """Parquet holds UTF-8, so a byte of a file name that is not becomes an escape such as \\xe9."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
