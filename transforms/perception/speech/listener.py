"""Speech as detectors get it: windows in which the voice detector is sure of a voice, or the encoder agrees."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from deepsift.serving.backend import Backend, Tensors
from deepsift.transforms.media.values import Sound
from deepsift.transforms.perception.speech.phonemes import Phone, find_phones
from deepsift.transforms.perception.speech.windows import MIN_SECONDS, SpeechWindow, speech_windows

_BLIP_SECONDS = 0.3
# Snatches of an instrument can pass the voice detector, so unless that is sure, the encoder must find speech too.
_SURE_FROM, _SURE_SECONDS = 0.95, 1.5
_SPEECH_FROM, _SNATCH_FROM, _SNATCH_SECONDS = 0.05, 0.5, 1.0


@dataclass(frozen=True)
class Speech:
    """What is costly about a window is computed when a detector first asks for it."""

    window: SpeechWindow
    models: Backend
    stream: int = 0
    known: Tensors = field(default_factory=dict)  # `encoded`, once it is

    @property
    def encoded(self) -> Tensors:
        """The speech encoder's outputs."""
        if not self.known:
            self.known.update(encode(self.window, self.models))
        return self.known

    @cached_property
    def phones(self) -> list[Phone]:
        return find_phones(self.window)


class Listener:
    def __init__(self, models: Backend) -> None:
        self._models = models
        self.why_no_speech: str | None = "no_speech"

    def speech_in(self, sounds: Iterable[Sound], stream: int) -> Iterator[Speech]:
        for window in speech_windows(sounds):
            speech = Speech(window, self._models, stream)
            if window.spoken_seconds < (_BLIP_SECONDS if self.why_no_speech else MIN_SECONDS) or not _is_voice(speech):
                continue
            if window.spoken_seconds < MIN_SECONDS:
                self.why_no_speech = self.why_no_speech and "too_short"
            else:
                self.why_no_speech = None
                yield speech


def _is_voice(speech: Speech) -> bool:
    seconds = speech.window.spoken_seconds
    if seconds >= _SURE_SECONDS and speech.window.chance >= _SURE_FROM:
        return True
    return bool(speech.encoded["speech"].item() >= (_SPEECH_FROM if seconds >= _SNATCH_SECONDS else _SNATCH_FROM))


def encode(window: SpeechWindow, models: Backend) -> Tensors:
    return models.run("speech_encoder", samples=window.samples[None])
