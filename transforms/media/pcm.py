"""The true length of the samples in WAV, RF64, Wave64, AIFF and CAF files.

A recorder states the length before it knows it, and may never come back to correct it.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO, Literal

from deepsift.transforms.media.parts import Part, read_at

SIGNATURE = rb"(?:RIFF|RIFX|RF64|BW64)....WAVE|FORM....AIF[FC]|riff\x2e\x91\xcf\x11|caff\x00\x01\x00\x00"

_STREAMED_SIZE = 0x7F000000
_HUGE_SIZE = 10**9
_DS64_SAMPLES_SIZE_AT = 28
_IGNORED_TAIL_BYTES = 256  # such as an ID3v1 tag


@dataclass(frozen=True)
class _Layout:
    """How a format writes its chunks: a name, a size and the content."""

    order: Literal["little", "big"]
    first_chunk: int = 12
    name_bytes: int = 4
    size_bytes: int = 4
    alignment: int = 2
    counted_header_bytes: int = 0  # of a chunk's own header, in its size


_LAYOUTS = {
    b"RIFX": _Layout("big"),
    b"FORM": _Layout("big"),
    b"riff": _Layout("little", first_chunk=40, name_bytes=16, size_bytes=8, alignment=8, counted_header_bytes=24),
    b"caff": _Layout("big", first_chunk=8, size_bytes=8, alignment=1),
}


def is_placeholder(stated_bytes: int, actual_bytes: int) -> bool:
    """Whether a size is one that recorders write for a length that they do not know."""
    return _STREAMED_SIZE <= stated_bytes < 2**32 or stated_bytes >= max(_HUGE_SIZE, 10 * actual_bytes)


def part_at(file: BinaryIO, start: int, end: int, next_file: Callable[[int], int]) -> Part:
    """The file that begins at `start`. `next_file` says where the first one after a position begins."""
    magic = read_at(file, start, 4)
    layout = _LAYOUTS.get(magic, _Layout("little"))
    chunks = _chunks(file, layout, start + layout.first_chunk, end)
    content = next((content for name, content, _ in chunks if name in (b"data", b"SSND")), None)
    if content is None:
        return Part(start, end)
    is_rf64 = magic in (b"RF64", b"BW64")
    size_at, width = (start + _DS64_SAMPLES_SIZE_AT, 8) if is_rf64 else (content - layout.size_bytes, layout.size_bytes)
    stated = max(0, int.from_bytes(read_at(file, size_at, width), layout.order) - layout.counted_header_bytes)

    announced = 0
    if content + stated <= end:
        position = content + stated + -stated % layout.alignment
        for _, _, chunk_end in _chunks(file, layout, position, end):
            if chunk_end > end + layout.alignment:
                break
            position = chunk_end
        part_end = next_file(min(position, end))
        if part_end - position <= _IGNORED_TAIL_BYTES or read_at(file, position, 3) == b"ID3":
            return Part(start, part_end)
    else:
        part_end = next_file(content)
        announced = 0 if is_placeholder(stated, end - start) else content + stated - start

    def field(size: int, width: int) -> bytes:
        return min(size, 256**width - 1).to_bytes(width, layout.order)

    corrections = [(size_at - start, field(part_end - content + layout.counted_header_bytes, width))]
    if magic == b"FORM":  # FFmpeg looks for chunks only within the outer size
        corrections.append((4, field(part_end - start - 8, 4)))
    return Part(start, part_end, announced, tuple(corrections))


def _chunks(file: BinaryIO, layout: _Layout, position: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """The name, the content's start and the padded end of each chunk, up to the first bytes that are none."""
    while (content := position + layout.name_bytes + layout.size_bytes) <= end:
        header = read_at(file, position, 24)
        if not re.match(rb"[ -~]{4}", header) or re.match(SIGNATURE, header, re.DOTALL):
            return
        size = int.from_bytes(header[layout.name_bytes : content - position], layout.order)
        size = max(0, size - layout.counted_header_bytes)
        position = content + size + -size % layout.alignment
        yield header[:4], content, position
