"""A part of an upload: a range of its bytes that FFmpeg can open as a file of its own."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

ZERO_RUN = bytes(4096)  # longer than any frame of compressed silence

_SCAN_BYTES = 2**20
_LONGEST_MATCH_BYTES = 256


@dataclass(frozen=True)
class Part:
    start: int
    end: int
    announced_bytes: int = 0  # by its header, if that says
    corrections: tuple[tuple[int, bytes], ...] = ()  # bytes to read instead, by their offset in the part

    @property
    def size(self) -> int:
        return self.end - self.start


class Box(NamedTuple):
    kind: bytes
    start: int
    content: int  # where its header ends
    end: int  # as stated


class PartFile:
    """A part as a file for PyAV. It notes where the bytes that it hands over hold a long run of 0x00 or 0xFF."""

    def __init__(self, file: BinaryIO, part: Part) -> None:
        self._file, self._part, self._position = file, part, 0
        self.runs: dict[int, set[int]] = {0x00: set(), 0xFF: set()}  # positions, by the byte

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._part.size)[whence]
        if not 0 <= position < 2**63:
            return -1
        self._position = position
        return position

    def read(self, size: int) -> bytes:
        position, left = self._position, self._part.size - self._position
        data = read_at(self._file, self._part.start + position, min(size, left)) if left > 0 else b""
        self._position += len(data)
        for offset, correction in self._part.corrections:
            if 0 <= (at := offset - position) <= len(data) - len(correction):
                data = data[:at] + correction + data[at + len(correction) :]
        for byte, positions in self.runs.items():
            if (first := data.find(run := bytes([byte]) * len(ZERO_RUN))) >= 0:
                positions |= {position + first, position + data.rfind(run)}
        return data


def read_at(file: BinaryIO, position: int, size: int) -> bytes:
    file.seek(position)
    return file.read(size)


def matches(file: BinaryIO, pattern: bytes, start: int, end: int) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Each match of a regular expression between two positions, with its own position."""
    compiled = re.compile(pattern, re.DOTALL)
    for position in range(start, end, _SCAN_BYTES):
        block = read_at(file, position, min(_SCAN_BYTES + _LONGEST_MATCH_BYTES, end - position))
        for match in compiled.finditer(block):
            if match.start() < _SCAN_BYTES:
                yield position + match.start(), match


def find(file: BinaryIO, pattern: bytes, start: int, end: int) -> int:
    """The position of the first match, or `end`."""
    return next((position for position, _ in matches(file, pattern, start, end)), end)


def boxes(file: BinaryIO, start: int, end: int) -> Iterator[Box]:
    """Those of an ISO media file that follow each other from `start`."""
    while start + 8 <= end:
        header = read_at(file, start, 16)
        size, content = int.from_bytes(header[:4]), start + 8
        size, content = (int.from_bytes(header[8:]), content + 8) if size == 1 else (size or end - start, content)
        if size < 8:
            return
        yield Box(header[4:8], start, content, start + size)
        start += size


def id3_bytes(header: bytes) -> int:
    """The size of an ID3v2 tag's frames, which its header states in seven bits a byte."""
    return sum(byte << 7 * place for place, byte in enumerate(reversed(header[6:10])))
