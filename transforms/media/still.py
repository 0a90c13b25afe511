"""A decoded still as a browser shows it: upright, in sRGB, on a white page.

A photo has many millions of pixels, so they are converted a strip at a time, and only where they are asked for.
"""

import contextlib
import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import ExifTags, ImageCms
from PIL import Image as Pillow

from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.media.orientation import Orientation
from deepsift.transforms.media.values import Region, Size

_STRIP_PIXELS = 2**19
_OPAQUE_MODES = ("RGB", "L", "CMYK")


@dataclass(frozen=True)
class Decoded:
    pixels: Pillow.Image | Array  # grey or RGB, with or without alpha
    icc_profile: object = None
    orientation: Orientation = Orientation()
    white: int | None = None  # of integer samples that do not fill their type
    full_size: Size | None = None  # if the decoder reduced it

    @classmethod
    def of(cls, image: Pillow.Image) -> Self:
        return cls(image, image.info.get("icc_profile"), _orientation(image))

    @property
    def size(self) -> Size:
        return self.pixels.size if isinstance(self.pixels, Pillow.Image) else self.pixels.shape[1::-1]


class Still:
    """One of over `most_pixels` is reduced. `full_size` is its size before any reduction."""

    def __init__(self, decoded: Decoded, most_pixels: int) -> None:
        self._orientation = decoded.orientation
        self._image = _flattened(decoded, reduction(decoded.size, most_pixels))
        self._to_srgb = _to_srgb(decoded.icc_profile, self._image.mode)
        self.size, self.full_size = map(self._orientation.turned, (self._image.size, decoded.full_size or decoded.size))

    def pixels(self, region: Region | None) -> Image:
        return self._shown(self._image, *self._orientation.as_stored(region, self.size))

    def luma(self, region: Region) -> Image:
        rows, columns = self._orientation.as_stored(region, self.size)
        return np.array(
            self._orientation.upright(np.asarray(_part(self._image, rows, columns).convert("L"))), order="C"
        )

    def shrunk(self, size: Size) -> Image:
        """Quickly, and with jagged edges unless the factor is whole."""
        stored = width, height = self._orientation.turned(size)
        image = self._image.resize(stored, Pillow.Resampling.BOX, reducing_gap=1)
        return self._shown(image, range(height), range(width))

    def _shown(self, image: Pillow.Image, rows: range, columns: range) -> Image:
        pixels = np.empty((len(rows), len(columns), 3), np.uint8)
        for strip in _strips(rows, len(columns)):
            part = _part(image, strip, columns)
            part = self._to_srgb.apply(part) if self._to_srgb else part
            part = part if part.mode == "RGB" else part.convert("RGB")
            pixels[strip.start - rows.start : strip.stop - rows.start] = np.asarray(part)
        return np.ascontiguousarray(self._orientation.upright(pixels))


def reduction(size: Size, most_pixels: int) -> int:
    """A power of two, which is what a JPEG can be reduced by as it is decoded."""
    return 1 << max(0, math.ceil(math.log2(math.prod(size) / most_pixels) / 2))


def _strips(rows: range, width: int, multiple: int = 1) -> Iterator[range]:
    height = multiple * math.ceil(_STRIP_PIXELS / max(1, width) / multiple)
    return (rows[start : start + height] for start in range(0, len(rows), height))


def _part(image: Pillow.Image, rows: range, columns: range) -> Pillow.Image:
    return image.crop((columns.start, rows.start, columns.start + len(columns), rows.start + len(rows)))


def _flattened(decoded: Decoded, factor: int) -> Pillow.Image:
    """Opaque, in eight bits, and reduced."""
    pixels, (width, height) = decoded.pixels, decoded.size
    if isinstance(pixels, Pillow.Image) and factor == 1 and _is_opaque(pixels):
        return pixels
    whole = Pillow.Image()
    for rows in _strips(range(height), width, factor):
        if isinstance(pixels, Pillow.Image):
            strip = _with_eight_bits(_part(pixels, rows, range(width)))
        else:
            strip = _as_image(pixels[rows.start : rows.stop], decoded.white)
        strip = _opaque(strip).reduce(factor)
        if not rows.start:
            whole = Pillow.new(strip.mode, (strip.width, math.ceil(height / factor)))
        whole.paste(strip, (0, rows.start // factor))
    return whole


def _orientation(image: Pillow.Image) -> Orientation:
    """From EXIF alone: `getexif` also reads XMP, which browsers ignore. A TIFF is turned when it is decoded."""
    exif, value = Pillow.Exif(), None
    with contextlib.suppress(Exception):  # broken EXIF raises exceptions of every type, and browsers ignore it
        exif.load(image.info.get("exif", b""))
        value = exif.get(ExifTags.Base.Orientation)
    return Orientation.of_exif(value) if isinstance(value, int) else Orientation()


def _with_eight_bits(image: Pillow.Image) -> Pillow.Image:
    """Pillow's own conversion would clip deep grey instead of scaling it."""
    if not image.mode.startswith(("I", "F")):
        return image
    samples, white = np.asarray(image), 1 if image.mode == "F" else 2**16 - 1
    if "transparency" in image.info:
        samples = np.where(samples == image.info["transparency"], white, samples)
    return _as_image(samples, white)


def _as_image(samples: Array, white: int | None) -> Pillow.Image:
    white = white or (1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max)
    samples = samples[..., :4] if samples.ndim == 3 else samples
    if white != 255:
        samples = np.nan_to_num(samples.astype(np.float32)).clip(0, white) * (255 / white) + 0.5
    return Pillow.fromarray(samples.astype(np.uint8))


def _is_opaque(image: Pillow.Image) -> bool:
    return image.mode in _OPAQUE_MODES and not image.has_transparency_data


def _opaque(image: Pillow.Image) -> Pillow.Image:
    if not image.has_transparency_data:
        return image if _is_opaque(image) else image.convert("RGB")
    layer = image if image.mode in ("RGBA", "LA") else image.convert("RGBA")
    page = Pillow.new(layer.mode[:-1], image.size, "white")
    page.paste(layer, mask=layer)
    return page


def _to_srgb(icc_profile: object, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None where there is nothing to convert, or the profile is broken or does not fit the picture."""
    if not isinstance(icc_profile, bytes):
        return None
    try:
        profile = ImageCms.getOpenProfile(io.BytesIO(icc_profile))
        if ImageCms.getProfileDescription(profile).startswith("sRGB IEC61966"):
            return None
        return ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
