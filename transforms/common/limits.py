"""How much one upload may ask of a worker."""

from dataclasses import dataclass

from deepsift.transforms.common.errors import ErrorCode, UploadError

_LONGEST_SIDE = 2**16 - 1
_KEPT_FRAMES = 5  # the last that were decoded, whose pixels can still be asked for
_KEPT_PIXELS = 50_000_000


@dataclass(frozen=True)
class Limits:
    pixels: int = 8192 * 4352  # of a video's frame: the most that H.264 and HEVC allow
    animation_pixels: int = 4096 * 2160  # of a GIF, PNG or WebP, whose frames are held in full colour
    still_pixels: int = 16384 * 12288  # a phone's "200 megapixels" are up to this many
    still_bytes: int = 410 * 2**20  # that decoding a still may take, which lowers the above for most formats
    judged_pixels: int = 6144 * 4096  # a larger still is reduced
    streams: int = 256
    tracks: int = 8  # of sound, and as many of picture
    parts: int = 1000  # files joined end to end
    duration_seconds: float = 6 * 3600
    faces: int = 32  # per frame
    processing_seconds: float = 12 * 3600
    stall_seconds: float = 60  # of a decoder that reads no further packet
    inspection_seconds: float = 10
    decoder_memory_bytes: int = 448 * 2**20  # of address space, beyond what an idle decoder has

    def duration_error(self) -> UploadError:
        return UploadError(ErrorCode.DURATION_LIMIT, f"longer than the limit of {self.duration_seconds:g} seconds")


def pixel_error(width: int, height: int, most: int, what: str = "a picture") -> UploadError | None:
    if width * height <= most and max(width, height) <= _LONGEST_SIDE:
        return None
    limit = f"{most:,} pixels" if width * height > most else f"{_LONGEST_SIDE:,} pixels on a side"
    return UploadError(ErrorCode.PIXEL_LIMIT, f"{what} of {width}×{height}; the limit is {limit}")


def kept_frames(width: int, height: int) -> int:
    """How many of the latest frames can still be asked for. Above 4K they would take too much memory."""
    return max(1, min(_KEPT_FRAMES, _KEPT_PIXELS // max(1, width * height)))
