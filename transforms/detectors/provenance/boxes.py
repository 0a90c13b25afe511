"""The metadata of ISO media files: MP4, MOV, M4A, AVIF and HEIC. The media data is never read."""

import io
import itertools
import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from deepsift.transforms.detectors.provenance.exif import exif_tags
from deepsift.transforms.detectors.provenance.reading import C2PA, XMP, Tag, read_at
from deepsift.transforms.media.parts import boxes as walk_boxes

FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")

_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_C2PA_UUID = bytes.fromhex("d8fec3d61b0e483c92975828877ec481")
_PARENTS = {b"": (b"moov", b"udta"), b"moov": (b"trak", b"udta"), b"trak": (b"udta",), b"udta": ()}
_COMMENT = b"\xa9cmt"
_LARGE_SIZE = (1).to_bytes(4)
_MAX_CHILDREN = 4096
_MAX_BOXES = 2**16
_MAX_EXTENTS = 16


class _Box(NamedTuple):
    kind: bytes
    start: int  # of its content
    end: int


class _Boxes:
    """A file's boxes, of which only so many are visited, however they are nested."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self._visits = file, iter(range(_MAX_BOXES))

    def inside(self, parent: _Box, skip: int = 0) -> Iterator[_Box]:
        children = itertools.islice(walk_boxes(self.file, parent.start + skip, parent.end), _MAX_CHILDREN)
        for _, (kind, start, end) in zip(self._visits, children, strict=False):
            if kind == b"moof":  # fragments are spread over the whole file
                return
            header = 16 if read_at(self.file, start, 4) == _LARGE_SIZE else 8
            yield _Box(kind, start + header, min(end, parent.end))

    def content(self, box: _Box | None, skip: int = 0) -> bytes:
        return read_at(self.file, box.start + skip, box.end - box.start - skip) if box else b""


def box_tags(file: BinaryIO) -> Iterator[Tag]:
    return _tags_in(_Boxes(file), _Box(b"", 0, file.seek(0, os.SEEK_END)))


def _tags_in(boxes: _Boxes, parent: _Box) -> Iterator[Tag]:
    for box in boxes.inside(parent):
        if box.kind in _PARENTS[parent.kind]:
            yield from _tags_in(boxes, box)
        elif box.kind == b"meta":
            yield from _meta_tags(boxes, box)
        elif box.kind == b"XMP_":
            yield Tag(XMP, boxes.content(box))
        elif box.kind == _COMMENT:
            yield Tag("comment", boxes.content(box, skip=4))
        elif box.kind == b"uuid":
            uuid = read_at(boxes.file, box.start, 16)
            if uuid == _XMP_UUID:
                yield Tag(XMP, boxes.content(box, skip=16))
            elif uuid == _C2PA_UUID:  # then a version, a purpose and an offset
                yield Tag(C2PA, boxes.content(box, skip=20).partition(b"\0")[2][8:])


def _meta_tags(boxes: _Boxes, meta: _Box) -> Iterator[Tag]:
    version_bytes = 0 if any(read_at(boxes.file, meta.start, 4)) else 4  # QuickTime's box has no version
    parts = {box.kind: box for box in boxes.inside(meta, version_bytes)}
    if b"ilst" in parts:
        yield from _listed_tags(boxes, parts[b"ilst"], parts.get(b"keys"))
    if b"iinf" in parts:
        yield from _item_tags(boxes, parts)


def _listed_tags(boxes: _Boxes, entries: _Box, keys: _Box | None) -> Iterator[Tag]:
    """An entry is named by its kind, by its number among the keys, or by a box of its own."""
    names = {_COMMENT: b"comment"}
    if keys:
        names |= {number.to_bytes(4): boxes.content(key) for number, key in enumerate(boxes.inside(keys, 8), 1)}
    for entry in boxes.inside(entries):
        parts = {box.kind: box for box in boxes.inside(entry)}
        if name := names.get(entry.kind) or boxes.content(parts.get(b"name"), skip=4):
            yield Tag(name[-64:].decode("latin-1").rpartition(".")[2], boxes.content(parts.get(b"data"), skip=8))


def _item_tags(boxes: _Boxes, parts: dict[bytes, _Box]) -> Iterator[Tag]:
    """A picture keeps its EXIF and XMP as items: `iinf` gives their types, and `iloc` their places."""
    types = {}
    for entry in boxes.inside(parts[b"iinf"], 8 if any(read_at(boxes.file, parts[b"iinf"].start, 1)) else 6):
        head = read_at(boxes.file, entry.start, 14)
        id_end = 8 if head.startswith(b"\3") else 6
        types[int.from_bytes(head[4:id_end])] = head[id_end + 2 : id_end + 6]
    own_data = parts[b"idat"].start if b"idat" in parts else 0
    for item, extents in _item_extents(boxes.content(parts.get(b"iloc")), own_data, len(types)):
        if types.get(item) in (b"Exif", b"mime"):
            data = b"".join(read_at(boxes.file, offset, size) for offset, size in extents)
            if types.pop(item) == b"mime":
                yield Tag(XMP, data)
            else:
                yield from exif_tags(data[4 + int.from_bytes(data[:4]) :])


def _item_extents(iloc: bytes, own_data: int, most: int) -> Iterator[tuple[int, list[tuple[int, int]]]]:
    fields = io.BytesIO(iloc)

    def number(size: int) -> int:
        return int.from_bytes(fields.read(size))

    version = number(4) >> 24
    (offset_bytes, length_bytes), (base_bytes, index_bytes) = divmod(number(1), 16), divmod(number(1), 16)
    id_bytes = 4 if version == 2 else 2
    for _ in range(min(number(id_bytes), most)):
        item, method, _reference = number(id_bytes), number(2 if version else 0) & 15, number(2)
        base, extents = number(base_bytes) + (own_data if method == 1 else 0), []
        for _ in range(min(number(2), _MAX_EXTENTS)):
            number(index_bytes if version else 0)
            extents.append((base + number(offset_bytes), number(length_bytes)))
        yield item, extents
