"""The directories of a TIFF structure, which is also how EXIF and most camera raw files are laid out."""

import contextlib
import warnings
from collections.abc import Collection, Iterator
from typing import Any, BinaryIO

from PIL.ExifTags import Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from deepsift.transforms.media.parts import read_at

SIGNATURE = rb"II[*+]\x00|MM\x00[*+]"

Fields = dict[int, Any]

_CHILDREN = (Base.ExifOffset, Base.SubIFDs)
_MAX_PAGES, _MAX_CHILDREN = 16, 8


def pages(file: BinaryIO, wanted: Collection[int]) -> Iterator[list[Fields]]:
    """The wanted fields of each page, and then of the directories that it names. What is broken is left out."""
    offset = None
    for _ in range(_MAX_PAGES):
        page, offset = _directory(file, offset, {*wanted, *_CHILDREN})
        children = [child for field in _CHILDREN for child in values_of(page, field)][:_MAX_CHILDREN]
        yield [page, *(_directory(file, child, wanted)[0] for child in children)]
        if not offset:
            return


def values_of(fields: Fields, field: int) -> tuple[Any, ...]:
    values = fields.get(field, ())
    return values if isinstance(values, tuple) else (values,)


def _directory(file: BinaryIO, offset: int | None, wanted: Collection[int]) -> tuple[Fields, int]:
    """Its fields and the offset of the next. Pillow's own `Exif` and `TiffImageFile` read less, or refuse more."""
    fields, following = {}, 0
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(Exception):  # of every type, at bad bytes
        head = read_at(file, 0, 16)
        directory = ImageFileDirectory_v2(head if b"+" in head[:4] else head[:8])
        file.seek(directory.next if offset is None else offset)
        directory.load(file)
        following = directory.next
        for field in wanted:
            if field in directory:
                fields[field] = directory[field]
    return fields, following
