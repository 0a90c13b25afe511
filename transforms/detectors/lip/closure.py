"""Phoneme-viseme mismatch: the lips must close near every M, B and P."""

from typing import NamedTuple

import numpy as np

from deepsift.transforms.detectors.lip.motion import STEP_SECONDS, Motion
from deepsift.transforms.detectors.lip.mouth import OPENING
from deepsift.transforms.detectors.lip.voice import Utterance
from deepsift.transforms.perception.speech.phonemes import LIPS_CLOSED

_NEAR_SECONDS = 0.06
_MISSED_FROM, _LOGITS_PER_OPENNESS = 0.5, 8
_CONFIRMED_BELOW = -0.5  # standard deviations of the expected opening


class Closure(NamedTuple):
    start_seconds: float
    end_seconds: float
    openness: float  # the least near the phoneme: 0 is this mouth closed, 1 is wide open

    @property
    def logit(self) -> float:
        """Above zero, the closure was missed."""
        return _LOGITS_PER_OPENNESS * (min(self.openness, 1.0) - _MISSED_FROM)


def closures(utterance: Utterance, motion: Motion, offset_seconds: float) -> list[Closure]:
    openings = motion.measures[:, OPENING]
    closed, wide = np.quantile(openings[motion.is_seen], [0.05, 0.9])
    expected = utterance.expected[:, OPENING] / (utterance.expected[:, OPENING].std() + 1e-6)
    found = []
    for phone in utterance.phones:
        during = (utterance.seconds >= phone.start_seconds) & (utterance.seconds <= phone.end_seconds)
        # The recogniser hears many an M that is not there, so the voice's own prediction must agree.
        if phone.viseme != LIPS_CLOSED or expected[during].min(initial=0) > _CONFIRMED_BELOW:
            continue
        start, end = phone.start_seconds + offset_seconds, phone.end_seconds + offset_seconds
        seen, steps = motion.steps_at(np.arange(start - _NEAR_SECONDS, end + _NEAR_SECONDS, STEP_SECONDS))
        if seen.all():
            found.append(Closure(start, end, float((openings[steps].min() - closed) / (wide - closed + 1e-6))))
    return found
