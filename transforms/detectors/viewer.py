"""Feeding an upload's frames to the detectors: bursts for a first look, then the stretches that deserve a close one."""

import collections
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from deepsift.transforms.common.errors import ErrorCode, UploadError
from deepsift.transforms.common.record import CLOSE, FIRST, Look, Span
from deepsift.transforms.common.timing import StageTimes
from deepsift.transforms.detectors.attention import APART_SECONDS, DRAWN_SECONDS, UnsettledError
from deepsift.transforms.detectors.interface import Detector
from deepsift.transforms.media.decoder import Media
from deepsift.transforms.media.schedules import Schedule
from deepsift.transforms.media.values import BURST_SECONDS, Stretch
from deepsift.transforms.perception.faces.finder import FaceFinder
from deepsift.transforms.perception.faces.sampling import BURST_SAMPLES
from deepsift.transforms.perception.faces.tracks import Track, joined
from deepsift.transforms.perception.scenes import Scene, scenes

_WHOLE = (0.0, math.inf)
_WHOLE_FROM_SHARE = 0.6  # of a track; the rest would save little
_SHORT_SECONDS = 12
_MARGIN_SECONDS = 5.0  # around a burst that deserves a close look


class Viewer:
    """One instance shows one upload. `also` gets each decoded frame once, in order."""

    def __init__(
        self,
        media: Media,
        detectors: Sequence[Detector],
        most_faces: int,
        times: StageTimes,
        also: Callable[[Scene], None] = lambda _: None,
    ) -> None:
        self._media, self._detectors, self._times, self._also = media, detectors, times, also
        self._first_finder, self._close_finder = (
            FaceFinder(most_faces, is_still=media.header.is_still) for _ in (FIRST, CLOSE)
        )
        self._bursts: list[Look] = []  # of no detector in particular
        self._sparse: list[Look] = []  # those with too few frames to rank them
        self._found: dict[str, list[tuple[Track | None, Span]]] = collections.defaultdict(list)
        self._close: dict[tuple[str, int], list[Stretch]] = collections.defaultdict(list)  # by detector and stream
        self._searched: dict[int, list[Stretch]] = collections.defaultdict(list)  # closely, for faces
        self._ends: dict[int, float] = {}  # of the streams that had a first look
        self.tracks: list[Track] = []
        self.track_numbers: dict[Track, int] = {}

    def show(self) -> None:
        streams = range(len(self._media.header.video_tracks))
        ranking = [d for d in self._detectors if d.overrides("first_look") and not d.attention.is_thorough]
        if ranking and self._media.header.can_skip:
            for stream in streams:
                self._first_look(stream, ranking)
            self._require_no_damage()
            wanted = {d.branch: self._deserving(d) for d in ranking}
            for stream in streams:
                self._close_look(stream, {d: self._stretches(stream, d, wanted.get(d.branch)) for d in self._detectors})
            self._require_no_damage()
        else:
            for stream in streams:
                self._close_look(stream, {detector: [_WHOLE] for detector in self._detectors}, self._also)
        self.tracks, self.track_numbers = joined(self._first_finder.tracks, self._close_finder.tracks, self._searched)

    @property
    def problem(self) -> UploadError | None:
        return self._close_finder.problem or self._first_finder.problem

    @property
    def why_no_face(self) -> str | None:
        finder = self._close_finder if any(self._searched.values()) else self._first_finder
        return None if self.tracks else finder.why_no_face

    def first_spans(self, detector: str) -> list[Span]:
        """Those that no close look has replaced."""
        return [
            replace(span, track=self.track_numbers[track] if track else None)
            for track, span in self._found[detector]
            if (track is None or track in self.track_numbers) and not self._was_close(detector, span)
        ]

    def looks(self, detector: str) -> list[Look]:
        looks = [replace(burst, branch=detector) for burst in self._bursts if not self._was_close(detector, burst)]
        looks += [
            Look(detector, CLOSE, start, end, stream)
            for (name, stream), stretches in self._close.items()
            for start, end in stretches
            if name == detector
        ]
        return sorted(looks, key=lambda look: (look.stream, look.start_seconds))

    def _first_look(self, stream: int, detectors: Sequence[Detector]) -> None:
        self._media.rewind(stream, in_bursts=True)
        every = scenes(self._media, stream, self._first_finder, self._times, in_bursts=True)
        for burst, frames in itertools.groupby(every, lambda scene: scene.stretch):
            looks = {} if burst is None else {detector.branch: detector.first_look() for detector in detectors}
            seconds, samples = [], 0
            for scene in frames:
                seconds.append(scene.seconds)
                samples += scene.is_sampled
                self._also(scene)
                for name, look in looks.items():
                    with self._times.of(name):
                        look.on_frame(scene)
            if looks:
                self._bursts.append(Look("", FIRST, seconds[0], seconds[-1], stream))
                self._sparse += self._bursts[-1:] * (samples < BURST_SAMPLES)
            for name, look in looks.items():
                with self._times.of(name):
                    self._found[name] += (
                        (track, Span(name, None, seconds[0], seconds[-1], signals, stream=stream, look=FIRST))
                        for track, signals in look.finish().items()
                        if signals
                    )
        self._ends[stream] = self._media.measurements().video_seconds or 0.0

    def _close_look(
        self, stream: int, plan: dict[Detector, list[Stretch]], also: Callable[[Scene], None] = lambda _: None
    ) -> None:
        """One decode serves all, and each detector gets its own stretches, from a sampled frame on."""
        if stream in self._ends:
            if not (stretches := _merged(itertools.chain(*plan.values()))):
                return
            self._media.rewind(stream, stretches=None if stretches == [_WHOLE] else stretches)
        schedules = {detector: Schedule(own) for detector, own in plan.items()}
        seen: dict[tuple[Detector, int | None], Stretch] = {}  # a limit or the track's end may cut a stretch short
        for scene in scenes(self._media, stream, self._close_finder, self._times):
            also(scene)
            end = 2 * scene.seconds - next(iter(scene.earlier_seconds), scene.seconds)
            for detector, schedule in schedules.items():
                key = detector, schedule.stretch_at(scene.seconds)
                if key in seen or (key[1] is not None and scene.is_sampled):
                    seen[key] = (seen[key][0] if key in seen else scene.seconds, end)
                    with self._times.of(detector.branch):
                        detector.on_frame(scene)
        length = self._media.measurements().video_seconds or 0.0
        for (detector, _), (start, end) in seen.items():
            self._close[detector.branch, stream].append(stretch := (start, min(end, length)))
            self._searched[stream] += [stretch] * detector.looks_at_faces

    def _deserving(self, detector: Detector) -> list[Span | Look]:
        numbers = {track: number for number, track in enumerate(self._first_finder.tracks)}
        spans = [
            replace(span, track=numbers[track] if track else None)
            for track, span in self._found[detector.branch]
            if track is None or track in numbers
        ]
        if not all(math.isfinite(signal.score) for span in spans for signal in span.signals):
            raise UnsettledError
        is_short = max(self._ends.values()) <= _SHORT_SECONDS
        if is_short and not spans and detector.obstacles:  # what hindered it may pass between the bursts
            return list(self._bursts)
        # The end of a track may cut its last burst short.
        sparse = [b for b in self._sparse if not 0 < self._ends[b.stream] - BURST_SECONDS < b.start_seconds]
        return [*detector.attention.deserving(spans, in_bursts=True), *sparse]

    def _stretches(self, stream: int, detector: Detector, wanted: list[Span | Look] | None) -> list[Stretch]:
        """For its close look: apart, and in order. Without first looks, it wants everything."""
        length = self._ends[stream]
        around = [
            (part.start_seconds - _MARGIN_SECONDS, part.end_seconds + _MARGIN_SECONDS)
            for part in wanted or ()
            if part.stream == stream
        ]
        if wanted is None or (around and length <= _SHORT_SECONDS):
            return [_WHOLE]
        drawn = filter(detector.attention.is_drawn, np.arange(0, length, DRAWN_SECONDS).tolist())
        own = _merged(around + [(min(start, length - DRAWN_SECONDS), start + DRAWN_SECONDS) for start in drawn])
        is_most = own and sum(min(end, length) - start for start, end in own) >= _WHOLE_FROM_SHARE * length
        return [_WHOLE] if is_most else own

    def _was_close(self, detector: str, part: Span | Look) -> bool:
        stretches = self._close.get((detector, part.stream), ())
        return any(start <= part.start_seconds and part.end_seconds <= end for start, end in stretches)

    def _require_no_damage(self) -> None:
        """Skipping may be the cause of damage, or hide how far it reaches."""
        measured = self._media.measurements()
        if measured.needs_every_frame or (measured.problem and measured.problem.code == ErrorCode.DAMAGED):
            raise UnsettledError


def _merged(stretches: Iterable[Stretch]) -> list[Stretch]:
    """What stays apart is so far apart that no detector joins it in one span."""
    merged: list[Stretch] = []
    for start, end in sorted(stretches):
        if merged and start <= merged[-1][1] + APART_SECONDS:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((max(0.0, start), end))
    return merged
