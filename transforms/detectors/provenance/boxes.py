"""The metadata of ISO media files: MP4, MOV, M4A, AVIF, HEIC and JPEG XL. The media data is never read."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from typing import BinaryIO

from imagecodecs import BrotliError, brotli_decode

from deepsift.transforms.detectors.provenance.exif import exif_tags
from deepsift.transforms.detectors.provenance.reading import C2PA, XMP, Tag, read_at
from deepsift.transforms.media.parts import Box
from deepsift.transforms.media.parts import boxes as walk_boxes

FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip", b"JXL ")

_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_C2PA_UUID = bytes.fromhex("d8fec3d61b0e483c92975828877ec481")
_PARENTS = {b"": (b"moov", b"udta"), b"moov": (b"trak", b"udta"), b"trak": (b"udta",), b"udta": ()}
_COMMENT = b"\xa9cmt"
_MAX_CHILDREN = 4096
_MAX_BOXES = 2**16
_MAX_UNPACKED_BYTES = 2**20


class _Boxes:
    """A file's boxes, of which only so many are visited, however they are nested."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self._visits = file, iter(range(_MAX_BOXES))

    def inside(self, parent: Box, skip: int = 0) -> Iterator[Box]:
        children = itertools.islice(walk_boxes(self.file, parent.content + skip, parent.end), _MAX_CHILDREN)
        for _, box in zip(self._visits, children, strict=False):
            if box.kind == b"moof":  # fragments are spread over the whole file
                return
            yield box._replace(end=min(box.end, parent.end))

    def content(self, box: Box | None, skip: int = 0) -> bytes:
        return read_at(self.file, box.content + skip, box.end - box.content - skip) if box else b""


def box_tags(file: BinaryIO) -> Iterator[Tag]:
    return _tags_in(_Boxes(file), Box(b"", 0, 0, file.seek(0, os.SEEK_END)))


def _tags_in(boxes: _Boxes, parent: Box) -> Iterator[Tag]:
    for box in boxes.inside(parent):
        if box.kind in _PARENTS[parent.kind]:
            yield from _tags_in(boxes, box)
        elif box.kind == b"meta":
            yield from _meta_tags(boxes, box)
        elif box.kind == b"XMP_":
            yield Tag(XMP, boxes.content(box))
        elif box.kind == _COMMENT:
            yield Tag("comment", boxes.content(box, skip=4))
        elif box.kind in (b"Exif", b"xml ", b"jumb", b"brob") and not parent.kind:
            yield from _jpeg_xl_tags(box.kind, boxes.content(box))
        elif box.kind == b"uuid":
            uuid = read_at(boxes.file, box.content, 16)
            if uuid == _XMP_UUID:
                yield Tag(XMP, boxes.content(box, skip=16))
            elif uuid == _C2PA_UUID:  # then a version, a purpose and an offset
                yield Tag(C2PA, boxes.content(box, skip=20).partition(b"\0")[2][8:])


def _meta_tags(boxes: _Boxes, meta: Box) -> Iterator[Tag]:
    version_bytes = 0 if any(read_at(boxes.file, meta.content, 4)) else 4  # QuickTime's box has no version
    parts = {box.kind: box for box in boxes.inside(meta, version_bytes)}
    if b"ilst" in parts:
        yield from _listed_tags(boxes, parts[b"ilst"], parts.get(b"keys"))


def _listed_tags(boxes: _Boxes, entries: Box, keys: Box | None) -> Iterator[Tag]:
    """An entry is named by its kind, by its number among the keys, or by a box of its own. A label may have no name."""
    names = {_COMMENT: b"comment"}
    if keys:
        names |= {number.to_bytes(4): boxes.content(key) for number, key in enumerate(boxes.inside(keys, 8), 1)}
    for entry in boxes.inside(entries):
        parts = {box.kind: box for box in boxes.inside(entry)}
        if entry.kind != b"covr":
            name = names.get(entry.kind) or boxes.content(parts.get(b"name"), skip=4)
            yield Tag(name[-64:].decode("latin-1").rpartition(".")[2], boxes.content(parts.get(b"data"), skip=8))


def _jpeg_xl_tags(kind: bytes, data: bytes) -> Iterator[Tag]:
    if kind == b"brob":  # another box, compressed
        with contextlib.suppress(BrotliError):
            kind, data = data[:4], bytes(brotli_decode(data[4:], out=_MAX_UNPACKED_BYTES))
    if kind == b"Exif":
        yield from exif_tags(data[4 + int.from_bytes(data[:4]) :])
    elif kind in (b"xml ", b"jumb"):
        yield Tag(XMP, data) if kind == b"xml " else Tag(C2PA, (8 + len(data)).to_bytes(4) + kind + data)
