"""Speech as detectors get it: windows in which both the voice detector and the encoder find a voice."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from deepsift.serving.backend import Backend, Tensors
from deepsift.transforms.media.values import Sound
from deepsift.transforms.perception.speech.phonemes import Phone, find_phones
from deepsift.transforms.perception.speech.windows import MIN_SECONDS, SpeechWindow, speech_windows

_BLIP_SECONDS = 0.3
# Snatches of an instrument can pass the voice detector, so the encoder must find speech too.
_SPEECH_FROM, _SNATCH_FROM, _SNATCH_SECONDS = 0.05, 0.5, 1.0


@dataclass(frozen=True)
class Speech:
    window: SpeechWindow
    encoded: Tensors  # the speech encoder's outputs
    stream: int = 0

    @cached_property
    def phones(self) -> list[Phone]:
        return find_phones(self.window)


class Listener:
    def __init__(self, models: Backend) -> None:
        self._models = models
        self.why_no_speech: str | None = "no_speech"

    def speech_in(self, sounds: Iterable[Sound], stream: int) -> Iterator[Speech]:
        for window in speech_windows(sounds):
            if window.spoken_seconds < _BLIP_SECONDS:
                continue
            encoded = encode(window, self._models)
            if encoded["speech"].item() < (_SPEECH_FROM if window.spoken_seconds >= _SNATCH_SECONDS else _SNATCH_FROM):
                continue
            if window.spoken_seconds < MIN_SECONDS:
                self.why_no_speech = self.why_no_speech and "too_short"
            else:
                self.why_no_speech = None
                yield Speech(window, encoded, stream)


def encode(window: SpeechWindow, models: Backend) -> Tensors:
    return models.run("speech_encoder", samples=window.samples[None])
