"""Opening a container safely, and saying what a file is when it is not one."""

import os
import re
from typing import Any, BinaryIO, cast

import av
import filetype
from av.container import InputContainer

from deepsift.transforms.common.errors import ErrorCode, UploadError
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.media.parts import PartFile, boxes

# Self-contained formats only. FFmpeg probes by content, and a playlist would open other files.
_DEMUXERS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,live_flv,asf,ogg,mxf,dv,rm,wtv,ivf,nut,gif,apng,"
    "mjpeg,yuv4mpegpipe,h264,hevc,m4v,obu,wav,w64,flac,mp3,aac,loas,ac3,eac3,dts,amr,aiff,au,caf,ape,wv"
)
_PLAYLIST_MARKS = (b"#extm3u", b"ffconcat", b"[playlist]", b"<mpd", b"<asx", b"\nfile '")
_UNREAD_PICTURES = {"dcm", "dwg", "ico", "jpx", "jxr", "psd", "xcf"}
_MOTION_JPEG = rb"(?:\s*--[ -~\r\n]{1,1000})?\xff\xd8\xff"  # bare, or after the headers of a camera's multipart stream
_SNIFFED_BYTES = 8192
_READ_BYTES = 2**18
# MPEG program streams and FLV do not list their streams, and PyAV offers only those that were met while probing.
_UNLISTED_STREAMS = (b"\0\0\1\xba", b"FLV\1")
_LONG_PROBE = {"probesize": str(2**25), "analyzeduration": str(3600 * av.time_base)}

# PyAV raises plain exceptions too where a file's values make no sense.
PYAV_ERRORS = (av.FFmpegError, IndexError, ValueError, OverflowError)


def open_container(file: PartFile, limits: Limits) -> InputContainer:
    head = file.read(_SNIFFED_BYTES)
    if not head:
        raise UploadError(ErrorCode.EMPTY, "the file is empty")
    options = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "none"}
    file.seek(0)
    try:
        container: InputContainer = av.open(
            file,
            mode="r",
            format="mjpeg" if re.match(_MOTION_JPEG, head) else None,
            buffer_size=_READ_BYTES,
            metadata_errors="ignore",
            container_options=options | (_LONG_PROBE if head.startswith(_UNLISTED_STREAMS) else {}),
        )
    except MemoryError:
        raise
    except PYAV_ERRORS as error:
        raise _explain_refusal(cast(BinaryIO, file), head, error) from None
    if (count := len(container.streams)) > limits.streams:
        container.close()
        raise UploadError(ErrorCode.STREAM_LIMIT, f"{count} streams; the limit is {limits.streams}")
    return container


def demuxer_of(container: InputContainer) -> str:
    return container.format.name.split(",")[0]


def stream_descriptions(container: InputContainer) -> dict[int, str]:
    """FFmpeg's own account of each stream, by index. PyAV shows cropping and late streams in no other way."""
    level = av.logging.get_level()
    av.logging.set_level(av.logging.INFO)
    try:
        dump = cast(Any, container).dumps_format()
    finally:
        av.logging.set_level(level)
    _, *pieces = re.split(r"^  Stream #0:(\d{1,9})", dump, flags=re.MULTILINE)
    return {int(index): text for index, text in zip(pieces[::2], pieces[1::2], strict=True)}


def _explain_refusal(file: BinaryIO, head: bytes, error: Exception) -> UploadError:
    if head[4:8] == b"ftyp" and not _has_whole_index(file):
        message = "an MP4 or MOV file without its whole index (moov box): the upload was truncated"
        return UploadError(ErrorCode.TRUNCATED, message)
    if kind := filetype.guess(head):
        if kind.mime.startswith(("video/", "audio/", "image/")):
            reason = getattr(error, "strerror", None) or error
            # FFmpeg answers "Invalid argument" for a format that is not on the whitelist.
            refused = isinstance(error, av.ArgumentError) or kind.extension in _UNREAD_PICTURES
            code = ErrorCode.UNSUPPORTED_FORMAT if refused else ErrorCode.DAMAGED
            return UploadError(code, f"begins like {kind.mime} but cannot be opened: {reason}")
        return UploadError(ErrorCode.NOT_MEDIA, f"a {kind.extension.upper()} file, not video, audio or a picture")
    if b"\0" in head:
        return UploadError(ErrorCode.NOT_MEDIA, "binary data in no supported format")
    if any(mark in b"\n" + head.lower() for mark in _PLAYLIST_MARKS):
        return UploadError(ErrorCode.PLAYLIST, "a playlist; the files that it names were not opened")
    return UploadError(ErrorCode.NOT_MEDIA, "a text file, not video, audio or a picture")


def _has_whole_index(file: BinaryIO) -> bool:
    """Whether an ISO media file's top-level boxes include a complete `moov`."""
    end = file.seek(0, os.SEEK_END)
    return any(box.kind == b"moov" and box.end <= end for box in boxes(file, 0, end))
