"""How well a mouth moves as its sound says it should, at the best constant offset."""

from typing import NamedTuple

import numpy as np

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.detectors.lip.motion import STEP_SECONDS, Motion
from deepsift.transforms.detectors.lip.mouth import LIP_MEASURES, OPENING
from deepsift.transforms.detectors.lip.voice import Utterance

MAX_OFFSET_SECONDS = 1.2

# Uploads are often off by 200 ms, and lips lead their sound by up to 80 ms on their own.
_USUAL_OFFSET_SECONDS, _DRIFT_SECONDS = 0.29, 0.09
# In standard errors of the correlation. Any sound fits somewhere by chance, so an unusual offset needs
# more, and the more the larger it is.
_FITS_FROM_ERRORS, _UNUSUAL_FROM_ERRORS = 3.4, (4.0, 4.4)
_MIN_STEPS = 40  # 0.8 s of speech with the face in view
_MIN_MOVEMENT, _MIN_FITTING_MOVEMENT = 0.003, 0.001  # of the opening, as a share of the face
_PLAIN_MOVEMENT = 0.004
_FITS_FROM, _EVEN_CORRELATION, _LOGITS_PER_CORRELATION = 0.26, 0.33, 10


class Match(NamedTuple):
    correlation: float
    offset_seconds: float  # how much later than the sound the picture is
    steps: int = _MIN_STEPS  # of speech with the mouth in view

    @property
    def fits(self) -> bool:
        return bool(self.correlation >= max(_FITS_FROM, _FITS_FROM_ERRORS / np.sqrt(self.steps)))

    @property
    def misfits(self) -> bool:
        """A fair correlation over too little speech neither fits nor misfits."""
        return self.correlation < _FITS_FROM


def is_talking(utterance: Utterance, motion: Motion, match: Match) -> bool:
    """Whether the mouth moves in most of the speech. A smile or a gasp is not enough.

    Some people move their lips no more than a listener does. They count only if that fits the sound.
    """
    return _movement(utterance, motion, match) >= (_MIN_FITTING_MOVEMENT if match.fits else _MIN_MOVEMENT)


def sync_logit(utterance: Utterance, motion: Motion, match: Match) -> float:
    """Lips that barely move are mostly the landmarks' jitter, which fits no sound, so their misfit counts for less."""
    logit = _LOGITS_PER_CORRELATION * (_EVEN_CORRELATION - match.correlation)
    if match.fits or logit < 0:
        return logit
    trust = np.interp(_movement(utterance, motion, match), [_MIN_MOVEMENT, _PLAIN_MOVEMENT], [0, 1])
    return logit * float(trust)


def _movement(utterance: Utterance, motion: Motion, match: Match) -> float:
    _, steps = motion.steps_at(utterance.seconds + match.offset_seconds)
    seconds = np.array_split(motion.changes[steps, OPENING], max(1, round(len(steps) * STEP_SECONDS)))
    return float(np.median([part.std() for part in seconds]))


def best_match(utterance: Utterance, motion: Motion, earlier_offset: float = 0.0) -> Match | None:
    """`earlier_offset` is the last one that fitted in this upload, which counts as usual from then on."""
    reach = round(MAX_OFFSET_SECONDS / STEP_SECONDS)
    offsets = STEP_SECONDS * np.arange(-reach, reach + 1)
    correlations, counts = _correlations(utterance, motion, offsets)
    significance = correlations * np.sqrt(counts)
    is_usual = (np.abs(offsets) <= _USUAL_OFFSET_SECONDS) | (np.abs(offsets - earlier_offset) <= _DRIFT_SECONDS)
    needed = np.interp(np.abs(offsets), [_USUAL_OFFSET_SECONDS, MAX_OFFSET_SECONDS], _UNUSUAL_FROM_ERRORS)
    believed = np.flatnonzero((counts >= _MIN_STEPS) & (is_usual | (significance >= needed)))
    if not len(believed):
        return None
    best = believed[significance[believed].argmax()]
    return Match(float(correlations[best]), float(offsets[best]), int(counts[best]))


def _correlations(utterance: Utterance, motion: Motion, offsets: Array) -> tuple[Array, Array]:
    """For each offset, the mean correlation of the lips' measures, and the number of steps that it rests on."""
    seen, steps = motion.steps_at(utterance.seconds + offsets[:, None])
    actual = np.zeros((*seen.shape, LIP_MEASURES), np.float32)
    actual[seen] = motion.changes[steps, :LIP_MEASURES]
    counts = seen.sum(axis=1)
    weights = (seen / counts.clip(min=1)[:, None]).astype(np.float32)[:, None]

    def covariance(first: Array, second: Array) -> Array:
        return np.asarray(weights @ (first * second) - (weights @ first) * (weights @ second))

    expected = utterance.expected
    spreads = np.sqrt((covariance(actual, actual) * covariance(expected, expected)).clip(min=0))
    return (covariance(actual, expected) / (spreads + 1e-9)).mean(axis=(1, 2)), counts


def standardised(series: Array) -> Array:
    return np.asarray((series - series.mean(axis=0)) / (series.std(axis=0) + 1e-6), np.float32)
