"""How an upload is played: where to look first, which faces to mark, and whether the browser may try the original."""

import collections
from dataclasses import astuple, dataclass

from deepsift.pipelines.report.deciding import deciding_span
from deepsift.pipelines.report.templates import timeline_seconds
from deepsift.transforms.common.record import FaceTrack, MediaType, Record, Status
from deepsift.transforms.sources import links
from deepsift.transforms.verdicts.policy import FLAGGED_FROM, Policy

# A browser drops a track in any other codec without a word.
_BROWSER_CODECS = {None, "h264", "vp8", "vp9", "av1", "aac", "mp3", "opus", "vorbis", "flac", "pcm_s16le"}
_MOST_FACES = 500


@dataclass(frozen=True)
class Mark:
    face: FaceTrack
    is_suspect: bool
    path: list[tuple[float, ...]]  # seconds, x, y, width and height, between which the player interpolates


@dataclass(frozen=True)
class Playback:
    seconds: float
    streams: int
    worst_seconds: float | None
    worst_stream: int
    faces: list[Mark]  # of the main picture


def playback_of(record: Record, policy: Policy) -> Playback:
    deciding = [
        (entry.score, found[0])
        for entry in record.strongest_first
        if (found := deciding_span(record, entry.branch, policy))
    ]
    worst = next((span for _, span in deciding if span.end_seconds), None)
    # Where the bundle knows none of the row's signals, the row's own segments say it less exactly.
    segment = max((part for part in record.segments if not part.signal), key=lambda part: part.score, default=None)
    shown = worst or segment
    suspect = {span.track for score, span in deciding if score >= FLAGGED_FROM}
    elsewhere = {span.track for span in record.spans if span.stream}
    paths = collections.defaultdict(list)
    for position in record.face_positions:
        paths[position.track].append((position.seconds, *astuple(position.box)))
    faces = [
        Mark(face, track in suspect or (face.score or 0) >= FLAGGED_FROM, paths[track] or [(0, *astuple(face.box))])
        for track, face in enumerate(record.faces)
        if track not in elsewhere
    ]
    return Playback(
        timeline_seconds(record),
        streams=1 + max((span.stream for span in record.spans), default=0),
        worst_seconds=shown.start_seconds if shown and shown.end_seconds else None,
        worst_stream=worst.stream if worst else 0,
        faces=sorted(faces, key=lambda mark: not mark.is_suspect)[:_MOST_FACES],
    )


def plays_as_it_is(record: Record) -> bool:
    """Otherwise it is converted. So is a link, which would be downloaded anew for each range that is asked for."""
    return (
        record.status == Status.OK
        and record.media_type != MediaType.IMAGE
        and {record.video_codec, record.audio_codec} <= _BROWSER_CODECS
        and not any(span.stream for span in record.spans)
        and not links.is_link(record.uri)
    )
