"""Opening a container safely, and saying what a file is when it is not one."""

import re
from typing import BinaryIO

import av
import filetype
from av.container import InputContainer

from deepsift.transforms.errors import ErrorCode, UploadError
from deepsift.transforms.limits import Limits

# Self-contained formats only. FFmpeg probes by content, and a playlist would open other files.
_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,live_flv,asf,ogg,mxf,dv,rm,wtv,ivf,nut,gif,apng,"
    "yuv4mpegpipe,h264,hevc,m4v,obu,wav,w64,flac,mp3,aac,loas,ac3,eac3,dts,amr,aiff,au,caf,ape,wv"
)
_MAY_BE_ANIMATED = {"gif", "apng"}
_PLAYLIST_MARKS = (b"#extm3u", b"ffconcat", b"[playlist]", b"<mpd", b"<asx", b"\nfile '")
_SNIFFED_BYTES = 8192
_READ_BYTES = 2**18
_STREAMED_SIZE = 0x7F000000  # a recorder that cannot seek writes a huge size in advance


def open_container(file: BinaryIO, limits: Limits) -> InputContainer:
    file.seek(0)
    head = file.read(_SNIFFED_BYTES)
    if not head:
        raise UploadError(ErrorCode.EMPTY, "the file is empty")
    if (image := filetype.image_match(head)) and image.extension not in _MAY_BE_ANIMATED:
        raise UploadError(ErrorCode.STILL_IMAGE, f"a still image ({image.mime}), not video or audio")
    file.seek(0)
    try:
        container = av.open(
            file,
            mode="r",
            buffer_size=_READ_BYTES,
            metadata_errors="ignore",
            container_options={"format_whitelist": _DEMUXERS, "protocol_whitelist": "none"},
        )
    except MemoryError:
        raise
    except Exception as error:  # demuxers also raise plain IndexError, ValueError and the like
        raise _explain_refusal(file, head, error) from None
    if (count := len(container.streams)) > limits.streams:
        container.close()
        raise UploadError(ErrorCode.STREAM_LIMIT, f"{count} streams; the limit is {limits.streams}")
    return container


def announced_bytes(file: BinaryIO) -> int:
    """The size that a WAV, AVI, AIFF or MP3 header promises, which FFmpeg overrides in silence; else 0."""
    file.seek(0)
    head = file.read(10)
    if head[:4] in (b"RIFF", b"FORM"):
        size = int.from_bytes(head[4:8], "little" if head[:4] == b"RIFF" else "big")
        return 0 if size >= _STREAMED_SIZE else size
    tag_bytes = 10 + sum(byte << 7 * place for place, byte in enumerate(head[:5:-1])) if head[:3] == b"ID3" else 0
    file.seek(tag_bytes)
    xing = re.match(rb"\xff.{12,37}?(?:Xing|Info)...[\x03\x07\x0b\x0f]....(....)", file.read(64), re.DOTALL)
    return int.from_bytes(xing[1]) if xing else 0


def _explain_refusal(file: BinaryIO, head: bytes, error: Exception) -> UploadError:
    if head[4:8] == b"ftyp" and not _has_whole_index(file):
        message = "an MP4 or MOV file without its whole index (moov box): the upload was truncated"
        return UploadError(ErrorCode.TRUNCATED, message)
    if kind := filetype.guess(head):
        if kind.mime.startswith(("video/", "audio/", "image/")):
            reason = getattr(error, "strerror", None) or error
            # FFmpeg answers "Invalid argument" for a format that is not on the whitelist.
            refused = isinstance(error, av.ArgumentError)
            code = ErrorCode.UNSUPPORTED_FORMAT if refused else ErrorCode.DAMAGED
            return UploadError(code, f"begins like {kind.mime} but cannot be opened: {reason}")
        return UploadError(ErrorCode.NOT_MEDIA, f"a {kind.extension.upper()} file, not video or audio")
    if b"\0" in head:
        return UploadError(ErrorCode.NOT_MEDIA, "binary data in no supported video or audio format")
    if any(mark in b"\n" + head.lower() for mark in _PLAYLIST_MARKS):
        return UploadError(ErrorCode.PLAYLIST, "a playlist; the files that it names were not opened")
    return UploadError(ErrorCode.NOT_MEDIA, "a text file, not video or audio")


def _has_whole_index(file: BinaryIO) -> bool:
    """Whether an ISO media file's top-level boxes include a complete `moov`."""
    end, start = file.seek(0, 2), 0
    while start + 8 <= end:
        file.seek(start)
        box = file.read(16)
        size = int.from_bytes(box[:4])
        if size == 1:
            size = int.from_bytes(box[8:])
        if box[4:8] == b"moov":
            return start + size <= end
        if size < 8:
            break
        start += size
    return False
