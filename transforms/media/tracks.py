"""Which of a container's streams are judged, and in what order."""

import math
import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from av import AudioStream, VideoStream
from av.container import InputContainer
from av.stream import Disposition, Stream

from deepsift.transforms.common.errors import ErrorCode, UploadError
from deepsift.transforms.common.limits import Limits, pixel_error
from deepsift.transforms.media.container import demuxer_of, stream_descriptions
from deepsift.transforms.media.values import Crop

_THUMBNAIL_SHARE = 0.1  # of the longest picture's length
_SAME_WITHIN_SECONDS = 0.5
_NO_VIDEO = Disposition.attached_pic | Disposition.dependent  # cover art, and tiles of a HEIF cover

AnyStream = TypeVar("AnyStream", bound=Stream)
Note = Callable[[UploadError], None]


def sound_streams(container: InputContainer, limits: Limits, note: Note) -> list[AudioStream]:
    streams = _decodable(_without_spatial_copy(container), note)
    streams.sort(key=lambda stream: not stream.disposition & Disposition.default)
    return _within_limit(streams, limits, note)


def picture_streams(container: InputContainer, limits: Limits, note: Note) -> list[VideoStream]:
    """The film first: a stream that is no thumbnail, then one that is marked as default, then the largest."""
    streams = _decodable([stream for stream in container.streams.video if not stream.disposition & _NO_VIDEO], note)
    longest = max((_claimed_seconds(stream) or 0 for stream in streams), default=0)

    def rank(stream: VideoStream) -> tuple[bool, bool, int]:
        is_thumbnail = stream.frames == 1 or (_claimed_seconds(stream) or longest) < _THUMBNAIL_SHARE * longest
        return is_thumbnail, not stream.disposition & Disposition.default, -stream.width * stream.height

    chosen: list[VideoStream] = []
    for stream in sorted(streams, key=rank):
        if not (error := pixel_error(stream.width, stream.height, limits.pixels)):
            chosen.append(stream)
        elif chosen:
            note(error)
        else:
            raise error
    return _within_limit(chosen, limits, note)


def crop_of(container: InputContainer, index: int) -> Crop:
    """An MP4's clean aperture, or Matroska's pixel crop."""
    if demuxer_of(container) not in ("mov", "matroska"):
        return Crop()
    found = re.search(r"Frame [Cc]ropping: (\d+)/(\d+)/(\d+)/(\d+)", stream_descriptions(container).get(index, ""))
    if not found:
        return Crop()
    # Tags are printed in the same text, so one could pose as a crop.
    tags = [container.metadata, container.chapters(), *(stream.metadata for stream in container.streams)]
    return Crop() if "cropping" in str(tags).lower() else Crop(*map(int, found.groups()))


def _without_spatial_copy(container: InputContainer) -> list[AudioStream]:
    """An iPhone records its sound twice: in stereo, and in APAC, which only Apple's players decode."""
    streams = list(container.streams.audio)
    for spatial in (stream for stream in streams if stream.codec_context is None):
        is_apac = re.match(r".*: Audio: \w+ \(apac / ", stream_descriptions(container).get(spatial.index, ""))
        if is_apac and any(stereo.codec_context and _run_together(spatial, stereo) for stereo in streams):
            return [stream for stream in streams if stream is not spatial]
    return streams


def _run_together(first: Stream, second: Stream) -> bool:
    def span(stream: Stream) -> tuple[float, float]:
        return float((stream.start_time or 0) * (stream.time_base or 0)), _claimed_seconds(stream) or math.nan

    return first.language == second.language and math.dist(span(first), span(second)) < _SAME_WITHIN_SECONDS


def _decodable(streams: Sequence[AnyStream], note: Note) -> list[AnyStream]:
    for stream in streams:
        if stream.codec_context is None:
            note(UploadError(ErrorCode.UNSUPPORTED_CODEC, f"no decoder for {stream.type} stream {stream.index}"))
    return [stream for stream in streams if stream.codec_context is not None]


def _within_limit(streams: list[AnyStream], limits: Limits, note: Note) -> list[AnyStream]:
    if (left := len(streams) - limits.tracks) > 0:
        message = f"{left} of {len(streams)} {streams[0].type} tracks were left out; the limit is {limits.tracks}"
        note(UploadError(ErrorCode.TRACK_LIMIT, message))
    return streams[: limits.tracks]


def _claimed_seconds(stream: Stream) -> float | None:
    """Matroska gives a track's length only in a tag."""
    if tag := re.fullmatch(r"(\d{1,9}):(\d\d):(\d\d(?:\.\d+)?)", stream.metadata.get("DURATION", "")):
        return 3600 * int(tag[1]) + 60 * int(tag[2]) + float(tag[3])
    return float(stream.duration * stream.time_base) if stream.duration and stream.time_base else None
