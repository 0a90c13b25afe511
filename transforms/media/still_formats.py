"""Each format of stills: what its header says, how much memory it takes, and how it is decoded.

The bytes for each pixel are the decoders' measured peaks, rounded up.
"""

import contextlib
import io
import itertools
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, cast

import numpy as np
import pillow_heif
from imagecodecs import CmsError, cms_profile, cms_transform, jpegxl_decode, tiff_decode
from PIL import AvifImagePlugin, ImageFile, ImageMode, PngImagePlugin, UnidentifiedImageError
from PIL import Image as Pillow
from PIL.ExifTags import Base

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.errors import ErrorCode, UploadError
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.media import jpeg, jpeg_xl, tiff
from deepsift.transforms.media.orientation import Orientation
from deepsift.transforms.media.parts import ZERO_RUN, Part, PartFile, matches, read_at
from deepsift.transforms.media.still import Decoded, reduction
from deepsift.transforms.media.tracks import Note
from deepsift.transforms.media.values import Size

_SIGNATURES = {
    "JPEG": jpeg.SIGNATURE,
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "WEBP": rb"RIFF....WEBP",
    "GIF": rb"GIF8[79]a",
    # Canon's two, Fujifilm's, Olympus's two and Panasonic's. The others are TIFF.
    "RAW": rb"II\*\x00....CR|....ftypcrx |FUJIFILMCCD-RAW|IIR[OS]\x08\x00|MMOR\x00|IIU\x00",
    "TIFF": tiff.SIGNATURE,
    "BMP": rb"BM.{12}[\x0c-\x7c]\x00\x00\x00",
    "AVIF": rb"....ftyp(?:....){0,12}avif",
    "HEIF": rb"....ftyp(?:....){0,12}(?:hei[cxms]|mif1)",
    "JXL": rb"\xff\x0a|\x00\x00\x00\x0cJXL \r\n\x87\n",
}
_FURTHER_PICTURES = UploadError(ErrorCode.TRACK_LIMIT, "only the first of its pictures was judged")
# Stands in for the missing rest of a scan, with each of the markers at which a scan may restart.
_FILLER = b"".join(b"\xa5" * 64 + bytes([0xFF, 0xD0 + number % 8]) for number in range(9))
_PREVIEW_START = jpeg.SIGNATURE + rb"[\xc0\xdb\xe0-\xef\xfe]"
_MAX_PREVIEWS = 256
# TIFF 6.0 and DNG 1.7
_PREVIEW_OR_MASK, _FLOAT, _UNCOMPRESSED, _PLANAR = 0b101, 3, 1, 2
_GREY_OR_RGB, _SENSOR_DATA = (1, 2), (32803, 34892)
_TIFF_FIELDS = (
    *(Base.NewSubfileType, Base.PhotometricInterpretation, Base.DNGVersion, Base.Orientation, Base.InterColorProfile),
    *(Base.ImageWidth, Base.ImageLength, Base.BitsPerSample, Base.SamplesPerPixel, Base.SampleFormat),
    *(Base.Compression, Base.PlanarConfiguration),
)

Pillow.MAX_IMAGE_PIXELS = None  # ours is checked instead
PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
AvifImagePlugin.DEFAULT_MAX_THREADS = 1
pillow_heif.register_heif_opener(decode_threads=1, thumbnails=False, depth_images=False, aux_images=False)


@dataclass(frozen=True)
class Stored:
    """A still whose header has been read."""

    size: Size
    bytes_per_pixel: float
    decode: Callable[[Note], Decoded]
    held_bytes: int = 0  # of the file, where the decoder wants all of it at once
    left_out: UploadError | None = None


def kind_of(file: BinaryIO) -> str | None:
    head = read_at(file, 0, 64)
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)


def read_header(file: BinaryIO, kind: str, limits: Limits) -> Stored:
    with blaming_upload(kind):
        match kind:
            case "JPEG":
                return _jpeg(file, limits)
            case "WEBP":
                return _by_pillow(file, kind, webp_size(file), 17, _length(file))
            case "AVIF":
                return _by_pillow(file, kind, open_with_pillow(file, kind).size, 14, _length(file))
            case "HEIF":
                return _heif(file)
            case "JXL":
                return _jpeg_xl(file)
            case "TIFF":
                return _tiff(file, limits)
            case "RAW":
                return _camera_raw(file, limits)
            case _:
                image = open_with_pillow(file, kind)
                return _by_pillow(file, kind, image.size, 1.4 * _pillow_bytes(image.mode))


def open_with_pillow(file: BinaryIO, kind: str) -> Pillow.Image:
    with blaming_upload(kind), _forgiving():
        return Pillow.open(file, formats=[kind])


def webp_size(file: BinaryIO) -> Size:
    """Pillow would first make two canvases of that size."""
    head = read_at(file, 0, 30)
    if head[12:16] == b"VP8X":
        return 1 + int.from_bytes(head[24:27], "little"), 1 + int.from_bytes(head[27:30], "little")
    if head[12:16] == b"VP8L":
        sides = int.from_bytes(head[21:25], "little")
        return 1 + sides % 2**14, 1 + (sides >> 14) % 2**14
    return int.from_bytes(head[26:28], "little") % 2**14, int.from_bytes(head[28:30], "little") % 2**14


@contextlib.contextmanager
def blaming_upload(kind: str) -> Iterator[None]:
    """For calls into the decoders, which raise exceptions of every type at bad bytes."""
    try:
        yield
    except (MemoryError, ImportError, UploadError):
        raise
    except UnidentifiedImageError:
        raise UploadError(ErrorCode.DAMAGED, f"begins like a {kind} picture but cannot be opened") from None
    except Exception as error:
        if re.search("out of memory|memory allocation", reason := str(error), re.IGNORECASE):
            raise MemoryError from None
        code = ErrorCode.TRUNCATED if "truncated" in reason.lower() else ErrorCode.DAMAGED
        raise UploadError(code, f"the {kind} picture cannot be decoded in full: {reason}") from None


def _by_pillow(
    file: BinaryIO, kind: str, size: Size, bytes_per_pixel: float, held_bytes: int = 0, page: int = 0
) -> Stored:
    def decode(note: Note) -> Decoded:
        try:
            return _load(file, kind, page=page)
        except UploadError as error:  # a browser shows as much as there is
            note(UploadError(*error.args))  # without the traceback, which holds the pixels
        return _load(file, kind, page=page, is_forgiving=True)

    return Stored(size, bytes_per_pixel, decode, held_bytes)


def _load(file: BinaryIO, kind: str, *, page: int = 0, factor: int = 1, is_forgiving: bool = False) -> Decoded:
    image = open_with_pillow(file, kind)
    with blaming_upload(kind), _forgiving() if is_forgiving else contextlib.nullcontext():
        image.seek(page)
        if factor > 1:
            image.draft(None, (max(1, image.width // factor), max(1, image.height // factor)))
        image.load()
    return Decoded.of(image._new(image.im))  # no copy, and without the buffers of the decoder


def _jpeg(file: BinaryIO, limits: Limits) -> Stored:
    """A huge one is decoded straight to a smaller size."""
    size = open_with_pillow(file, "JPEG").size
    factor = reduction(size, limits.judged_pixels)

    def load(content: BinaryIO, *, is_forgiving: bool = False) -> Decoded:
        return replace(_load(content, "JPEG", factor=factor, is_forgiving=is_forgiving), full_size=size)

    def decode(note: Note) -> Decoded:
        problem = UploadError(ErrorCode.TRUNCATED, "the JPEG picture's data stops before its last row")
        if not jpeg.lacks_end(file):
            try:
                return load(file)
            except UploadError as error:
                problem = UploadError(*error.args)
        with contextlib.suppress(UploadError):
            if whole := _without_trailer(file, load):
                return whole
        note(problem)
        return load(file, is_forgiving=True)

    return Stored(size, jpeg.buffered_bytes_per_pixel(file) + 4 / factor**2, decode)


def _without_trailer(file: BinaryIO, load: Callable[[BinaryIO], Decoded]) -> Decoded | None:
    """A JPEG that lacks only its end marker. libjpeg does not tell, but then no further data changes the picture."""
    if not (end := jpeg.end_of_scans(file)):
        return None
    scans = read_at(file, 0, end)
    if scans.endswith(ZERO_RUN):  # as an interrupted download leaves them; they would pass for a flat picture
        scans = scans.rstrip(b"\0")
    scans = scans.rstrip(b"\xff")  # padding, which would make a marker of the filler
    filled = cast(Pillow.Image, load(io.BytesIO(scans + _FILLER + jpeg.END)).pixels).histogram()
    decoded = load(io.BytesIO(scans + jpeg.END))
    return decoded if cast(Pillow.Image, decoded.pixels).histogram() == filled else None


def _heif(file: BinaryIO) -> Stored:
    """Not through Pillow, whose copy of the pixels would take as much memory again."""
    file.seek(0)
    heif = pillow_heif.open_heif(file)
    samples = {420: 1.5, 422: 2}.get(heif.info.get("chroma", 444), 3) + heif.has_alpha
    bytes_per_pixel = 5.5 * samples if heif.info["bit_depth"] > 8 else 2 * samples + 3

    def decode(_note: Note) -> Decoded:
        file.seek(0)
        return Decoded(np.asarray(pillow_heif.open_heif(file)), icc_profile)

    icc_profile = heif.info.get("icc_profile")
    return Stored(heif.size, bytes_per_pixel, decode, _length(file), _FURTHER_PICTURES if len(heif) > 1 else None)


def _jpeg_xl(file: BinaryIO) -> Stored:
    header = jpeg_xl.read_header(file)

    def decode(_note: Note) -> Decoded:
        samples = jpegxl_decode(read_at(file, 0, -1), index=0, numthreads=1)
        if sorted(samples.shape[:2]) != sorted(header.size):  # grey with further channels comes as planes
            samples = samples[0]
        return Decoded(samples, white=2**header.bits - 1 if samples.dtype.kind == "u" else None)

    sample_bytes = 1 if header.bits <= 8 else 2 if header.bits <= 16 else 4
    bytes_per_pixel = (3 + header.extra_channels) * (sample_bytes + 4) + 1
    left_out = _FURTHER_PICTURES if header.is_animated else None
    return Stored(header.size, bytes_per_pixel, decode, _length(file), left_out)


def _tiff(file: BinaryIO, limits: Limits) -> Stored:
    """Its first page that is no thumbnail."""
    pages = list(tiff.pages(file, _TIFF_FIELDS))
    full = [n for n, (page, *_) in enumerate(pages) if page and not page.get(Base.NewSubfileType, 0) & _PREVIEW_OR_MASK]
    first = pages[0][0]
    has_sensor_data = any(d.get(Base.PhotometricInterpretation) in _SENSOR_DATA for page in pages for d in page)
    if has_sensor_data or Base.DNGVersion in first or (not full and Base.SubIFDs in first):
        return _camera_raw(file, limits, first)
    number = full[0] if full else 0
    stored = _tiff_page(file, number, pages[number][0])
    return replace(stored, left_out=_FURTHER_PICTURES) if len(full) > 1 else stored


def _tiff_page(file: BinaryIO, number: int, page: tiff.Fields) -> Stored:
    bits = max(tiff.values_of(page, Base.BitsPerSample), default=1)
    stored_bytes = page.get(Base.SamplesPerPixel, 1) * bits / 8
    if _FLOAT in tiff.values_of(page, Base.SampleFormat) and page.get(Base.PhotometricInterpretation) in _GREY_OR_RGB:
        size = int(page[Base.ImageWidth]), int(page[Base.ImageLength])
        return Stored(size, stored_bytes + 7, lambda _: _float_tiff(file, number, page), _length(file))
    (image := open_with_pillow(file, "TIFF")).seek(number)
    copies = 1 if page.get(Base.Orientation, 1) == 1 else 2
    bytes_per_pixel, held_bytes = copies * _pillow_bytes(image.mode) + 1.6, 0
    if page.get(Base.Compression, _UNCOMPRESSED) != _UNCOMPRESSED:  # one strip may hold all of the picture
        bytes_per_pixel, held_bytes = bytes_per_pixel + stored_bytes, _length(file)
    return _by_pillow(file, "TIFF", image.size, bytes_per_pixel, held_bytes, number)


def _float_tiff(file: BinaryIO, number: int, page: tiff.Fields) -> Decoded:
    samples = tiff_decode(read_at(file, 0, -1), index=number)
    if samples.ndim == 3 and page.get(Base.PlanarConfiguration) == _PLANAR:
        samples = np.moveaxis(samples, 0, -1)
    if isinstance(profile := page.get(Base.InterColorProfile), bytes) and samples.ndim == 3:
        _convert_to_srgb(samples[..., :3], profile)
    return Decoded(samples, orientation=Orientation.of_exif(page.get(Base.Orientation, 1)))


def _convert_to_srgb(samples: Array, profile: bytes) -> None:
    """In place, and before they are rounded: floats are often linear, and eight bits of that leave bands."""
    with contextlib.suppress(CmsError, ValueError):
        for strip in np.array_split(samples, 1 + samples.size // 2**22):
            options: dict[str, Any] = {"colorspace": "rgb", "outcolorspace": "rgb", "outdtype": np.float32}
            strip[:] = cms_transform(
                np.nan_to_num(strip, nan=0).astype(np.float32), profile, cms_profile("srgb"), **options
            )


def _camera_raw(file: BinaryIO, limits: Limits, first: tiff.Fields | None = None) -> Stored:
    """The largest preview. Every make embeds its own as a plain JPEG, beside at most a thumbnail in the first page."""
    previews, length = [], _length(file)
    for start, _ in itertools.islice(matches(file, _PREVIEW_START, 0, length), _MAX_PREVIEWS):
        with contextlib.suppress(UploadError):
            previews.append(_jpeg(cast(BinaryIO, PartFile(file, Part(start, length))), limits))
    if first and first.get(Base.PhotometricInterpretation) not in _SENSOR_DATA:
        with contextlib.suppress(UploadError):
            previews.append(_tiff_page(file, 0, first))
    if not previews:
        raise UploadError(ErrorCode.UNSUPPORTED_FORMAT, "a camera raw file with no preview that can be read")
    preview = max(previews, key=lambda stored: stored.size[0] * stored.size[1])

    def decode(note: Note) -> Decoded:
        decoded = preview.decode(note)
        if first and decoded.full_size and decoded.orientation == Orientation():  # a JPEG that does not say itself
            return replace(decoded, orientation=Orientation.of_exif(first.get(Base.Orientation, 1)))
        return decoded

    message = "a camera raw file: its preview of {}×{} was judged, but not its sensor data".format(*preview.size)
    return replace(preview, decode=decode, left_out=UploadError(ErrorCode.UNSUPPORTED_CODEC, message))


def _pillow_bytes(mode: str) -> int:
    layout = ImageMode.getmode(mode)
    return 4 if len(layout.bands) > 1 else np.dtype(layout.typestr).itemsize


def _length(file: BinaryIO) -> int:
    return file.seek(0, os.SEEK_END)


@contextlib.contextmanager
def _forgiving() -> Iterator[None]:
    """Lets Pillow pass over a missing end, and over a bad checksum on a chunk that holds no pixels."""
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    try:
        yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = False
