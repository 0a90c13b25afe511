"""How well a mouth moves as its sound says it should, at the best constant offset."""

from typing import NamedTuple

import numpy as np

from deepsift.transforms.arrays import Array
from deepsift.transforms.detectors.lip.motion import STEP_SECONDS, Motion
from deepsift.transforms.detectors.lip.mouth import LIP_MEASURES, OPENING
from deepsift.transforms.detectors.lip.voice import Utterance

# Uploads are often off by 200 ms, and lips lead their sound by up to 80 ms on their own.
MAX_OFFSET_SECONDS = 0.28

_MIN_STEPS = 40  # 0.8 s of speech with the face in view
_MIN_MOVEMENT, _MIN_FITTING_MOVEMENT = 0.003, 0.001  # of the opening, as a share of the face
_PLAIN_MOVEMENT = 0.004
_EVEN_CORRELATION, _LOGITS_PER_CORRELATION = 0.33, 10


class Match(NamedTuple):
    correlation: float
    offset_seconds: float  # how much later than the sound the picture is

    @property
    def fits(self) -> bool:
        return self.correlation >= _EVEN_CORRELATION


def is_talking(utterance: Utterance, motion: Motion, match: Match) -> bool:
    """Whether the mouth moves in most of the speech. A smile or a gasp is not enough.

    Some people move their lips no more than a listener does. They count only if that fits the sound.
    """
    return _movement(utterance, motion) >= (_MIN_FITTING_MOVEMENT if match.fits else _MIN_MOVEMENT)


def sync_logit(utterance: Utterance, motion: Motion, match: Match) -> float:
    """Lips that barely move are mostly the landmarks' jitter, which fits no sound, so their misfit counts for less."""
    logit = _LOGITS_PER_CORRELATION * (_EVEN_CORRELATION - match.correlation)
    if match.fits:
        return logit
    trust = np.interp(_movement(utterance, motion), [_MIN_MOVEMENT, _PLAIN_MOVEMENT], [0, 1])
    return logit * float(trust)


def _movement(utterance: Utterance, motion: Motion) -> float:
    _, steps = motion.steps_at(utterance.seconds)
    if len(steps) < _MIN_STEPS:
        return 0.0
    seconds = np.array_split(motion.changes[steps, OPENING], max(1, round(len(steps) * STEP_SECONDS)))
    return float(np.median([part.std() for part in seconds]))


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
