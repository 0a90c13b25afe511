"""The text in EXIF, and in a TIFF file."""

import io
from collections.abc import Iterator
from typing import BinaryIO

from PIL.ExifTags import Base

from deepsift.transforms.detectors.provenance.reading import C2PA, MAX_TAG_BYTES, XMP, Tag
from deepsift.transforms.media.tiff import pages

_NAMES = {
    Base.ImageDescription: "description",
    Base.Make: "make",
    Base.Model: "model",
    Base.Software: "software",
    Base.UserComment: "comment",
    Base.XPComment: "comment",
    Base.XMLPacket: XMP,
    0xCD41: C2PA,
}


def exif_tags(data: bytes) -> Iterator[Tag]:
    return tiff_tags(io.BytesIO(data.removeprefix(b"Exif\0\0")))


def tiff_tags(file: BinaryIO) -> Iterator[Tag]:
    unseen = dict(_NAMES)  # directories may name each other in a circle
    for field, value in (item for page in pages(file, _NAMES) for fields in page for item in fields.items()):
        data = value.encode("latin-1", "replace") if isinstance(value, str) else value  # as Pillow decoded it
        if isinstance(data, bytes) and data.strip(b"\0 ") and (name := unseen.pop(field, None)):
            yield Tag(name, _as_utf_8(field, data[:MAX_TAG_BYTES]))


def _as_utf_8(field: int, data: bytes) -> bytes:
    """In a UserComment, writers disagree on the byte order of "UNICODE", and some name no encoding."""
    if field == Base.XPComment:
        return data.decode("utf-16-le", "replace").encode()
    if field == Base.UserComment and data.startswith(b"UNICODE\0"):
        text = data[8:]
        if b"\0" not in text.rstrip(b"\0"):
            return text
        big_endian = text[::2].count(0) > text[1::2].count(0)
        return text.decode("utf-16-be" if big_endian else "utf-16-le", "replace").encode()
    return data.removeprefix(b"ASCII\0\0\0")
