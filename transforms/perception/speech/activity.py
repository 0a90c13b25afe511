"""Telling speech from silence, tones, noise and music, 32 ms at a time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from deepsift.serving.locators import voice_activity
from deepsift.transforms.common.arrays import Samples
from deepsift.transforms.media.values import SAMPLE_RATE
from deepsift.transforms.perception.speech.echo import DrySound

STEP_SAMPLES = 512
STEP_SECONDS = STEP_SAMPLES / SAMPLE_RATE

_CONTEXT_SAMPLES = 64
_START_ABOVE, _STOP_BELOW = 0.6, 0.35
_PEAK, _MAX_GAIN = 0.5, 300


class Step(NamedTuple):
    seconds: float
    samples: Samples
    is_speech: bool
    chance: float
    echo_seconds: float


def steps(sounds: Iterable[DrySound]) -> Iterator[Step]:
    hidden = cell = np.zeros((1, 1, 128), np.float32)
    carried = np.zeros(_CONTEXT_SAMPLES, np.float32)
    speaking = False
    for sound in sounds:
        start_seconds = sound.start_seconds - (len(carried) - _CONTEXT_SAMPLES) / SAMPLE_RATE
        samples = np.concatenate([carried, sound.samples])
        count = (len(samples) - _CONTEXT_SAMPLES) // STEP_SAMPLES
        carried = samples[count * STEP_SAMPLES :]
        if not count:
            continue
        rows = np.lib.stride_tricks.sliding_window_view(samples, _CONTEXT_SAMPLES + STEP_SAMPLES)[::STEP_SAMPLES]
        # The detector misses quiet speech, and a low volume must not hide a voice.
        gain = np.float32(_PEAK / max(np.abs(samples).max(), _PEAK / _MAX_GAIN))
        chances, hidden, cell = voice_activity().run(None, {"input": rows * gain, "h": hidden, "c": cell})
        for index, chance in enumerate(chances.tolist()):
            speaking = chance > (_STOP_BELOW if speaking else _START_ABOVE)
            seconds = start_seconds + index * STEP_SECONDS
            yield Step(seconds, rows[index, _CONTEXT_SAMPLES:], speaking, chance, sound.echo_seconds)
