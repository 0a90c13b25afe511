"""The upload behind a row."""

import re

from deepsift.transforms.results.record import Record
from deepsift.transforms.sources import links
from deepsift.transforms.sources.upload import Upload


class OriginalLostError(OSError):
    """What is stored under a row's name is no longer what was scanned."""


def original_of(record: Record) -> Upload:
    if links.is_link(record.uri) and "#" in record.uri:  # a digest stands in for the query
        raise OriginalLostError("The query of the original's link is not stored")
    upload = Upload.at(record.uri)
    # A row spells a byte of a file name that is not UTF-8 as \xe9.
    unescaped = re.sub(r"\\x([89a-f][0-9a-f])", lambda byte: chr(0xDC00 + int(byte[1], 16)), record.uri)
    if upload == Upload.missing(upload.uri) and unescaped != record.uri and "://" not in record.uri:
        upload = Upload.at(unescaped)
    if upload == Upload.missing(upload.uri):
        raise OriginalLostError("The original is gone")
    if upload.version != record.source_version:
        raise OriginalLostError("The original has changed since the scan")
    return upload
