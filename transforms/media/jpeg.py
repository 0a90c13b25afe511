"""The structure of a JPEG: its segments and its scans (ITU-T T.81, annex B)."""

import os
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from deepsift.transforms.media.parts import find, read_at

SIGNATURE, END = b"\xff\xd8\xff", b"\xff\xd9"

_FRAMES, _PROGRESSIVE, _SCAN = (0xC0, 0xC1, 0xC2), 0xC2, 0xDA
_MARKER_AFTER_SCAN = rb"\xff[^\x00\xd0-\xd7\xff]"
_MAX_STEPS = 2**16
_MAX_SCANS = 256
_MOTION_JPEG_FRAMES = 3  # a photo may be followed by one more picture, such as its depth map


class Segment(NamedTuple):
    marker: int
    data: bytes
    end: int


def segments(file: BinaryIO, position: int = 2) -> Iterator[Segment]:
    """Up to the header of the next scan, which is the last."""
    for _ in range(_MAX_STEPS):
        head = read_at(file, position, 4)
        if len(head) < 4 or head.startswith(END):
            return
        if head[0] != 0xFF or head[1] in (0, 0xFF):  # padding, which decoders skip too
            position += 1
            continue
        size = max(2, int.from_bytes(head[2:]))
        position += 2 + size
        yield Segment(head[1], file.read(size - 2), position)
        if head[1] == _SCAN:
            return


def is_motion_jpeg(file: BinaryIO) -> bool:
    """Whether several pictures with one frame header follow each other."""
    position, size, frames = 0, file.seek(0, os.SEEK_END), set()
    for _ in range(_MOTION_JPEG_FRAMES):
        padding = read_at(file, position, 256).find(SIGNATURE)
        if padding < 0 or not (headers := _headers(file, position + padding + 2)):
            return False
        frame, scan = headers
        frames.add((frame.marker, frame.data[:5]))
        position = find(file, END, scan.end, size)
    return len(frames) == 1


def buffered_bytes_per_pixel(file: BinaryIO) -> float:
    """A picture in several scans is held whole as 16-bit coefficients, whatever size it is decoded to."""
    if not (headers := _headers(file)):
        return 0
    frame, scan = headers
    blocks = [(sampling >> 4) * (sampling & 15) for sampling in frame.data[7::3]]
    return 2 * sum(blocks) / max([1, *blocks]) if _unfinished(frame) - _finished(frame, scan) else 0


def lacks_end(file: BinaryIO) -> bool:
    """Whether anything but the end marker follows the last scan. A decoder takes that for more of the picture."""
    if read_at(file, max(0, file.seek(0, os.SEEK_END) - len(END)), len(END)) == END:
        return False
    end = end_of_scans(file)
    return end is not None and read_at(file, end, len(END)) != END


def end_of_scans(file: BinaryIO) -> int | None:
    """Where the data of the last scan stops. None if scans are missing."""
    if not (headers := _headers(file)):
        return None
    (frame, scan), size = headers, file.seek(0, os.SEEK_END)
    unfinished = _unfinished(frame)
    for _ in range(_MAX_SCANS):
        end = find(file, _MARKER_AFTER_SCAN, scan.end, size)
        if not (unfinished := unfinished - _finished(frame, scan)):
            return end
        if not (following := next((found for found in segments(file, end) if found.marker == _SCAN), None)):
            break
        scan = following
    return None


def _headers(file: BinaryIO, position: int = 2) -> tuple[Segment, Segment] | None:
    """Those of the frame and of its first scan."""
    frame = None
    for segment in segments(file, position):
        if segment.marker in _FRAMES:
            frame = segment
        elif segment.marker == _SCAN and frame and len(segment.data) >= 6:
            return frame, segment
    return None


def _unfinished(frame: Segment) -> set[tuple[int, int]]:
    """Each component with each of its coefficients."""
    return {(component, number) for component in frame.data[6::3][:4] for number in range(64)}


def _finished(frame: Segment, scan: Segment) -> set[tuple[int, int]]:
    """Those whose last bit the scan holds. Some phones write nonsense into a sequential scan's range."""
    first, last, bits = scan.data[-3:].rjust(3) if frame.marker == _PROGRESSIVE else (0, 63, 0)
    numbers = () if bits & 15 else range(first, last + 1)
    return {(component, number) for component in scan.data[1:-3:2][:4] for number in numbers}
