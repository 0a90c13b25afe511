"""The face branch: crops of each track through the face weighting and the GRU, and a few through the transformer."""

import collections
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces.crops import face_crop
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.results.record import Branch, Signal, Span
from deepsift.transforms.signals import signals_from

SECONDS_PER_CROP = 1 / 3
SPAN_CROPS = 12
NEIGHBOURS = 2  # frames on each side of a sampled one, under test-time augmentation

_MIN_CROPS = 2  # a face seen only once is most often no face
_SHORTEST_TAIL_CROPS = 6  # a shorter rest joins the span before it
_BATCH = 4
_TRANSFORMER_CROPS = 2  # each costs five times as much as in the encoder
_FLIP_SEED = 11


class _Sighting(NamedTuple):
    seconds: float
    landmarks: Array
    crops: list[Image]  # one for each of the shifted sequences


class FaceBranch:
    """Takes sightings as they come, and holds at most a span and a half of crops for each track."""

    def __init__(self, models: Backend, *, augment: bool = False) -> None:
        self._models, self.augment = models, augment
        self._flips = np.random.default_rng(_FLIP_SEED).random(2 * NEIGHBOURS + 1) < 0.5 if augment else [False]
        self._waiting: dict[Track, list[_Sighting]] = collections.defaultdict(list)
        self._incomplete: list[_Sighting] = []
        self._scored: list[tuple[Track, float, float, list[Signal]]] = []

    def see(self, faces: Mapping[Track, Array], seconds: float, pictures: Sequence[Picture]) -> None:
        """`pictures` ends with the sampled frame. Under augmentation, the frames before it come first."""
        self._incomplete = []
        for track, landmarks in faces.items():
            waiting = self._waiting[track]
            waiting.append(_Sighting(seconds, landmarks, [face_crop(picture, landmarks) for picture in pictures]))
            self._incomplete.append(waiting[-1])
            if len(waiting) == SPAN_CROPS + _SHORTEST_TAIL_CROPS:
                self._score(track, waiting[:SPAN_CROPS], waiting[SPAN_CROPS].seconds)
                del waiting[:SPAN_CROPS]

    @property
    def wants_next_frame(self) -> bool:
        return any(len(sighting.crops) < len(self._flips) for sighting in self._incomplete)

    def see_next_frame(self, picture: Picture) -> None:
        for sighting in self._incomplete:
            sighting.crops.append(face_crop(picture, sighting.landmarks))

    def end(self, track: Track) -> None:
        if len(waiting := self._waiting.pop(track)) >= _MIN_CROPS:
            self._score(track, waiting, waiting[-1].seconds + SECONDS_PER_CROP)

    @property
    def scored_tracks(self) -> list[Track]:
        return sorted(dict.fromkeys(track for track, *_ in self._scored), key=lambda track: track.start_seconds)

    def spans(self, numbers: Mapping[Track, int], video_seconds: float) -> list[Span]:
        return [
            Span(Branch.FACE, numbers[track], start, min(end, video_seconds), signals)
            for track, start, end, signals in self._scored
        ]

    def _score(self, track: Track, sightings: list[_Sighting], end_seconds: float) -> None:
        by_sequence = []
        for shift, flip in enumerate(self._flips):
            crops = np.stack([sighting.crops[min(shift, len(sighting.crops) - 1)] for sighting in sightings])
            crops = crops[:, :, ::-1].copy() if flip else crops
            by_sequence.append(score_crops(crops, self._models))
        signals = [
            Signal(same[0].name, float(np.mean([s.score for s in same]))) for same in zip(*by_sequence, strict=True)
        ]
        self._scored.append((track, sightings[0].seconds, end_seconds, signals))


def score_crops(crops: Array, models: Backend) -> list[Signal]:
    """The signals for successive crops of one face."""
    batches = (crops[start : start + _BATCH] for start in range(0, len(crops), _BATCH))
    features = np.concatenate([models.run("face_encoder", crops=batch)["features"] for batch in batches])
    logits = models.run("face_track", features=features[None])
    few = [part[len(part) // 2] for part in np.array_split(crops, min(_TRANSFORMER_CROPS, len(crops)))]
    return signals_from(
        face_weighting=logits["weighted"].item(),
        face_gru=logits["recurrent"].item(),
        face_transformer=models.run("face_transformer", crops=np.stack(few))["logit"].mean().item(),
    )
