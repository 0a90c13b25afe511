"""The face detector: each track's crops, scored a few seconds at a time."""

import collections
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.common.record import Abstention, Record, Signal, Span
from deepsift.transforms.detectors import heads
from deepsift.transforms.detectors.attention import APART_SECONDS
from deepsift.transforms.detectors.face.first_look import FaceFirstLook
from deepsift.transforms.detectors.face.motion import frames_in_a_row
from deepsift.transforms.detectors.face.samples import Sample, despite_grain, sample_of, span_signals
from deepsift.transforms.detectors.face.scoring import SPAN_CROPS
from deepsift.transforms.detectors.face.views import COVERED
from deepsift.transforms.detectors.interface import Cost, Detector, Explanation, Findings
from deepsift.transforms.perception.faces.sampling import SECONDS_PER_SAMPLE
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.perception.scenes import Scene
from deepsift.transforms.perception.summary import Perceived

_AUGMENT = "augment"  # score each track five times, shifted and flipped
_NEIGHBOURS = 2  # frames on each side of a sampled one, under test-time augmentation
_SHORTEST_TAIL_CROPS = 6  # a shorter rest joins the span before it
_LONGEST_SAMPLE_SECONDS = 0.5  # the time that a face was out of view is no evidence
_FEWEST_BETWEEN_OBSTACLES = 3  # fewer samples are most often frames in which the obstacle was missed
_FLIP_SEED = 11
_SMALL_FACE_PIXELS = 100


class _Scored(NamedTuple):
    track: Track
    start_seconds: float
    end_seconds: float
    signals: list[Signal]
    samples: int


class FaceDetector(Detector):
    """Holds at most a span and a half of crops for each track."""

    branch = "face"
    networks = ("face_encoder", "face_track", "face_transformer")
    looks_at_faces = True
    cost = Cost(video_second=0.08, megapixel_second=0.01, still=0.11)
    switches = (_AUGMENT,)
    explanation = Explanation(
        "a face shows traces of having been swapped or redrawn",
        "Beauty filters, heavy make-up and hard compression leave similar traces.",
    )
    reasons: ClassVar = {
        "face_manipulated": explanation,
        "face_generated": Explanation(
            "a face looks drawn by a generator, as in today's swaps, lip-syncs and talking heads",
            "Enlarging or restoring a genuine face with AI leaves the same traces.",
        ),
        "face_learnt": Explanation("a face resembles forgeries that moderators confirmed", heads.OTHER_CAUSES),
    }
    # A frame that is grabbed from genuine video can reach these, far above any photograph.
    image_floors: ClassVar = {"face_manipulated": 4.1, "face_generated": 5.4}
    signals: ClassVar = {
        "face_weighting": "Traces of a pasted face",
        "face_gru": "Traces of a pasted face, followed through time",
        "face_transformer": "Part of the face at odds with the rest",
        "face_weighting_decoded": "Traces of an AI generator in the face",
        "face_transformer_decoded": "Eyes, teeth and skin as an AI generator draws them",
        "face_close_up": "Traces of pasting in the lower face",
        "face_close_up_decoded": "Traces of an AI generator in the lower face",
        "face_jitter": "The skin changes much from frame to frame, but little over time",
        "face_learnt": "Likeness to the forged faces that moderators confirmed",
    }

    def __init__(self, models: Backend, settings: Mapping[str, Any]) -> None:
        super().__init__(models, settings)
        self._augment = settings.get(_AUGMENT, False)
        self._flips = [False]
        if self._augment:
            self._flips = (np.random.default_rng(_FLIP_SEED).random(2 * _NEIGHBOURS + 1) < 0.5).tolist()
        self._waiting: dict[Track, list[Sample]] = collections.defaultdict(list)
        self._latest: list[Sample] = []
        self._last_seconds = 0.0
        self._scored: list[_Scored] = []
        self._withheld: set[str] = set()
        self._once_skipped: set[Track] = set()

    def first_look(self) -> FaceFirstLook:
        return FaceFirstLook(self)

    def on_frame(self, scene: Scene) -> None:
        if not self.attention.is_thorough and scene.seconds - self._last_seconds > APART_SECONDS:
            self._score_tracks(list(self._waiting))  # no span may claim the seconds between two close looks
        self._last_seconds = scene.seconds
        for latest in self._latest:
            if len(latest.crops) < len(self._flips):
                latest.add(scene.picture)
        if not scene.is_sampled:
            return
        faces, self._latest = scene.faces, []
        self._score_ended_tracks()
        earlier = [scene.earlier(back) for back in range(_NEIGHBOURS, 0, -1)] if self._augment and faces else []
        run = frames_in_a_row(scene) if faces else []
        for track in faces:
            sample = sample_of(scene, track, run, self._waiting.get(track, []), self.settings, earlier)
            if isinstance(sample, str):
                self._once_skipped.add(track)
                self.obstacles[sample] += 1
                continue
            (waiting := self._waiting[track]).append(sample)
            self._latest.append(sample)
            if len(waiting) == SPAN_CROPS + _SHORTEST_TAIL_CROPS:
                self._score(track, waiting[:SPAN_CROPS], waiting[SPAN_CROPS].seconds)
                del waiting[:SPAN_CROPS]

    def finish(self, perceived: Perceived) -> Findings:
        self._score_ended_tracks()
        spans = []
        for track, start, end, signals, samples in self._scored:
            end = min(end, perceived.video_seconds)
            seen = min(end - start, samples * _LONGEST_SAMPLE_SECONDS)
            spans.append(Span(self.branch, perceived.track_numbers[track], start, end, signals, seen, track.stream))
        commonest = self.commonest_obstacle or COVERED
        never_given = self._withheld - {signal.name for span in spans for signal in span.signals}
        abstentions = [Abstention(self.branch, "face_grainy", name) for name in sorted(never_given)]
        return Findings(spans, abstentions + self.abstain(perceived.why_no_face or (None if spans else commonest)))

    @classmethod
    def caveats(cls, record: Record) -> list[str]:
        worst = max(record.faces, key=lambda face: face.score or 0, default=None)
        is_small = worst is not None and worst.box.height < _SMALL_FACE_PIXELS
        return ["The face is small, which makes its score less reliable."] if is_small else []

    def _score_ended_tracks(self) -> None:
        self._score_tracks([track for track in self._waiting if track.has_ended])

    def _score_tracks(self, tracks: list[Track]) -> None:
        for track in tracks:
            waiting = self._waiting.pop(track)
            if track.is_confirmed and (track not in self._once_skipped or len(waiting) >= _FEWEST_BETWEEN_OBSTACLES):
                self._score(track, waiting, waiting[-1].seconds + SECONDS_PER_SAMPLE)

    def _score(self, track: Track, samples: list[Sample], end_seconds: float) -> None:
        signals = span_signals(samples, self._flips, self.models, self.settings)
        kept = despite_grain(signals, samples)
        self._withheld |= {signal.name for signal in signals if signal not in kept}
        self._scored.append(_Scored(track, samples[0].seconds, end_seconds, kept, len(samples)))
