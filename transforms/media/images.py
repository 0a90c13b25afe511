"""Uploads that FFmpeg does not decode: stills, and animated WebP."""

import collections
import os
from collections.abc import Iterator
from typing import BinaryIO

from deepsift.transforms.common.arrays import Image
from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.common.limits import Limits, kept_frames, pixel_error
from deepsift.transforms.media.jpeg import is_motion_jpeg
from deepsift.transforms.media.parts import boxes
from deepsift.transforms.media.still import Decoded, Still
from deepsift.transforms.media.still_formats import Stored, blaming_upload, kind_of, open_with_pillow, read_header
from deepsift.transforms.media.values import Frame, Header, Measurements, Region, Size, VideoTrack

_SHORTEST_FRAME_MS, _DEFAULT_FRAME_MS = 10, 100  # as browsers play animations


def open_image(file: BinaryIO, limits: Limits) -> "Images | None":
    """None for whatever FFmpeg is to read, which includes the other animations."""
    kind, size = kind_of(file), file.seek(0, os.SEEK_END)
    if kind is None or (kind in ("AVIF", "HEIF") and any(box.kind == b"moov" for box in boxes(file, 0, size))):
        return None
    if kind == "JPEG" and is_motion_jpeg(file) and open_with_pillow(file, kind).format != "MPO":
        return None
    stored = read_header(file, kind, limits)
    if kind != "WEBP" and _is_animated(file, kind, stored, limits):
        return None
    room = max(0, limits.still_bytes - 2 * stored.held_bytes)  # the bytes are copied as they are read
    most = min(limits.still_pixels, int(room / stored.bytes_per_pixel))
    if error := pixel_error(*stored.size, most, f"a {size / 1e6:,.1f} MB {kind} picture"):
        raise error
    return Images(file, stored, kind, limits)


def _is_animated(file: BinaryIO, kind: str, stored: Stored, limits: Limits) -> bool:
    with blaming_upload(kind):
        is_animated = kind in ("GIF", "PNG", "WEBP") and getattr(open_with_pillow(file, kind), "is_animated", False)
    if is_animated and (error := pixel_error(*stored.size, limits.animation_pixels, "an animation")):
        raise error
    return is_animated


class Images:
    """One upload's only track. Nothing is decoded until a frame is asked for."""

    def __init__(self, file: BinaryIO, stored: Stored, kind: str, limits: Limits) -> None:
        is_animated = kind == "WEBP" and _is_animated(file, kind, stored, limits)
        self._limits = limits
        self._header = Header((VideoTrack(kind.lower(), None),), is_still=not is_animated)
        self._measured = Measurements()
        self._recent: collections.deque[Still] = collections.deque(maxlen=kept_frames(*stored.size))
        self._frames = self._animation(file, kind) if is_animated else self._still(stored, kind)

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

    def luma(self, region: Region, step: int) -> Image:
        return self._recent[-1].luma(region)[::step, ::step]

    def measurements(self) -> Measurements:
        return self._measured

    def _earlier(self, frames_back: int) -> Still:
        return self._recent[max(0, len(self._recent) - 1 - frames_back)]

    def _still(self, stored: Stored, kind: str) -> Iterator[Frame]:
        with blaming_upload(kind):
            frame = self._shown(stored.decode(self._measured.note), 0.0, 0.0)
        if stored.left_out:
            self._measured.note(stored.left_out)
        yield frame

    def _animation(self, file: BinaryIO, kind: str) -> Iterator[Frame]:
        image, start_ms = open_with_pillow(file, kind), 0
        for number in range(getattr(image, "n_frames", 1)):
            if start_ms / 1000 >= self._limits.duration_seconds:
                raise self._limits.duration_error()
            with blaming_upload(kind):
                image.seek(number)
                image.load()
            length_ms = image.info["duration"] if image.info["duration"] > _SHORTEST_FRAME_MS else _DEFAULT_FRAME_MS
            # The next frame overwrites these pixels. Those with alpha are copied as they are flattened.
            decoded = Decoded.of(image if image.has_transparency_data else image.copy())
            yield self._shown(decoded, start_ms / 1000, (start_ms + length_ms) / 1000)
            start_ms += length_ms

    def _shown(self, decoded: Decoded, seconds: float, end_seconds: float) -> Frame:
        self._recent.append(still := Still(decoded, self._limits.judged_pixels))
        self._measured.width, self._measured.height = still.full_size
        self._measured.frames += 1
        self._measured.video_seconds = end_seconds
        return Frame(seconds, *still.size)
