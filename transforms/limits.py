"""How much one upload may ask of a worker."""

from dataclasses import dataclass

from deepsift.transforms.errors import ErrorCode, UploadError


@dataclass(frozen=True)
class Limits:
    pixels: int = 8192 * 8192  # per frame
    still_pixels: int = 16384 * 12288  # a phone's "200 megapixels" are up to this many
    streams: int = 256
    tracks: int = 8  # of sound, and as many of picture
    parts: int = 1000  # files joined end to end
    duration_seconds: float = 6 * 3600
    faces: int = 32  # per frame
    processing_seconds: float = 12 * 3600
    stall_seconds: float = 60  # of a decoder that reads no further packet
    inspection_seconds: float = 10
    decoder_memory_bytes: int = 6 * 2**30  # of address space

    def duration_error(self) -> UploadError:
        return UploadError(ErrorCode.DURATION_LIMIT, f"longer than the limit of {self.duration_seconds:g} seconds")


def pixel_error(width: int, height: int, most: int) -> UploadError | None:
    if width * height <= most:
        return None
    return UploadError(ErrorCode.PIXEL_LIMIT, f"a picture of {width}×{height}; the limit is {most:,} pixels")
