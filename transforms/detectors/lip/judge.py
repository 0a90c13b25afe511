"""The lip detectors, on one utterance and the face that speaks it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.common.record import Signal
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.detectors.lip.affect import affect_logits
from deepsift.transforms.detectors.lip.closure import Closure, closures
from deepsift.transforms.detectors.lip.flicker import flicker_logits
from deepsift.transforms.detectors.lip.look import look_logits, onset_crops
from deepsift.transforms.detectors.lip.motion import STEP_SECONDS, Motion
from deepsift.transforms.detectors.lip.mouth import MOUTH_PIXELS, measure_face, mouth_square
from deepsift.transforms.detectors.lip.synchrony import Match, best_match, is_talking, sync_logit
from deepsift.transforms.detectors.lip.voice import Utterance
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces.change import GreyFace
from deepsift.transforms.perception.faces.cover import Cover, cut_uncovered
from deepsift.transforms.perception.faces.crops import face_square

COVERED = "mouth_covered"

_CAPTIONED_SHARE = 0.25


class MouthView(NamedTuple):
    seconds: float
    measures: Array
    crop: Image
    grey: GreyFace

    @classmethod
    def of(cls, seconds: float, picture: Picture, landmarks: Array, cover: Cover | None = None) -> "MouthView":
        face = face_square(landmarks)
        crop = cut_uncovered(picture, mouth_square(landmarks, face), MOUTH_PIXELS, cover)
        return cls(seconds, measure_face(picture, landmarks, face), crop, GreyFace.of(picture, landmarks, face, cover))


@dataclass(frozen=True)
class Footage:
    views: list[MouthView]

    @cached_property
    def seconds(self) -> Array:
        return np.array([view.seconds for view in self.views])

    @property
    def is_captioned(self) -> bool:
        return sum(view.grey.text is not None for view in self.views) > _CAPTIONED_SHARE * len(self.views)

    @cached_property
    def motion(self) -> Motion:
        return Motion.of(self.seconds, np.array([view.measures for view in self.views]))


@dataclass(frozen=True)
class Judgement:
    signals: list[Signal]
    misses: list[Closure]
    match: Match
    abstentions: dict[str, str] = field(default_factory=dict)  # reasons by signal

    @property
    def judged_seconds(self) -> float:
        """Of speech with the mouth in view."""
        return STEP_SECONDS * self.match.steps


def find_speaker(
    utterance: Utterance, faces: Iterable[Footage], earlier_offset: float = 0.0
) -> tuple[int, Match] | None:
    """Among the faces whose mouths move, the index of the one that fits the sound best."""
    matches = [
        (index, match)
        for index, face in enumerate(faces)
        if (match := best_match(utterance, face.motion, earlier_offset)) and is_talking(utterance, face.motion, match)
    ]
    return max(matches, key=lambda found: found[1], default=None)


def judge(utterance: Utterance, face: Footage, match: Match, models: Backend, settings: Mapping[str, Any]) -> Judgement:
    offset = match.offset_seconds
    logits: dict[str, float] = {}
    abstentions: dict[str, str] = {}
    misses: list[Closure] = []
    # A caption near the mouth disturbs the landmarks. That can spoil a fit, but cannot make one.
    if face.is_captioned and not match.fits:
        abstentions["lip_sync"] = COVERED
    else:
        logits["lip_sync"] = sync_logit(utterance, face.motion, match)
        logits |= affect_logits(utterance, face.motion, offset, models)
        if found := closures(utterance, face.motion, offset) if utterance.is_english else []:
            logits["lip_closure"] = float(np.mean([closure.logit for closure in found]))
            misses = [closure for closure in found if closure.logit > 0]
        else:
            abstentions["lip_closure"] = "no_closed_phoneme" if utterance.is_english else "not_english"
    if crops := onset_crops(
        utterance.phones, offset, face.seconds, [view.crop for view in face.views], settings["visemes"]
    ):
        logits |= look_logits(crops, settings, models)
    else:
        abstentions["lip_look"] = "no_chosen_phoneme"
    start, end = np.searchsorted(face.seconds, utterance.seconds[[0, -1]] + offset)
    if flicker := flicker_logits(face.seconds[start:end], [view.grey for view in face.views[start:end]]):
        logits |= flicker
    else:
        abstentions["lip_flicker"] = "low_frame_rate"
    return Judgement(signals_from(**logits), misses, match, abstentions)
