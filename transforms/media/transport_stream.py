"""Where the streams of an MPEG transport stream change (ISO/IEC 13818-1, 2.4.4).

PyAV drops the packets of a stream that appears after the file was opened.
"""

import zlib
from typing import BinaryIO

from deepsift.transforms.media.parts import Part, matches

SIGNATURE = rb".{0,191}?G(?:.{187}G.{187}G.{187}G|.{191}G.{191}G.{191}G|.{203}G.{203}G.{203}G)"

# A packet that opens a program association table (0) or a program map table (2), with or without stuffing.
_TABLE = rb"G([\x40-\x5f].)(?:[\x10-\x1f]|[\x30-\x3f].\x00\xff{0,180})\x00(?=([\x00\x02]\xb0.{14,181}))"
_ASSOCIATION = 0
_NEARBY_BYTES = 8 * 204
_BITS_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def part_at(file: BinaryIO, start: int, end: int) -> Part:
    """The stretch from `start` in which the programs and their streams stay the same."""
    known: dict[bytes, object] = {}
    association = start
    for position, match in matches(file, _TABLE, start, end):
        section = match[2][: 3 + match[2][2]]
        if len(section) < 16 or zlib.crc32(section.translate(_BITS_REVERSED)) != 0xFFFFFFFF:
            continue
        if section[0] == _ASSOCIATION:
            association = position
            key, content = match[1] + section[6:7], {section[at : at + 4] for at in range(8, len(section) - 4, 4)}
        else:
            key, content = match[1] + section[3:5], _streams(section)
        if known.setdefault(key, content) != content:
            is_nearby = association > start and position - association < _NEARBY_BYTES
            return Part(start, association if is_nearby else position)
    return Part(start, end)


def _streams(program_map: bytes) -> set[bytes]:
    """The type and PID of each stream."""
    streams, at = set(), 12 + (int.from_bytes(program_map[10:12]) & 0xFFF)
    while at + 5 <= len(program_map) - 4:
        streams.add(program_map[at : at + 3])
        at += 5 + (int.from_bytes(program_map[at + 3 : at + 5]) & 0xFFF)
    return streams
