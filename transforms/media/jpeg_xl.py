"""The header of a JPEG XL picture (ISO/IEC 18181), which imagecodecs does not tell."""

import os
from dataclasses import dataclass
from typing import BinaryIO

from deepsift.transforms.media.parts import boxes, read_at
from deepsift.transforms.media.values import Size

_CODESTREAM = b"\xff\x0a"
_HEADER_BYTES = 64
_RATIOS = {1: (1, 1), 2: (12, 10), 3: (4, 3), 4: (3, 2), 5: (16, 9), 6: (5, 4), 7: (2, 1)}

_Forms = tuple[tuple[int, int], ...]  # of a number: what is added to it, and its bits
_SIDE: _Forms = ((1, 9), (1, 13), (1, 18), (1, 30))
_PREVIEW_SIDE: _Forms = ((1, 6), (65, 8), (321, 10), (1345, 12))
_PREVIEW_EIGHTHS: _Forms = ((16, 0), (32, 0), (1, 5), (33, 9))
_TIMING: tuple[_Forms, ...] = (
    ((100, 0), (1000, 0), (1, 10), (1, 30)),
    ((1, 0), (1001, 0), (1, 8), (1, 10)),
    ((0, 0), (0, 3), (0, 16), (0, 32)),
)
_INTEGER_BITS: _Forms = ((8, 0), (10, 0), (12, 0), (1, 6))
_FLOAT_BITS: _Forms = ((32, 0), (16, 0), (24, 0), (1, 6))
_EXTRA_CHANNELS: _Forms = ((0, 0), (1, 0), (2, 4), (1, 12))


@dataclass(frozen=True)
class Header:
    size: Size
    bits: int = 8  # of a sample
    extra_channels: int = 0
    is_animated: bool = False


def read_header(file: BinaryIO) -> Header:
    fields = _Fields(_codestream(file).removeprefix(_CODESTREAM))
    size, is_animated = fields.size(), False
    if fields.bits(1):  # all is as by default
        return Header(size)
    if fields.bits(1):
        fields.bits(3)  # the orientation
        if fields.bits(1):
            fields.size()  # at which to show it
        if fields.bits(1):
            preview_side = _PREVIEW_EIGHTHS if fields.bits(1) else _PREVIEW_SIDE
            fields.number(preview_side)
            if not fields.bits(3):
                fields.number(preview_side)
        if is_animated := bool(fields.bits(1)):
            for forms in _TIMING:
                fields.number(forms)
            fields.bits(1)
    is_float = fields.bits(1)
    bits = fields.number(_FLOAT_BITS if is_float else _INTEGER_BITS)
    fields.bits(4 * is_float + 1)  # the exponent's bits, and a hint for decoders
    return Header(size, bits, fields.number(_EXTRA_CHANNELS), is_animated)


def _codestream(file: BinaryIO) -> bytes:
    """Its start. It stands bare, in one box, or in numbered boxes."""
    if (head := read_at(file, 0, _HEADER_BYTES)).startswith(_CODESTREAM):
        return head
    for box in boxes(file, 0, file.seek(0, os.SEEK_END)):
        if box.kind in (b"jxlc", b"jxlp"):
            return read_at(file, box.content + 4 * (box.kind == b"jxlp"), _HEADER_BYTES)
    raise ValueError("it is truncated before its picture")


class _Fields:
    def __init__(self, data: bytes) -> None:
        self._left = int.from_bytes(data, "little")

    def bits(self, count: int) -> int:
        self._left, value = divmod(self._left, 2**count)
        return int(value)

    def number(self, forms: _Forms) -> int:
        least, count = forms[self.bits(2)]
        return least + self.bits(count)

    def size(self) -> Size:
        is_in_eighths = self.bits(1)

        def side() -> int:
            return 8 * (1 + self.bits(5)) if is_in_eighths else self.number(_SIDE)

        height, ratio = side(), _RATIOS.get(self.bits(3))
        return (height * ratio[0] // ratio[1] if ratio else side()), height
