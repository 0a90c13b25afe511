"""Settings in the lowest bits of a picture's pixels, where NovelAI, Forge and SwarmUI put them to outlast its tags.

The bits run down one column after another: a signature, the number of bits that follow, and the text.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from PIL import Image as Pillow
from PIL.PngImagePlugin import PngImageFile

from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.detectors.provenance.reading import inflated
from deepsift.transforms.media.still_formats import blaming_upload, kind_of, open_with_pillow

_ALPHA, _COLOURS = slice(3, 4), slice(0, 3)
_CHANNELS = {
    b"stealth_pnginfo": _ALPHA,
    b"stealth_pngcomp": _ALPHA,
    b"stealth_rgbinfo": _COLOURS,
    b"stealth_rgbcomp": _COLOURS,
}
_SIGNATURE_BYTES, _HEADER_BYTES = 15, 19
_MAX_TEXT_BYTES = 2**20
_MAX_PIXELS = 4096 * 4352


def hidden_texts(file: BinaryIO) -> Iterator[str]:
    if (kind := kind_of(file)) not in ("PNG", "WEBP"):
        return
    with contextlib.suppress(UploadError, MemoryError), blaming_upload(kind):
        image = open_with_pillow(file, kind)
        if image.mode not in ("RGBA", "RGB" if kind == "PNG" else None) or math.prod(image.size) > _MAX_PIXELS:
            return
        if shorten(image, 8 * _SIGNATURE_BYTES) and _signature(image):
            image = open_with_pillow(file, kind)
        if signature := _signature(image):
            bits = int.from_bytes(_lowest_bits(image, _CHANNELS[signature], _HEADER_BYTES)[_SIGNATURE_BYTES:])
            count = _HEADER_BYTES + min(bits // 8, _MAX_TEXT_BYTES)
            text = _lowest_bits(image, _CHANNELS[signature], count)[_HEADER_BYTES:]
            yield (inflated(text, _MAX_TEXT_BYTES) if signature.endswith(b"comp") else text).decode(errors="replace")


def shorten(image: Pillow.Image, rows: int) -> bool:
    """Has a PNG decoded only so far down, since few hide anything."""
    if not isinstance(image, PngImageFile) or image.info.get("interlace"):
        return False
    image.tile = [image.tile[0]._replace(extents=(0, 0, image.width, min(image.height, rows)))]
    return True


def _signature(image: Pillow.Image) -> bytes | None:
    return next((name for name, part in _CHANNELS.items() if _lowest_bits(image, part, len(name)) == name), None)


def _lowest_bits(image: Pillow.Image, channels: slice, count_bytes: int) -> bytes:
    columns = min(image.width, math.ceil(8 * count_bytes / image.height))
    samples = np.asarray(image.crop((0, 0, columns, image.height))).swapaxes(0, 1)[..., channels]
    return np.packbits(samples.ravel()[: 8 * count_bytes] & 1).tobytes()
