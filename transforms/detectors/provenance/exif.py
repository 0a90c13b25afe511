"""The text in a TIFF structure, which is also how EXIF is laid out."""

import io
from collections.abc import Iterator
from typing import BinaryIO, Literal

from deepsift.transforms.detectors.provenance.reading import C2PA, XMP, Tag, read_at

TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_EXIF_DIRECTORY, _USER_COMMENT, _XMP, _C2PA = 0x8769, 0x9286, 0x02BC, 0xCD41
_COMFYUI_FIELDS = {0x010E, 0x010F, 0x0110}  # description, make and model, each filled with "name:JSON"
_MAX_ENTRIES = 1024
_MAX_DIRECTORIES = 16


def exif_tags(data: bytes) -> Iterator[Tag]:
    return tiff_tags(io.BytesIO(data.removeprefix(b"Exif\0\0")))


def tiff_tags(file: BinaryIO) -> Iterator[Tag]:
    seen = set()
    for field, offset, size in _entries(file):
        if field in seen:
            continue
        seen.add(field)
        if field == _C2PA:
            yield Tag(C2PA)
        elif field == _XMP:
            yield Tag(XMP, read_at(file, offset, size))
        elif field == _USER_COMMENT:
            yield Tag("comment", _comment(read_at(file, offset, size)))
        elif field in _COMFYUI_FIELDS:
            name, _, value = read_at(file, offset, size).partition(b":")
            if name.lower() in (b"prompt", b"workflow"):
                yield Tag(name.decode(), value)


def _entries(file: BinaryIO) -> Iterator[tuple[int, int, int]]:
    """Each field's number, and the offset and length that its value has if it is text."""
    head = read_at(file, 0, 16)
    if not head.startswith(TIFF_MARKS):
        return
    order: Literal["little", "big"] = "little" if head.startswith(b"II") else "big"
    word, count_bytes = (8, 8) if b"+" in head[:4] else (4, 2)  # BigTIFF's are wider
    entry_bytes = 4 + 2 * word
    directories = [int.from_bytes(head[word : 2 * word], order)]
    for _ in range(_MAX_DIRECTORIES):
        if not directories:
            return
        start = directories.pop()
        count = min(int.from_bytes(read_at(file, start, count_bytes), order), _MAX_ENTRIES)
        table = read_at(file, start + count_bytes, count * entry_bytes + word)
        if following := int.from_bytes(table[count * entry_bytes :], order):
            directories.append(following)
        for place in range(0, len(table) - entry_bytes + 1, entry_bytes):
            entry = table[place : place + entry_bytes]
            field, size, offset = (int.from_bytes(part, order) for part in (entry[:2], entry[4:-word], entry[-word:]))
            if field == _EXIF_DIRECTORY:
                directories.append(offset)
            elif size > word:
                yield field, offset, size


def _comment(data: bytes) -> bytes:
    """A UserComment as UTF-8. Writers disagree on the byte order of "UNICODE", and some name no encoding."""
    if data.startswith(b"UNICODE\0"):
        text = data[8:]
        if b"\0" not in text.rstrip(b"\0"):
            return text
        big_endian = text[::2].count(0) > text[1::2].count(0)
        return text.decode("utf-16-be" if big_endian else "utf-16-le", "replace").encode()
    return data.removeprefix(b"ASCII\0\0\0")
