"""Uploads that Pillow decodes: stills, and animated WebP, which FFmpeg cannot read."""

import collections
import contextlib
import os
import re
from collections.abc import Iterator
from typing import BinaryIO

import pillow_heif
from PIL import AvifImagePlugin, ImageFile, PngImagePlugin, UnidentifiedImageError
from PIL import Image as Pillow

from deepsift.transforms.arrays import Image
from deepsift.transforms.errors import ErrorCode, UploadError
from deepsift.transforms.limits import Limits, pixel_error
from deepsift.transforms.media.parts import boxes, find, read_at
from deepsift.transforms.media.still import Still, reduction
from deepsift.transforms.media.values import KEPT_FRAMES, Frame, Header, Measurements, Region, Size, VideoTrack

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "WEBP": rb"RIFF....WEBP",
    "GIF": rb"GIF8[79]a",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "BMP": rb"BM.{12}[\x0c-\x7c]\x00\x00\x00",
    "AVIF": rb"....ftyp(?:....){0,12}avif",
    "HEIF": rb"....ftyp(?:....){0,12}(?:hei[cxms]|mif1)",
}
_MOTION_JPEG_FRAMES = 3  # a photo may be followed by one more picture, such as its depth map
_SHORTEST_FRAME_MS, _DEFAULT_FRAME_MS = 10, 100  # as browsers play animations
_SUBFILE_TYPE, _PREVIEW_OR_MASK = 254, 0b101  # TIFF 6.0, section 8


def open_image(file: BinaryIO, limits: Limits) -> "Images | None":
    """None for whatever FFmpeg is to read, which includes the other animations."""
    head, size = read_at(file, 0, 64), file.seek(0, os.SEEK_END)
    kind = next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)
    if kind is None or (kind in ("AVIF", "HEIF") and any(box == b"moov" for box, _, _ in boxes(file, 0, size))):
        return None
    _configure_pillow()
    image = _open(file, kind)
    if error := pixel_error(*image.size, limits.still_pixels):
        raise error
    with _blaming_upload(kind):
        is_animated = kind in ("GIF", "PNG", "WEBP") and getattr(image, "is_animated", False)
    if is_animated and (error := pixel_error(*image.size, limits.pixels)):
        raise error
    if (is_animated and kind != "WEBP") or (image.format == "JPEG" and _is_motion_jpeg(file, size)):
        return None
    return Images(file, image, kind, is_animated, limits)


class Images:
    """One upload's only track. Nothing is decoded until a frame is asked for."""

    def __init__(self, file: BinaryIO, image: Pillow.Image, kind: str, is_animated: bool, limits: Limits) -> None:
        self._file, self._kind, self._limits = file, kind, limits
        self._header = Header((VideoTrack(kind.lower(), None),), is_still=not is_animated)
        self._measured = Measurements()
        self._recent: collections.deque[Still] = collections.deque(maxlen=KEPT_FRAMES)
        self._frames = self._animation(image) if is_animated else self._still(image)

    def header(self) -> Header:
        return self._header

    def next_frame(self, _track: int) -> Frame | None:
        try:
            return next(self._frames, None)
        except UploadError as error:
            self._measured.note(error)
            return None

    def pixels(self, region: Region | None, frames_back: int) -> Image:
        return self._earlier(frames_back).pixels(region)

    def shrunk(self, size: Size, frames_back: int) -> Image:
        return self._earlier(frames_back).shrunk(size)

    def luma(self, region: Region) -> Image:
        return self._recent[-1].luma(region)

    def measurements(self) -> Measurements:
        return self._measured

    def close(self) -> None:
        self._recent.clear()
        self._frames = iter(())

    def _earlier(self, frames_back: int) -> Still:
        return self._recent[max(0, len(self._recent) - 1 - frames_back)]

    def _still(self, image: Pillow.Image) -> Iterator[Frame]:
        try:
            stored_size = self._load(image)
        except UploadError as error:  # a browser shows as much as there is
            self._measured.note(error)
            image = _open(self._file, self._kind)
            with _forgiving():
                stored_size = self._load(image)
        if self._kind in ("TIFF", "HEIF") and self._has_further_pictures():
            self._measured.note(UploadError(ErrorCode.TRACK_LIMIT, "only the first of its pictures was judged"))
        yield self._shown(image, stored_size, 0.0, 0.0)

    def _load(self, image: Pillow.Image) -> Size:
        """Gives the picture's own size, since a huge JPEG is decoded straight to a smaller one."""
        size = width, height = image.size
        with _blaming_upload(self._kind):
            if is_reduced := self._kind == "JPEG" and (factor := reduction(size, self._limits.pixels)) > 1:
                image.draft(None, (max(1, width // factor), max(1, height // factor)))
            image.load()
        return size if is_reduced else image.size  # loading turns a TIFF

    def _animation(self, image: Pillow.Image) -> Iterator[Frame]:
        start_ms = 0
        for number in range(getattr(image, "n_frames", 1)):
            if start_ms / 1000 >= self._limits.duration_seconds:
                raise self._limits.duration_error()
            with _blaming_upload(self._kind):
                image.seek(number)
                frame = image.copy()
            length_ms = frame.info["duration"] if frame.info["duration"] > _SHORTEST_FRAME_MS else _DEFAULT_FRAME_MS
            yield self._shown(frame, frame.size, start_ms / 1000, (start_ms + length_ms) / 1000)
            start_ms += length_ms

    def _shown(self, image: Pillow.Image, stored_size: Size, seconds: float, end_seconds: float) -> Frame:
        self._recent.append(still := Still(image, stored_size, self._limits.pixels))
        self._measured.width, self._measured.height = still.full_size
        self._measured.frames += 1
        self._measured.video_seconds = end_seconds
        return Frame(seconds, *still.size)

    def _has_further_pictures(self) -> bool:
        image = _open(self._file, self._kind)
        with contextlib.suppress(UploadError), _blaming_upload(self._kind):
            for page in range(1, min(getattr(image, "n_frames", 1), self._limits.streams)):
                image.seek(page)
                if not getattr(image, "tag_v2", {}).get(_SUBFILE_TYPE, 0) & _PREVIEW_OR_MASK:
                    return True
        return False


def _configure_pillow() -> None:
    Pillow.MAX_IMAGE_PIXELS = None  # ours is checked instead
    PngImagePlugin.MAX_TEXT_CHUNK = PngImagePlugin.MAX_TEXT_MEMORY
    AvifImagePlugin.DEFAULT_MAX_THREADS = 1
    pillow_heif.register_heif_opener(decode_threads=1, thumbnails=False, depth_images=False, aux_images=False)


def _open(file: BinaryIO, kind: str) -> Pillow.Image:
    with _blaming_upload(kind), _forgiving():
        return Pillow.open(file, formats=[kind])


@contextlib.contextmanager
def _forgiving() -> Iterator[None]:
    """Lets Pillow pass over a missing end, and over a bad checksum on a chunk that holds no pixels."""
    ImageFile.LOAD_TRUNCATED_IMAGES = True
    try:
        yield
    finally:
        ImageFile.LOAD_TRUNCATED_IMAGES = False


@contextlib.contextmanager
def _blaming_upload(kind: str) -> Iterator[None]:
    """For calls into Pillow alone, whose readers raise exceptions of every type at bad bytes."""
    try:
        yield
    except MemoryError:
        raise
    except UnidentifiedImageError:
        raise UploadError(ErrorCode.DAMAGED, f"begins like a {kind} picture but cannot be opened") from None
    except Exception as error:
        code = ErrorCode.TRUNCATED if "truncated" in str(error).lower() else ErrorCode.DAMAGED
        raise UploadError(code, f"the {kind} picture cannot be decoded in full: {error}") from None


def _is_motion_jpeg(file: BinaryIO, size: int) -> bool:
    """Whether several JPEG pictures with one frame header follow each other."""
    position, frame_headers = 0, set()
    for _ in range(_MOTION_JPEG_FRAMES):
        padding = read_at(file, position, 256).find(b"\xff\xd8\xff")
        if padding < 0:
            return False
        position += padding + 2
        while re.match(rb"\xff[^\xda]..", segment := read_at(file, position, 9), re.DOTALL):
            if segment[1] in (0xC0, 0xC1, 0xC2):
                frame_headers.add(segment)
            position += 2 + int.from_bytes(segment[2:4])
        position = find(file, rb"\xff\xd9", position, size)
    return len(frame_headers) == 1
