"""A picture that Pillow has decoded, as a browser shows it: upright, in sRGB, on a white page."""

import contextlib
import io
import math

import numpy as np
from PIL import ExifTags, ImageCms
from PIL import Image as Pillow

from deepsift.transforms.arrays import Image
from deepsift.transforms.media.orientation import Orientation
from deepsift.transforms.media.values import Region, Size


class Still:
    """Only the pixels that are asked for are turned and converted, since a photo has many millions.

    One of over `most_pixels` is reduced by a whole factor. `full_size` is its size before any reduction.
    """

    def __init__(self, image: Pillow.Image, stored_size: Size, most_pixels: int) -> None:
        self._orientation = _orientation(image)
        self._image = _opaque(_with_eight_bits(image))
        if (factor := reduction(image.size, most_pixels)) > 1:
            self._image = self._image.reduce(factor)
        self._to_srgb = _to_srgb(image.info.get("icc_profile"), self._image.mode)
        self.size, self.full_size = map(self._orientation.turned, (self._image.size, stored_size))

    def pixels(self, region: Region | None) -> Image:
        return self._shown(self._part(region) if region else self._image)

    def luma(self, region: Region) -> Image:
        return np.array(self._orientation.upright(np.asarray(self._part(region).convert("L"))), order="C")

    def shrunk(self, size: Size) -> Image:
        """Quickly, and with jagged edges unless the factor is whole."""
        stored = self._orientation.turned(size)
        return self._shown(self._image.resize(stored, Pillow.Resampling.BOX, reducing_gap=1))

    def _part(self, region: Region) -> Pillow.Image:
        rows, columns = self._orientation.as_stored(region, self.size)
        return self._image.crop((columns.start, rows.start, columns.start + len(columns), rows.start + len(rows)))

    def _shown(self, image: Pillow.Image) -> Image:
        if self._to_srgb:
            image = self._to_srgb.apply(image)
        pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
        return np.array(self._orientation.upright(pixels), order="C")


def reduction(size: Size, most_pixels: int) -> int:
    return math.ceil(math.sqrt(math.prod(size) / most_pixels))


def _orientation(image: Pillow.Image) -> Orientation:
    """From EXIF alone: `getexif` also reads XMP, which browsers ignore. TIFF and HEIF are turned when decoded."""
    exif, value = Pillow.Exif(), None
    with contextlib.suppress(Exception):  # broken EXIF raises exceptions of every type, and browsers ignore it
        if image.format != "HEIF":
            exif.load(image.info.get("exif", b""))
            value = exif.get(ExifTags.Base.Orientation)
    return Orientation.of_exif(value) if isinstance(value, int) else Orientation()


def _with_eight_bits(image: Pillow.Image) -> Pillow.Image:
    """Pillow's own conversion would clip deep grey instead of scaling it."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image)
    grey = np.nan_to_num(values).clip(0, 1) * 255 if image.mode == "F" else values.clip(0, 2**16 - 1) >> 8
    if "transparency" in image.info:
        grey[values == image.info["transparency"]] = 255
    return Pillow.fromarray(grey.astype(np.uint8))


def _opaque(image: Pillow.Image) -> Pillow.Image:
    if not image.has_transparency_data:
        return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")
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
