"""The upload behind a row."""

import functools
import hashlib
import re
from typing import Any, cast

from deepsift.transforms.common.record import Record
from deepsift.transforms.results.spool import KEPT_COPY
from deepsift.transforms.sources import links
from deepsift.transforms.sources.received import is_received
from deepsift.transforms.sources.upload import Upload


class OriginalLostError(OSError):
    """What is stored under a row's name is no longer what was scanned."""


def original_of(record: Record) -> Upload:
    if is_received(record.uri):
        return _kept_copy(record)
    if links.is_link(record.uri) and "#" in record.uri:  # a digest stands in for the query
        raise OriginalLostError("The query of the original's link is not stored")
    upload = Upload.at(record.uri)
    # A row spells a byte of a file name that is not UTF-8 as \xe9.
    unescaped = re.sub(r"\\x([89a-f][0-9a-f])", lambda byte: chr(0xDC00 + int(byte[1], 16)), record.uri)
    if upload == Upload.missing(upload.uri) and unescaped != record.uri and "://" not in record.uri:
        upload = Upload.at(unescaped)
    if upload == Upload.missing(upload.uri):
        raise OriginalLostError("The original is gone")
    if upload.version != record.source_version and not _has_same_bytes(upload, record):
        raise OriginalLostError("The original has changed since the scan")
    return upload


def _kept_copy(record: Record) -> Upload:
    if not (place := record.fact(KEPT_COPY)):
        raise OriginalLostError("The service did not keep this upload")
    if (copy := Upload.at(place)).size_bytes != record.size_bytes:
        raise OriginalLostError("The kept copy is gone")
    return copy


def _has_same_bytes(upload: Upload, record: Record) -> bool:
    """A file that was touched, restored or uploaded again has a new version."""
    return (
        bool(record.content_sha256)
        and upload.size_bytes == record.size_bytes
        and _sha256(upload.uri, upload.version) == record.content_sha256
    )


@functools.lru_cache(1024)
def _sha256(uri: str, _version: str) -> str:
    with Upload.at(uri).open() as file:
        return hashlib.file_digest(cast(Any, file), "sha256").hexdigest()
