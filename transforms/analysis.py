"""Feeding one decode of an upload to the three branches."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.detectors.face.detector import NEIGHBOURS, SECONDS_PER_CROP, FaceBranch
from deepsift.transforms.detectors.lip.detector import LipBranch
from deepsift.transforms.detectors.speech.detector import SpeechBranch
from deepsift.transforms.errors import ErrorCode, UploadError
from deepsift.transforms.limits import Limits
from deepsift.transforms.media.decoder import Media
from deepsift.transforms.media.lazy_image import LazyImage, Picture
from deepsift.transforms.media.values import Frame, Measurements
from deepsift.transforms.perception.faces.boxes import bounds
from deepsift.transforms.perception.faces.locate import locate_faces
from deepsift.transforms.perception.faces.sampling import FrameSampler
from deepsift.transforms.perception.faces.tracks import Track, Tracker
from deepsift.transforms.perception.speech.windows import speech_windows
from deepsift.transforms.results.record import Abstention, Box, Branch, FaceTrack, Segment, Span
from deepsift.transforms.timing import StageTimes

_LIMITS_ON_LENGTH = {ErrorCode.DURATION_LIMIT, ErrorCode.TIME_LIMIT}


@dataclass(frozen=True)
class Findings:
    """The columns of a record that come from the upload's content, before any policy."""

    spans: list[Span]
    faces: list[FaceTrack]
    segments: list[Segment]
    abstentions: list[Abstention]
    duration_seconds: float | None
    analyzed_seconds: float
    width: int | None
    height: int | None
    video_codec: str | None
    audio_codec: str | None
    problem: UploadError | None


def analyse(media: Media, models: Backend, settings: Mapping[str, Any], limits: Limits, times: StageTimes) -> Findings:
    speech, lips = SpeechBranch(models), LipBranch(models, settings["lips"])
    with times.of("speech"):
        for window in speech_windows(times.while_producing("decode", media.sounds())):
            features = speech.hear(window)
            if features is not None and media.header.video_codec:
                with times.of("lips"):
                    lips.hear(window, features)
    video = _VideoPass(media, FaceBranch(models, augment=settings.get("augment", False)), lips, limits, times)
    video.run()

    measured = media.measurements()
    if video.problem:
        measured.note(video.problem)
    lengths = _stream_lengths(measured)
    tracks = video.faces.scored_tracks
    numbers = {track: number for number, track in enumerate(tracks)}
    video_seconds = measured.video_seconds or 0.0
    spans = [*video.faces.spans(numbers, video_seconds), *speech.spans, *lips.spans(numbers)]
    no_video = None if measured.frames else "no_video"
    no_audio = None if measured.audio_seconds else "no_audio"
    no_face = None if tracks else "too_short" if video.saw_a_face else "no_face"
    reasons = {
        Branch.FACE: no_video or no_face,
        Branch.SPEECH: no_audio or speech.reason,
        Branch.LIP: no_video or no_audio or no_face or speech.reason or lips.reason,
    }
    is_cut = measured.problem is not None and measured.problem.code in _LIMITS_ON_LENGTH
    return Findings(
        spans=spans,
        faces=[_face_track(track, measured) for track in tracks],
        segments=lips.segments,
        abstentions=[Abstention(branch, reason) for branch, reason in reasons.items() if reason]
        + lips.signal_abstentions,
        duration_seconds=None if is_cut else max(lengths),
        # The sound is read first, so after a fault only the shorter stream was seen by every branch.
        analyzed_seconds=_seen_by_all(media, measured) if measured.problem else max(lengths),
        width=measured.width,
        height=measured.height,
        video_codec=media.header.video_codec,
        audio_codec=media.header.audio_codec,
        problem=measured.problem,
    )


class _VideoPass:
    """Searches the sampled frames for faces, and shows the lip branch the frames that it asks for."""

    def __init__(self, media: Media, faces: FaceBranch, lips: LipBranch, limits: Limits, times: StageTimes) -> None:
        self._media, self.faces, self._lips, self._limits, self._times = media, faces, lips, limits, times
        self._tracker = Tracker()
        self.saw_a_face = False
        self.problem: UploadError | None = None

    def run(self) -> None:
        sampler = FrameSampler(self._media.header.claimed_frame_rate)
        for frame in self._times.while_producing("decode", self._media.frames()):
            picture = self._picture(frame)
            if self.faces.wants_next_frame:
                self.faces.see_next_frame(picture)
            if sampler.takes(frame.seconds):
                self._search(frame, picture)
            with self._times.of("lips"):
                self._lips.watch(frame.seconds, picture)
        self._end(self._tracker.finish())
        with self._times.of("lips"):
            self._lips.finish()

    def _search(self, frame: Frame, picture: Picture) -> None:
        with self._times.of("find_faces"):
            found = locate_faces(picture, most=self._limits.faces + 1)
        if len(found) > self._limits.faces:
            message = f"more than {self._limits.faces} faces in a frame; only the largest were judged"
            self.problem = UploadError(ErrorCode.FACE_LIMIT, message)
            found.pop()
        self.saw_a_face |= bool(found)
        size = np.tile([frame.width, frame.height], 2)
        tracks, ended = self._tracker.update(frame.seconds, [bounds(landmarks) / size for landmarks in found])
        self._end(ended)
        seen = dict(zip(tracks, found, strict=True))
        with self._times.of("faces"):
            earlier = range(NEIGHBOURS, 0, -1) if self.faces.augment and seen else ()
            self.faces.see(seen, frame.seconds, [*(self._media.pixels(None, back) for back in earlier), picture])
        self._lips.take_faces(frame.seconds, seen)

    def _end(self, tracks: list[Track]) -> None:
        with self._times.of("faces"):
            for track in tracks:
                self.faces.end(track)

    def _picture(self, frame: Frame) -> LazyImage:
        timed = self._times.of("convert")
        return LazyImage((frame.height, frame.width), timed(self._media.pixels), timed(self._media.shrunk))


def _stream_lengths(measured: Measurements) -> list[float]:
    """Raises if nothing worth a verdict was decoded."""
    if not measured.audio_seconds and measured.frames <= 1:
        if measured.problem:
            raise measured.problem
        if measured.frames:
            raise UploadError(ErrorCode.STILL_IMAGE, "a still image, not video or audio")
        raise UploadError(ErrorCode.EMPTY, "the streams hold no frames")
    return [length for length in (measured.audio_seconds, measured.video_seconds) if length]


def _seen_by_all(media: Media, measured: Measurements) -> float:
    streams = [(media.header.audio_codec, measured.audio_seconds), (media.header.video_codec, measured.video_seconds)]
    return min(seconds or 0.0 for codec, seconds in streams if codec)


def _face_track(track: Track, measured: Measurements) -> FaceTrack:
    shares = np.median(track.boxes, axis=0).clip(0, 1)
    left, top, right, bottom = (
        np.round(shares * np.tile([measured.width or 0, measured.height or 0], 2)).astype(int).tolist()
    )
    end_seconds = min(track.end_seconds + SECONDS_PER_CROP, measured.video_seconds or 0.0)
    return FaceTrack(track.start_seconds, end_seconds, Box(left, top, right - left, bottom - top))
