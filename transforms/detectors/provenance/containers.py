"""Finding a file's metadata. No checksum is looked at, and a damaged part gives what is left of it."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.detectors.provenance.boxes import FIRST_BOXES, box_tags
from deepsift.transforms.detectors.provenance.exif import exif_tags, tiff_tags
from deepsift.transforms.detectors.provenance.reading import C2PA, MAX_TAG_BYTES, XMP, Tag, bounded, inflated, read_at
from deepsift.transforms.media import jpeg, tiff
from deepsift.transforms.media.container import open_container
from deepsift.transforms.media.parts import Part, PartFile, id3_bytes
from deepsift.transforms.media.still_formats import kind_of, open_with_pillow

_WALKED_BYTES = 2**27
_DEMUXED_BYTES = 2**24
_INFLATED_BYTES = 2**25
_BEST_DEFLATION = 1032
_MAX_CHUNKS = 2**16
_JPEG_XMP = b"http://ns.adobe.com/xap/1.0/\0"
_JPEG_EXTENDED_XMP = b"http://ns.adobe.com/xmp/extension/\0"
_JPEG_COMMENT, _JPEG_C2PA, _JPEG_CAPTION = 0xFE, 0xEB, 0xED
_JPEG_LABEL = re.compile(rb'(?s)AIGC"?[:\0 ]{0,2}(\{.*)')
_RIFF_NAMES = {b"XMP ": XMP, b"_PMX": XMP, b"C2PA": C2PA, b"AIGC": "aigc"}
# Matroska, FLV, Ogg, FLAC, MP3, WAV and AVI, AIFF, CAF and ASF. Transport streams and bare streams have no tags.
_TAGGED = (b"\x1aE\xdf\xa3", b"FLV", b"OggS", b"fLaC", b"ID3", b"RIFF", b"RF64", b"FORM", b"caff", b"0&\xb2u")


def read_tags(upload: BinaryIO) -> Iterator[Tag]:
    file = bounded(upload, _WALKED_BYTES)
    head = read_at(file, 0, 12)
    if head.startswith(b"\x89PNG"):
        yield from _png_tags(file)
    elif head.startswith(b"\xff\xd8"):
        yield from _jpeg_tags(file)
    elif head.startswith(b"GIF8"):
        yield from _gif_tags(file)
    elif re.match(tiff.SIGNATURE, head):
        yield from tiff_tags(file)
    elif head[4:8] in FIRST_BOXES:
        yield from _item_tags(file)
        yield from box_tags(file)
    else:
        if head.startswith(b"RIFF"):
            yield from _riff_tags(file)
        elif head.startswith(b"ID3"):
            yield from _id3_tags(file)
        if head.startswith(_TAGGED) and head[8:] != b"WEBP":
            yield from _demuxed_tags(bounded(upload, _DEMUXED_BYTES))


def _png_tags(file: BinaryIO) -> Iterator[Tag]:
    start, room = 8, _INFLATED_BYTES
    for _ in range(_MAX_CHUNKS):
        head = read_at(file, start, 8)
        size, kind = int.from_bytes(head[:4]), head[4:]
        if not kind.isalpha():
            return
        if kind == b"caBX":
            yield Tag(C2PA, read_at(file, start + 8, size))
        elif kind == b"eXIf":
            yield from exif_tags(read_at(file, start + 8, size))
        elif kind in (b"tEXt", b"zTXt", b"iTXt", b"comf"):  # the last is ComfyUI's, in animations
            keyword, _, text = read_at(file, start + 8, size).partition(b"\0")
            is_compressed = kind == b"zTXt" or (kind == b"iTXt" and text.startswith(b"\1"))
            if kind == b"iTXt":
                text = text[2:].split(b"\0", 2)[-1]  # after the language and the translated keyword
            if is_compressed:
                text = inflated(text[1:] if kind == b"zTXt" else text, min(room, MAX_TAG_BYTES))
                room -= len(text) or min(size * _BEST_DEFLATION, MAX_TAG_BYTES)  # a stream may fail at its very end
            yield from _png_text_tags(keyword.decode("latin-1"), text)
        start += size + 12


def _png_text_tags(keyword: str, text: bytes) -> Iterator[Tag]:
    if keyword.startswith("Raw profile type"):  # ImageMagick's: a name, a length and hexadecimal digits
        with contextlib.suppress(ValueError):
            profile = bytes.fromhex(text.split(maxsplit=2)[-1].decode() if text.strip() else "")
            yield from [Tag(XMP, profile)] if keyword.endswith("xmp") else exif_tags(profile)
    else:
        yield Tag(XMP if keyword == "XML:com.adobe.xmp" else keyword, text)


def _jpeg_tags(file: BinaryIO) -> Iterator[Tag]:
    extended = {}
    for marker, data, _ in jpeg.segments(file):
        if marker == _JPEG_COMMENT:
            yield Tag("comment", data)
        elif marker == _JPEG_C2PA and b"c2pa" in data[:64]:
            yield Tag(C2PA)
        elif data.startswith(b"Exif\0"):
            yield from exif_tags(data)
        elif data.startswith(_JPEG_XMP):
            yield Tag(XMP, data.removeprefix(_JPEG_XMP))
        elif data.startswith(_JPEG_EXTENDED_XMP):
            part = data.removeprefix(_JPEG_EXTENDED_XMP)  # a digest, the whole length, this part's offset
            extended[part[36:40]] = part[40:]
        elif marker >= 0xE0 and marker != _JPEG_CAPTION:  # China's label has no segment of its own
            yield Tag("aigc", label[1]) if (label := _JPEG_LABEL.search(data)) else Tag("", data)
    yield Tag(XMP, b"".join(extended[offset] for offset in sorted(extended))[:MAX_TAG_BYTES])


def _item_tags(file: BinaryIO) -> Iterator[Tag]:
    """AVIF and HEIC keep their EXIF and XMP as items, like their pictures."""
    if (kind := kind_of(file)) in ("AVIF", "HEIF"):
        with contextlib.suppress(UploadError):
            info = open_with_pillow(file, kind).info
            yield Tag(XMP, (info.get("xmp") or b"")[:MAX_TAG_BYTES])
            yield from exif_tags(info.get("exif") or b"")


def _gif_tags(file: BinaryIO) -> Iterator[Tag]:
    def skip_palette(flags: bytes) -> None:
        if flags >= b"\x80":
            file.read(6 << (flags[0] & 7))

    def sub_blocks() -> list[bytes]:
        blocks = []
        for _ in steps:
            if not (size := int.from_bytes(file.read(1))):
                break
            blocks.append(file.read(size))
        return blocks

    steps = iter(range(2**19))
    skip_palette(read_at(file, 10, 3)[:1])
    for _ in steps:
        introducer = file.read(1)
        if introducer == b",":
            skip_palette(file.read(9)[8:])
            file.read(1)
            sub_blocks()
        elif introducer == b"!":
            label, blocks = file.read(1), sub_blocks()
            if label == b"\xfe":
                yield Tag("comment", b"".join(blocks))
            elif blocks[:1] == [b"XMP DataXMP"]:  # stored raw, so the blocks' lengths are part of the text
                yield Tag(XMP, b"".join(bytes([len(block)]) + block for block in blocks[1:]))
            elif blocks and blocks[0].startswith(b"C2PA_GIF"):
                yield Tag(C2PA)
        else:
            return


def _riff_tags(file: BinaryIO) -> Iterator[Tag]:
    start = 12
    for _ in range(_MAX_CHUNKS):
        head = read_at(file, start, 8)
        kind, size = head[:4], int.from_bytes(head[4:], "little")
        if not re.fullmatch(rb"[ -~]{4}", kind):
            return
        if kind == b"EXIF":
            yield from exif_tags(read_at(file, start + 8, size))
        elif kind in _RIFF_NAMES:
            yield Tag(_RIFF_NAMES[kind], read_at(file, start + 8, size))
        start += 8 + size + size % 2


def _id3_tags(file: BinaryIO) -> Iterator[Tag]:
    """The two binary frames that matter. FFmpeg reads the text frames."""
    frames = read_at(file, 10, id3_bytes(read_at(file, 0, 10)))
    if re.search(rb"(?s)GEOB.{7}application/(x-)?c2pa", frames):
        yield Tag(C2PA)
    if packet := re.search(rb"(?s)PRIV.{6}XMP\0([^\0]+)", frames):
        yield Tag(XMP, packet[1])


def _demuxed_tags(file: BinaryIO) -> Iterator[Tag]:
    whole = PartFile(file, Part(0, file.seek(0, os.SEEK_END)))
    # A damaged length makes FFmpeg ask for absurd amounts of memory.
    with contextlib.suppress(UploadError, MemoryError), open_container(whole, Limits()) as container:
        for owner in (container, *container.streams):
            yield from (Tag(name, value.encode(errors="replace")) for name, value in owner.metadata.items())
