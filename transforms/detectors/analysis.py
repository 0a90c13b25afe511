"""Feeding one decode of an upload to the detectors."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.errors import ErrorCode, UploadError
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.common.record import (
    Abstention,
    Box,
    FacePosition,
    FaceTrack,
    Fact,
    Look,
    MediaType,
    Segment,
    Span,
)
from deepsift.transforms.common.timing import StageTimes
from deepsift.transforms.detectors.attention import UnsettledError
from deepsift.transforms.detectors.interface import Detector, Findings, shipped_detectors
from deepsift.transforms.detectors.looks import looks_of
from deepsift.transforms.detectors.viewer import Viewer
from deepsift.transforms.fingerprints.fingerprinter import Fingerprinter
from deepsift.transforms.media.decoder import Media
from deepsift.transforms.media.values import Header, Measurements, Sound
from deepsift.transforms.perception.faces.sampling import SECONDS_PER_SAMPLE
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.perception.file import UploadFile
from deepsift.transforms.perception.speech.listener import Listener
from deepsift.transforms.perception.summary import Perceived
from deepsift.transforms.verdicts.fusion import is_unsettled
from deepsift.transforms.work import Work

SWITCHED_OFF, NOT_IN_BUNDLE = NOT_RUN = "switched_off", "not_in_bundle"

_LIMITS_ON_LENGTH = {ErrorCode.DURATION_LIMIT, ErrorCode.TIME_LIMIT}


@dataclass(frozen=True)
class Analysis:
    """The columns of a record that come from the upload's content, before any policy."""

    media_type: MediaType
    spans: list[Span]
    faces: list[FaceTrack]
    face_positions: list[FacePosition]
    segments: list[Segment]
    abstentions: list[Abstention]
    facts: list[Fact]
    looks: list[Look]
    fingerprint: bytes | None
    duration_seconds: float | None
    analyzed_seconds: float
    width: int | None
    height: int | None
    video_codec: str | None
    audio_codec: str | None
    problem: UploadError | None


def analyse(
    media: Media,
    detectors: Sequence[Detector],
    models: Backend,
    limits: Limits,
    times: StageTimes,
    fingerprinter: Fingerprinter | None = None,
) -> Analysis:
    header = media.header
    listener, watching = Listener(models), [detector for detector in detectors if detector.overrides("on_frame")]

    def call(hook: str, *arguments: object) -> None:
        for detector in detectors:
            if detector.overrides(hook):
                with times.of(detector.branch):
                    getattr(detector, hook)(*arguments)

    def fingerprint(hook: str, *arguments: object) -> Any:
        with times.of("fingerprint"):
            return getattr(fingerprinter, hook)(*arguments) if fingerprinter else None

    def wanted(*hooks: str) -> bool:
        return any(detector.overrides(*hooks) for detector in detectors)

    def sounds(stream: int) -> Iterator[Sound]:
        for sound in times.while_producing("decode", media.sounds(stream)):
            call("on_sound", sound, stream)
            fingerprint("on_sound", sound, stream)
            yield sound

    reads_sound = bool(header.audio_tracks) and wanted("on_sound", "on_speech")
    reads_pictures = bool(header.video_tracks) and wanted("on_frame")
    call("on_file", UploadFile(media))
    for stream in range(len(header.audio_tracks) if reads_sound else 0):
        unread = sounds(stream)
        if wanted("on_speech"):
            for speech in times.while_producing("find_speech", listener.speech_in(unread, stream)):
                call("on_speech", speech)
        for _ in unread:
            pass
    viewer = Viewer(media, watching, limits.faces, times, functools.partial(fingerprint, "on_frame"))
    if reads_pictures:
        viewer.show()

    measured = media.measurements()
    if viewer.problem:
        measured.note(viewer.problem)
    read = [(reads_sound, measured.audio_seconds), (reads_pictures, measured.video_seconds)]
    lengths = [0.0 if header.is_still else seconds or 0.0 for is_read, seconds in read if is_read]
    if lengths and not measured.audio_seconds and not measured.frames:
        raise measured.problem or UploadError(ErrorCode.EMPTY, "the streams hold no frames")
    perceived = _perceived(measured, viewer, listener)
    findings, looks = [], []
    for detector in detectors:
        with times.of(detector.branch):
            found = _with_first_looks(detector.finish(perceived), viewer.first_spans(detector.branch))
        findings.append(found := _finite(detector.branch, found))
        is_of_frames = detector in watching and reads_pictures and not header.is_still
        looks += viewer.looks(detector.branch) if is_of_frames else looks_of(found.spans)
        if (rules := detector.attention.rules) and is_unsettled(detector.branch, found.spans, looks, rules):
            raise UnsettledError
    abstentions = [abstention for found in findings for abstention in found.abstentions]
    is_cut = measured.problem is not None and measured.problem.code in _LIMITS_ON_LENGTH
    return Analysis(
        media_type=media_type_of(header),
        spans=[span for found in findings for span in found.spans],
        faces=[_face_track(track, measured, header) for track in viewer.tracks],
        face_positions=[
            FacePosition(number, seconds, _box(shares, track.frame_size))
            for number, track in enumerate(viewer.tracks)
            for seconds, shares in track.path()
        ],
        segments=[event for found in findings for event in found.events],
        abstentions=abstentions,
        facts=[fact for found in findings for fact in found.facts],
        looks=looks,
        fingerprint=fingerprint("finish"),
        duration_seconds=None if is_cut or header.is_still else max(lengths, default=None),
        # The sound is read first, so after a fault only the shorter stream was seen by every detector.
        analyzed_seconds=(min if measured.problem else max)(lengths, default=0.0),
        width=measured.width,
        height=measured.height,
        video_codec=header.video_codec,
        audio_codec=header.audio_codec,
        problem=measured.problem or _not_finite_error(abstentions),
    )


def not_run(work: Work) -> list[Abstention]:
    left_out = [Abstention(name, SWITCHED_OFF) for name in work.policy.detectors if name not in work.detectors]
    return left_out + [
        Abstention(name, NOT_IN_BUNDLE) for name in shipped_detectors() if name not in work.policy.detectors
    ]


def _with_first_looks(found: Findings, first: Sequence[Span]) -> Findings:
    if not first:
        return found
    spans = sorted([*found.spans, *first], key=lambda span: (span.stream, span.start_seconds))
    return replace(found, spans=spans, abstentions=[entry for entry in found.abstentions if entry.signal])


def _finite(detector: str, found: Findings) -> Findings:
    """Without the signals that are NaN. A span that loses half of its signals goes, or it would look genuine."""
    spans, lost = [], set()
    for span in found.spans:
        kept = [signal for signal in span.signals if not math.isnan(signal.score)]
        lost |= {signal.name for signal in span.signals if math.isnan(signal.score)}
        if 2 * len(kept) > len(span.signals):
            spans.append(replace(span, signals=kept))
    if not lost:
        return found
    abstaining = sorted(lost) if spans else [None, *sorted(lost)]
    abstentions = [Abstention(detector, ErrorCode.NOT_FINITE.value, name) for name in abstaining]
    return replace(found, spans=spans, abstentions=[*found.abstentions, *abstentions])


def _not_finite_error(abstentions: Sequence[Abstention]) -> UploadError | None:
    lost = [entry.signal for entry in abstentions if entry.signal and entry.reason == ErrorCode.NOT_FINITE]
    return UploadError(ErrorCode.NOT_FINITE, f"the models gave no finite {', '.join(lost)}") if lost else None


def _perceived(measured: Measurements, viewer: Viewer, listener: Listener) -> Perceived:
    no_picture = None if measured.frames else "no_video"
    no_sound = None if measured.audio_seconds else "no_audio"
    return Perceived(
        why_no_picture=no_picture,
        why_no_sound=no_sound,
        why_no_face=no_picture or viewer.why_no_face,
        why_no_speech=no_sound or listener.why_no_speech,
        track_numbers=viewer.track_numbers,
        video_seconds=measured.video_seconds or 0.0,
    )


def media_type_of(header: Header) -> MediaType:
    if header.is_still:
        return MediaType.IMAGE
    return MediaType.VIDEO if header.video_tracks else MediaType.AUDIO


def _face_track(track: Track, measured: Measurements, header: Header) -> FaceTrack:
    # A huge still is judged at a reduced size.
    size = (measured.width or 0, measured.height or 0) if header.is_still else track.frame_size
    end_seconds = min(track.end_seconds + SECONDS_PER_SAMPLE, measured.video_seconds or 0.0)
    return FaceTrack(track.start_seconds, end_seconds, _box(np.median(track.boxes, axis=0), size))


def _box(shares: Array, size: tuple[int, int] | None) -> Box:
    left, top, right, bottom = np.round(shares.clip(0, 1) * np.tile(size or (0, 0), 2)).astype(int).tolist()
    return Box(left, top, right - left, bottom - top)
