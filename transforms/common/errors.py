"""What can be wrong with an upload. Any other exception is our fault or the storage's."""

from enum import StrEnum


class ErrorCode(StrEnum):
    """The stable values of the record's `error_code`."""

    NOT_FOUND = "not_found"
    NOT_A_FILE = "not_a_file"
    ARCHIVED = "archived"
    EMPTY = "empty"
    NOT_MEDIA = "not_media"
    STILL_IMAGE = "still_image"  # only in rows that were stored before stills were read
    PLAYLIST = "playlist"
    UNSUPPORTED_FORMAT = "unsupported_format"
    UNSUPPORTED_CODEC = "unsupported_codec"
    TRUNCATED = "truncated"
    DAMAGED = "damaged"
    DECODER_CRASHED = "decoder_crashed"
    DECODER_STALLED = "decoder_stalled"
    WORKER_LOST = "worker_lost"
    MEMORY_LIMIT = "memory_limit"
    PIXEL_LIMIT = "pixel_limit"
    STREAM_LIMIT = "stream_limit"
    TRACK_LIMIT = "track_limit"
    DURATION_LIMIT = "duration_limit"
    FACE_LIMIT = "face_limit"
    TIME_LIMIT = "time_limit"
    NOT_FINITE = "not_finite"


class UploadError(Exception):
    """Raised, it fails an upload; noted beside its scores, it makes them partial."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class InspectionError(Exception):
    """A function that was run on an upload's bytes raised, crashed or hung. The upload can still be decoded."""


class DecoderError(RuntimeError):
    """A fault of our own in the decoder's process, which says nothing about the upload."""
