"""The lip detectors, on one utterance and the face that speaks it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.detectors.lip.affect import affect_logits
from deepsift.transforms.detectors.lip.closure import Closure, closures
from deepsift.transforms.detectors.lip.flicker import GreyFace, flicker_logit
from deepsift.transforms.detectors.lip.look import look_logits, onset_crops
from deepsift.transforms.detectors.lip.motion import STEP_SECONDS, Motion
from deepsift.transforms.detectors.lip.mouth import measure_face, mouth_crop
from deepsift.transforms.detectors.lip.synchrony import Match, best_match, is_talking, sync_logit
from deepsift.transforms.detectors.lip.voice import Utterance
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces.crops import face_square
from deepsift.transforms.results.record import Signal
from deepsift.transforms.signals import signals_from


class MouthView(NamedTuple):
    seconds: float
    measures: Array
    crop: Image
    grey: GreyFace

    @classmethod
    def of(cls, seconds: float, picture: Picture, landmarks: Array) -> "MouthView":
        face = (picture, landmarks, face_square(landmarks))
        return cls(seconds, measure_face(*face), mouth_crop(*face), GreyFace.of(*face))


@dataclass(frozen=True)
class Footage:
    views: list[MouthView]

    @cached_property
    def seconds(self) -> Array:
        return np.array([view.seconds for view in self.views])

    @cached_property
    def motion(self) -> Motion:
        return Motion.of(self.seconds, np.array([view.measures for view in self.views]))


@dataclass(frozen=True)
class Judgement:
    signals: list[Signal]
    misses: list[Closure]
    judged_seconds: float  # of speech with the mouth in view
    abstentions: dict[str, str] = field(default_factory=dict)  # reasons by signal


def find_speaker(utterance: Utterance, faces: Iterable[Footage]) -> tuple[int, Match] | None:
    """Among the faces whose mouths move, the index of the one that fits the sound best."""
    matches = [
        (index, match)
        for index, face in enumerate(faces)
        if (match := best_match(utterance, face.motion)) and is_talking(utterance, face.motion, match)
    ]
    return max(matches, key=lambda found: found[1], default=None)


def judge(utterance: Utterance, face: Footage, match: Match, models: Backend, settings: Mapping[str, Any]) -> Judgement:
    offset, abstentions = match.offset_seconds, {}
    logits = {
        "lip_sync": sync_logit(utterance, face.motion, match),
        **affect_logits(utterance, face.motion, offset, models),
    }
    if crops := onset_crops(
        utterance.phones, offset, face.seconds, [view.crop for view in face.views], settings["visemes"]
    ):
        logits |= look_logits(crops, settings, models)
    else:
        abstentions["lip_look"] = "no_chosen_phoneme"
    start, end = np.searchsorted(face.seconds, utterance.seconds[[0, -1]] + offset)
    if (flicker := flicker_logit(face.seconds[start:end], [view.grey for view in face.views[start:end]])) is not None:
        logits["lip_flicker"] = flicker
    else:
        abstentions["lip_flicker"] = "low_frame_rate"
    found = closures(utterance, face.motion, offset) if utterance.is_english else []
    if found:
        logits["lip_closure"] = float(np.mean([closure.logit for closure in found]))
    else:
        abstentions["lip_closure"] = "no_closed_phoneme" if utterance.is_english else "not_english"
    misses = [closure for closure in found if closure.logit > 0]
    seen, _ = face.motion.steps_at(utterance.seconds + offset)
    return Judgement(signals_from(**logits), misses, STEP_SECONDS * int(seen.sum()), abstentions)
