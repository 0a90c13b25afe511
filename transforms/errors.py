"""What can be wrong with an upload. Any other exception is our fault or the storage's."""

from enum import StrEnum


class ErrorCode(StrEnum):
    """The stable values of the record's `error_code`."""

    NOT_FOUND = "not_found"
    NOT_A_FILE = "not_a_file"
    EMPTY = "empty"
    NOT_MEDIA = "not_media"
    STILL_IMAGE = "still_image"
    PLAYLIST = "playlist"
    UNSUPPORTED_FORMAT = "unsupported_format"
    UNSUPPORTED_CODEC = "unsupported_codec"
    TRUNCATED = "truncated"
    DAMAGED = "damaged"
    DECODER_CRASHED = "decoder_crashed"
    DECODER_STALLED = "decoder_stalled"
    MEMORY_LIMIT = "memory_limit"
    PIXEL_LIMIT = "pixel_limit"
    STREAM_LIMIT = "stream_limit"
    DURATION_LIMIT = "duration_limit"
    FACE_LIMIT = "face_limit"
    TIME_LIMIT = "time_limit"


class UploadError(Exception):
    """Raised, it fails an upload; noted beside its scores, it makes them partial."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message
