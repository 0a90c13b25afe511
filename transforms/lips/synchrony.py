"""How well a mouth moves as its sound says it should, at the best constant offset."""

from typing import NamedTuple

import numpy as np

from deepsift.transforms.arrays import Array
from deepsift.transforms.lips.motion import STEP_SECONDS, Motion
from deepsift.transforms.lips.mouth import LIP_MEASURES, OPENING
from deepsift.transforms.lips.voice import Utterance

# Uploads are often off by 200 ms, and lips lead their sound by up to 80 ms on their own.
MAX_OFFSET_SECONDS = 0.28

_MIN_STEPS = 40  # 0.8 s of speech with the face in view
_MIN_MOVEMENT, _MIN_FITTING_MOVEMENT = 0.003, 0.001  # of the opening, as a share of the face
_EVEN_CORRELATION, _LOGITS_PER_CORRELATION = 0.33, 10


class Match(NamedTuple):
    correlation: float
    offset_seconds: float  # how much later than the sound the picture is

    @property
    def fits(self) -> bool:
        return self.correlation >= _EVEN_CORRELATION

    @property
    def logit(self) -> float:
        return _LOGITS_PER_CORRELATION * (_EVEN_CORRELATION - self.correlation)


def is_talking(utterance: Utterance, motion: Motion, match: Match) -> bool:
    """Whether the mouth moves in most of the speech. A smile or a gasp is not enough.

    Some people move their lips no more than a listener does. They count only if that fits the sound.
    """
    _, steps = motion.steps_at(utterance.seconds)
    if len(steps) < _MIN_STEPS:
        return False
    opening = motion.changes[steps, OPENING]
    seconds = np.array_split(opening, max(1, round(len(steps) * STEP_SECONDS)))
    needed = _MIN_FITTING_MOVEMENT if match.fits else _MIN_MOVEMENT
    return bool(np.median([part.std() for part in seconds]) >= needed)


def best_match(utterance: Utterance, motion: Motion) -> Match | None:
    matches = []
    for offset in np.arange(-MAX_OFFSET_SECONDS, MAX_OFFSET_SECONDS + STEP_SECONDS / 2, STEP_SECONDS):
        seen, steps = motion.steps_at(utterance.seconds + offset)
        if len(steps) >= _MIN_STEPS:
            expected, actual = (
                standardised(utterance.expected[seen]),
                standardised(motion.changes[steps, :LIP_MEASURES]),
            )
            matches.append(Match(float((expected * actual).mean()), float(offset)))
    return max(matches, default=None)


def standardised(series: Array) -> Array:
    return np.asarray((series - series.mean(axis=0)) / (series.std(axis=0) + 1e-6), np.float32)
