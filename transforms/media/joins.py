"""Finding the files that were joined end to end in an upload.

FFmpeg stops at the end of the first, or reads the next with the first one's settings.
"""

import os
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO

from deepsift.transforms.media import pcm, transport_stream
from deepsift.transforms.media.parts import Part, boxes, find, id3_bytes, matches, read_at

_HEAD_BYTES = 1024
_SHORTEST_FILE_BYTES = 256
_ID3 = rb"ID3[\x02-\x04]\x00[\x00\x10\x20\x40\x80\xc0][\x00-\x7f]{4}"
_MPEG_AUDIO = rb"\xff[\xe2-\xe7\xf2-\xf7\xfa-\xff]"
_XING = rb"\xff.{12,37}?(?:Xing|Info)...[\x03\x07\x0b\x0f]....(....)"
_ISO = rb"\x00\x00..ftyp"
_AVI = rb"RIFF....AVI "
_MATROSKA = rb"\x1a\x45\xdf\xa3.{1,40}?\x42\x82.{1,8}?(?:matroska|webm)"
_OGG = rb"OggS\x00\x02\x00{8}"
_FLAC = rb"fLaC[\x00\x80]\x00\x00\x22"
_FLV = rb"FLV\x01.\x00\x00\x00\x09\x00{4}"
_ASF = re.escape(bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c"))
_AU = rb"\.snd\x00\x00.{6}\x00\x00\x00[\x01-\x1b]"
_AMR = rb"#!AMR(?:-WB)?\n"
_ANY_FILE = b"|".join([pcm.SIGNATURE, _ID3, _ISO, _AVI, _MATROSKA, _OGG, _FLAC, _FLV, _ASF, _AU, _AMR])


def split(file: BinaryIO) -> Iterator[Part]:
    """The upload's parts, in order. An ordinary file is one part."""
    start, end = 0, file.seek(0, os.SEEK_END)
    while True:
        part = _part_at(file, start, end)
        yield part
        if (start := part.end) >= end:
            return


def _part_at(file: BinaryIO, start: int, end: int) -> Part:
    content = _after_tags(file, start, end)
    head = read_at(file, content, _HEAD_BYTES)
    if not any(head):  # players skip padding before a sound stream, but FFmpeg's probe gives up
        sound = find(file, rb"[^\x00]", content, end)
        if re.match(_ID3 + b"|\xff", read_at(file, sound, 10)):
            start, content = sound, _after_tags(file, sound, end)
            head = read_at(file, content, _HEAD_BYTES)
    if re.match(_MPEG_AUDIO, head):
        xing = re.match(_XING, head, re.DOTALL)
        announced = content - start + int.from_bytes(xing[1]) if xing else 0
        return Part(start, _next_file(file, content, end, _ID3), announced)
    for signature, measure in _MEASURED.items():
        if re.match(signature, head, re.DOTALL):
            return measure(file, content, end)
    for signature in (_FLAC, _FLV, _ASF, _AU, _AMR):
        if re.match(signature, head, re.DOTALL):
            return Part(start, find(file, signature, content + 1, end))
    return Part(start, end)


def _after_tags(file: BinaryIO, position: int, end: int) -> int:
    while position < end and re.match(_ID3, header := read_at(file, position, 10)):
        has_footer = header[5] & 0x10
        position += (20 if has_footer else 10) + id3_bytes(header)
    return min(position, end)


def _next_file(file: BinaryIO, start: int, end: int, signature: bytes = _ANY_FILE) -> int:
    """Where a further file begins. Tags at the very end are no file."""
    following = find(file, signature, start, end)
    return following if _after_tags(file, following, end) + _SHORTEST_FILE_BYTES < end else end


def _iso(file: BinaryIO, start: int, end: int) -> Part:
    seen: set[bytes] = set()
    for kind, position, *_ in boxes(file, start, end):
        if kind == b"ftyp" and {b"moov", b"mdat"} <= seen:
            return Part(start, position)
        seen.add(kind)
    return Part(start, end)


def _avi(file: BinaryIO, start: int, end: int) -> Part:
    stated = int.from_bytes(read_at(file, start + 4, 4), "little")
    position = start + 8 + stated
    while position < end and re.match(rb"RIFF....AVIX", header := read_at(file, position, 12), re.DOTALL):
        position += 8 + int.from_bytes(header[4:8], "little")
    if not stated or pcm.is_placeholder(stated, end - start):
        return Part(start, find(file, _AVI, start + 1, end))
    return Part(start, _next_file(file, position, end), position - start)


def _matroska(file: BinaryIO, start: int, end: int) -> Part:
    """The segment's size is a number whose leading zeros give its width. All ones mean unknown."""
    head = read_at(file, start, _HEAD_BYTES)
    if segment := re.search(rb"\x18\x53\x80\x67([^\x00].{7})", head, re.DOTALL):
        width = 9 - segment[1][0].bit_length()
        unknown = 2 ** (7 * width) - 1
        if (size := int.from_bytes(segment[1][:width]) & unknown) not in (0, unknown):
            announced = segment.start(1) + width + size
            return Part(start, _next_file(file, start + announced, end), announced)
    return Part(start, find(file, _MATROSKA, start + 1, end))


def _ogg(file: BinaryIO, start: int, end: int) -> Part:
    """A link of a chain opens with the first page of each of its streams, back to back."""
    expected = start
    for position, _ in matches(file, _OGG, start, end):
        if position > expected:
            return Part(start, position)
        lacing = read_at(file, position + 26, 256) or b"\0"
        expected = position + 27 + lacing[0] + sum(lacing[1 : 1 + lacing[0]])
    return Part(start, end)


def _pcm(file: BinaryIO, start: int, end: int) -> Part:
    return pcm.part_at(file, start, end, lambda position: _next_file(file, position, end))


_MEASURED: dict[bytes, Callable[[BinaryIO, int, int], Part]] = {
    _ISO: _iso,
    _AVI: _avi,
    _MATROSKA: _matroska,
    _OGG: _ogg,
    pcm.SIGNATURE: _pcm,
    transport_stream.SIGNATURE: transport_stream.part_at,
}
