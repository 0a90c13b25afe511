"""The face detector: each track's crops, scored a few seconds at a time."""

import collections
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.detectors.face.flicker import change_at, flicker_signals, frames_in_a_row
from deepsift.transforms.detectors.face.scoring import SPAN_CROPS, score_crops
from deepsift.transforms.detectors.interface import Detector, Explanation, Findings
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces.change import Change
from deepsift.transforms.perception.faces.cover import Cover, cut_uncovered
from deepsift.transforms.perception.faces.crops import FACE_PIXELS, face_square
from deepsift.transforms.perception.faces.sampling import SECONDS_PER_SAMPLE
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.perception.scenes import Scene
from deepsift.transforms.perception.summary import Perceived
from deepsift.transforms.results.record import Record, Signal, Span

if TYPE_CHECKING:
    from deepsift.transforms.detectors.evidence import Case, Figure

_NEIGHBOURS = 2  # frames on each side of a sampled one, under test-time augmentation
_SHORTEST_TAIL_CROPS = 6  # a shorter rest joins the span before it
_LONGEST_SIGHTING_SECONDS = 0.5  # the time that a face was out of view is no evidence
_FEWEST_BETWEEN_COVERS = 3  # fewer sightings are most often frames in which the cover was missed
_FLIP_SEED = 11
_SMALL_FACE_PIXELS = 100


class _Sighting(NamedTuple):
    seconds: float
    landmarks: Array
    cover: Cover
    change: Change | None
    crops: list[Image]  # one for each of the shifted sequences

    def add(self, picture: Picture) -> None:
        self.crops.append(cut_uncovered(picture, face_square(self.landmarks), FACE_PIXELS, self.cover))


class _Scored(NamedTuple):
    track: Track
    start_seconds: float
    end_seconds: float
    signals: list[Signal]
    sightings: int


class FaceDetector(Detector):
    """Holds at most a span and a half of crops for each track."""

    branch = "face"
    explanation = Explanation(
        "a face shows traces of having been swapped or redrawn",
        "Beauty filters, heavy make-up and hard compression leave similar traces.",
    )
    reasons: ClassVar = {
        "face_manipulated": explanation,
        "face_generated": Explanation(
            "a face looks drawn by a generator, as in today's swaps, lip-syncs and talking heads",
            "AI upscaling and face restoration of genuine video leave the same traces.",
        ),
    }
    signals: ClassVar = {
        "face_weighting": "Traces of blending in the face, weighted by frame",
        "face_gru": "The same traces, followed through time",
        "face_transformer": "Part of the face at odds with the rest",
        "face_weighting_decoded": "Traces of a latent decoder in the face, weighted by frame",
        "face_transformer_decoded": "Eyes, teeth and skin as a latent decoder draws them",
        "face_flicker": "The face's shading jumps between frames more than its surroundings do",
    }

    def __init__(self, models: Backend, settings: Mapping[str, Any]) -> None:
        super().__init__(models, settings)
        self._augment = settings.get("augment", False)
        self._flips = np.random.default_rng(_FLIP_SEED).random(2 * _NEIGHBOURS + 1) < 0.5 if self._augment else [False]
        self._waiting: dict[Track, list[_Sighting]] = collections.defaultdict(list)
        self._latest: list[_Sighting] = []
        self._scored: list[_Scored] = []
        self._once_covered: set[Track] = set()

    def on_frame(self, scene: Scene) -> None:
        for sighting in self._latest:
            if len(sighting.crops) < len(self._flips):
                sighting.add(scene.picture)
        if not scene.is_sampled:
            return
        faces, self._latest = scene.faces, []
        self._score_ended_tracks()
        earlier = [scene.earlier(back) for back in range(_NEIGHBOURS, 0, -1)] if self._augment and faces else []
        run = frames_in_a_row(scene) if faces else []
        for track, cover in scene.covers.items():
            if cover.hides_face:
                self._once_covered.add(track)
                continue
            waiting = self._waiting[track]
            waiting.append(_Sighting(scene.seconds, faces[track], cover, change_at(run, faces[track], cover), []))
            for picture in earlier:
                waiting[-1].add(picture)
            waiting[-1].add(scene.picture)
            self._latest.append(waiting[-1])
            if len(waiting) == SPAN_CROPS + _SHORTEST_TAIL_CROPS:
                self._score(track, waiting[:SPAN_CROPS], waiting[SPAN_CROPS].seconds)
                del waiting[:SPAN_CROPS]

    def finish(self, perceived: Perceived) -> Findings:
        self._score_ended_tracks()
        spans = []
        for track, start, end, signals, sightings in self._scored:
            end = min(end, perceived.video_seconds)
            seen = min(end - start, sightings * _LONGEST_SIGHTING_SECONDS)
            spans.append(Span(self.branch, perceived.track_numbers[track], start, end, signals, seen, track.stream))
        return Findings(spans, self.abstain(perceived.why_no_face or (None if spans else "face_covered")))

    @classmethod
    def caveats(cls, record: Record) -> list[str]:
        worst = max(record.faces, key=lambda face: face.score or 0, default=None)
        is_small = worst is not None and worst.box.height < _SMALL_FACE_PIXELS
        return ["The face is small, which makes its score less reliable."] if is_small else []

    @classmethod
    def figures(cls, case: "Case") -> list["Figure"]:
        from deepsift.transforms.detectors.face.evidence import figures

        return figures(case)

    def _score_ended_tracks(self) -> None:
        for track in [track for track in self._waiting if track.has_ended]:
            waiting = self._waiting.pop(track)
            if track.is_confirmed and (track not in self._once_covered or len(waiting) >= _FEWEST_BETWEEN_COVERS):
                self._score(track, waiting, waiting[-1].seconds + SECONDS_PER_SAMPLE)

    def _score(self, track: Track, sightings: list[_Sighting], end_seconds: float) -> None:
        by_sequence = []
        for shift, flip in enumerate(self._flips):
            crops = np.stack([sighting.crops[min(shift, len(sighting.crops) - 1)] for sighting in sightings])
            crops = crops[:, :, ::-1].copy() if flip else crops
            by_sequence.append(score_crops(crops, self.models, self.settings))
        signals = [
            Signal(same[0].name, float(np.mean([s.score for s in same]))) for same in zip(*by_sequence, strict=True)
        ]
        signals += flicker_signals([sighting.change for sighting in sightings if sighting.change])
        self._scored.append(_Scored(track, sightings[0].seconds, end_seconds, signals, len(sightings)))
