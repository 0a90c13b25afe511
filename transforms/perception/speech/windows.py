"""Speech in windows of a few seconds, with the pauses and the loudness taken out.

Both give a corpus away, so a model that saw them would learn the corpus instead of the forgery.
"""

import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from deepsift.transforms.common.arrays import Array, Samples
from deepsift.transforms.media.values import Sound
from deepsift.transforms.perception.speech.activity import STEP_SECONDS, Step, steps
from deepsift.transforms.perception.speech.echo import without_echoes

MIN_SECONDS = 0.75

_WINDOW_STEPS = 125  # four seconds
_SHORTEST_TAIL_STEPS = 60  # a shorter rest joins the window before it
_KEPT_PAUSE_STEPS = 8
_LEAD_IN_STEPS = 2  # the detector notices a word slightly after it begins
_BREAK_SECONDS = 5.0
_LOUDNESS = 0.05


@dataclass(frozen=True)
class SpeechWindow:
    samples: Samples
    step_seconds: Array  # when each 32 ms of the samples was said
    chance: float = 0.0  # of speech, in the voice detector's median step
    echo_seconds: float = 0.0  # as in `DrySound`

    @property
    def start_seconds(self) -> float:
        return float(self.step_seconds[0])

    @property
    def end_seconds(self) -> float:
        return float(self.step_seconds[-1]) + STEP_SECONDS

    @property
    def spoken_seconds(self) -> float:
        return len(self.step_seconds) * STEP_SECONDS

    def upload_seconds(self, window_seconds: Array) -> Array:
        """Times within the samples, as times within the upload."""
        step = (window_seconds // STEP_SECONDS).astype(int).clip(0, len(self.step_seconds) - 1)
        return np.asarray(self.step_seconds[step] + window_seconds - step * STEP_SECONDS)


def speech_windows(sounds: Iterable[Sound]) -> Iterator[SpeechWindow]:
    """All speech, in order. A window is under `MIN_SECONDS` only if nothing is said near it."""
    waiting: list[Step] = []
    for step in _without_long_pauses(steps(without_echoes(sounds))):
        if waiting and step.seconds - waiting[-1].seconds > _BREAK_SECONDS:
            yield _window(waiting)
            waiting = []
        waiting.append(step)
        if len(waiting) == _WINDOW_STEPS + _SHORTEST_TAIL_STEPS:
            yield _window(waiting[:_WINDOW_STEPS])
            waiting = waiting[_WINDOW_STEPS:]
    if waiting:
        yield _window(waiting)


def at_standard_loudness(samples: Samples) -> Samples:
    centred = samples - samples.mean()
    return np.asarray(centred * (_LOUDNESS / max(float(centred.std()), 1e-6)), np.float32)


def _without_long_pauses(all_steps: Iterable[Step]) -> Iterator[Step]:
    pause: list[Step] = []
    is_brief = False
    for step in all_steps:
        if step.is_speech:
            yield from pause if is_brief else pause[-_LEAD_IN_STEPS:]
            yield step
            pause, is_brief = [], True
        else:
            is_brief &= len(pause) < _KEPT_PAUSE_STEPS
            pause = [*pause[-_KEPT_PAUSE_STEPS:], step]


def _window(spoken: list[Step]) -> SpeechWindow:
    samples = np.concatenate([step.samples for step in spoken])
    chance = statistics.median(step.chance for step in spoken)
    seconds, echo_seconds = np.array([step.seconds for step in spoken]), max(step.echo_seconds for step in spoken)
    return SpeechWindow(at_standard_loudness(samples), seconds, chance, echo_seconds)
