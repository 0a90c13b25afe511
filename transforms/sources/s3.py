"""Objects in S3, under exactly their keys. s3fs reads a meaning into `?versionId=` and into a closing `/`."""

import errno
import gzip
import zlib
from typing import IO, Any

import tenacity
from fsspec.asyn import sync

from deepsift.transforms.common.errors import ErrorCode, UploadError
from deepsift.transforms.sources import remote, storage
from deepsift.transforms.sources.remote import UploadChangedError

_ARCHIVES = {"GLACIER", "DEEP_ARCHIVE"}
_GZIP = b"\x1f\x8b"


def head(uri: str) -> dict[str, Any]:
    """With the object's own metadata, which S3 leaves out of listings."""
    return dict(_call("head_object", uri))


def open_version(uri: str, tag: str) -> IO[bytes]:
    found = head(uri)
    if found["ETag"].strip('"') != tag:
        raise UploadChangedError
    is_restored = 'ongoing-request="false"' in found.get("Restore", "")
    if found.get("ArchiveStatus") or (found.get("StorageClass") in _ARCHIVES and not is_restored):
        raise UploadError(ErrorCode.ARCHIVED, "the object is archived; restore it and scan again")
    file = remote.by_ranges(lambda start, end: _fetch(uri, found["ETag"], start, end), found["ContentLength"])
    is_packed = "gzip" in found.get("ContentEncoding", "").lower() and file.read(len(_GZIP)) == _GZIP
    file.seek(0)
    return _unpacked(file) if is_packed else file


def _unpacked(file: IO[bytes]) -> IO[bytes]:
    try:
        with file, gzip.open(file) as content:
            return remote.copied(content.read)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UploadError(ErrorCode.DAMAGED, f"the object's gzip encoding is damaged: {error}") from None


def _fetch(uri: str, tag: str, start: int, end: int) -> bytes:
    from s3fs.core import S3_RETRYABLE_ERRORS

    def attempt() -> bytes:
        body = _call("get_object", uri, Range=f"bytes={start}-{end - 1}", IfMatch=tag)["Body"]
        return bytes(sync(storage.filesystem(uri).loop, body.read))

    # s3fs repeats a request that fails, but a body can break off too.
    is_passing = tenacity.retry_if_exception_type((*S3_RETRYABLE_ERRORS, TimeoutError))
    try:
        return tenacity.Retrying(retry=is_passing, stop=tenacity.stop_after_attempt(3), reraise=True)(attempt)
    except OSError as error:
        raise UploadChangedError() if error.errno == errno.EINVAL else error from None  # s3fs's word for a 412


def _call(method: str, uri: str, **options: str) -> Any:
    bucket, key = storage.bucket_and_key(uri)
    return storage.filesystem(uri).call_s3(method, Bucket=bucket, Key=key, **options)
