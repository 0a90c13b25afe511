"""Labelled speech, and the synthetic speech that is made from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from deepsift.training.files import is_still, read_sound
from deepsift.training.labels import Example
from deepsift.training.loop import Random
from deepsift.training.sampling import balanced_weights
from deepsift.training.speech.degrade import degrade
from deepsift.training.workspace import Workspace
from deepsift.transforms.common.arrays import Samples
from deepsift.transforms.media.values import SAMPLE_RATE, Sound
from deepsift.transforms.perception.speech.windows import MIN_SECONDS, SpeechWindow, speech_windows

TEXT_TO_SPEECH = "text_to_speech"

_EXCERPT_SECONDS = (2.0, 4.0)
_UNTOUCHED_SHARE = 0.2


@dataclass(frozen=True)
class Recording:
    example: Example
    samples: Samples


def spoken_part(path: Path) -> Samples:
    """A file's sound from its first word to its last; empty without enough speech."""
    samples = read_sound(path)
    if not (windows := list(_judged_windows(samples))):
        return samples[:0]
    start, end = windows[0].start_seconds - 0.2, windows[-1].end_seconds + 0.1
    return samples[max(0, round(start * SAMPLE_RATE)) : round(end * SAMPLE_RATE)]


def load_speech(examples: Sequence[Example], workspace: Workspace) -> list[Recording]:
    clips = [example for example in examples if not is_still(example.path)]
    sounds = workspace.prepare_each(spoken_part, [clip.path for clip in clips])
    return [Recording(clip, samples) for clip, samples in zip(clips, sounds, strict=True) if len(samples)]


def excerpts(recordings: Sequence[Recording], count: int, rng: Random) -> list[Samples]:
    """Random stretches. A speaker counts by the root of their number of recordings."""
    if not recordings:
        return []
    weights, chosen = balanced_weights([1] * len(recordings), [r.example.group for r in recordings]), []
    for index in rng.choice(len(recordings), count, p=weights / weights.sum()):
        samples, length = recordings[index].samples, int(rng.uniform(*_EXCERPT_SECONDS) * SAMPLE_RATE)
        start = rng.integers(max(1, len(samples) - length))
        chosen.append(samples[start : start + length])
    return chosen


def synthesise(kind: str, source: Samples, rng: Random) -> Samples:
    """A resynthesis of the genuine source, or for text to speech a sentence."""
    try:
        from deepsift.training.speech.vocoders import VOCODERS
        from deepsift.training.speech.voices import spoken_sentence
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"{error}: synthesising speech needs the 'train' extra of deepsift") from error
    return spoken_sentence(rng) if kind == TEXT_TO_SPEECH else VOCODERS[kind](source, rng)


def first_window(samples: Samples) -> SpeechWindow | None:
    return next(_judged_windows(samples), None)


def as_scanned(samples: Samples, rng: Random) -> SpeechWindow | None:
    """The window that a scan would judge, had the sound been through the world."""
    return first_window(samples if rng.random() < _UNTOUCHED_SHARE else degrade(samples, rng))


def _judged_windows(samples: Samples) -> Iterator[SpeechWindow]:
    return (window for window in speech_windows([Sound(0.0, samples)]) if window.spoken_seconds >= MIN_SECONDS)
