"""The speech branch: each window through the two CNNs and the encoder's probes."""

from deepsift.serving.backend import Backend, Tensors
from deepsift.transforms.detectors.speech.spectrogram import spectrogram_image
from deepsift.transforms.perception.speech.windows import MIN_SECONDS, SpeechWindow
from deepsift.transforms.results.record import Branch, Signal, Span
from deepsift.transforms.signals import signals_from

_BLIP_SECONDS = 0.3
# Snatches of an instrument can pass the voice detector, so the encoder must hear speech too.
_SPEECH_FROM, _SNATCH_FROM, _SNATCH_SECONDS = 0.05, 0.5, 1.0


class SpeechBranch:
    def __init__(self, models: Backend) -> None:
        self._models = models
        self.spans: list[Span] = []
        self.reason: str | None = "no_speech"  # why there is no span

    def hear(self, window: SpeechWindow) -> Tensors | None:
        """Score a window, and give the encoder's outputs for the lip branch. None if it cannot be judged."""
        if window.spoken_seconds < _BLIP_SECONDS:
            return None
        encoded = encode(window, self._models)
        if encoded["speech"].item() < (_SPEECH_FROM if window.spoken_seconds >= _SNATCH_SECONDS else _SNATCH_FROM):
            return None
        if window.spoken_seconds < MIN_SECONDS:
            self.reason = None if self.spans else "too_short"
            return None
        signals = score_window(window, encoded, self._models)
        self.spans.append(Span(Branch.SPEECH, None, window.start_seconds, window.end_seconds, signals))
        self.reason = None
        return encoded


def encode(window: SpeechWindow, models: Backend) -> Tensors:
    return models.run("speech_encoder", samples=window.samples[None])


def score_window(window: SpeechWindow, encoded: Tensors, models: Backend) -> list[Signal]:
    probes = models.run("speech_probe", statistics=encoded["statistics"])
    cnn = models.run("speech_cnn", spectrograms=spectrogram_image(window.samples)[None])
    texture = models.run("speech_texture", samples=window.samples[None])
    return signals_from(
        speech_cnn=cnn["logit"].item(),
        speech_neural=probes["neural"].item(),
        speech_vocoder=probes["vocoder"].item(),
        speech_texture_neural=texture["neural"].item(),
        speech_texture_vocoder=texture["vocoder"].item(),
    )
