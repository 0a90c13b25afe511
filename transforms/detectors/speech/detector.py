"""The speech detector: the vocoder's comb, and each window through the two CNNs and the encoder's probes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from deepsift.serving.backend import Backend, Tensors
from deepsift.transforms.common.record import Fact, Signal, Span
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.detectors.interface import Cost, Detector, Explanation, Findings
from deepsift.transforms.detectors.speech.finder import CombFinder
from deepsift.transforms.detectors.speech.spectrogram import spectrogram_image
from deepsift.transforms.media.values import Sound
from deepsift.transforms.perception.speech.listener import Speech
from deepsift.transforms.perception.speech.windows import SpeechWindow
from deepsift.transforms.perception.summary import Perceived

RATE_FACT = "vocoder_frame_rate"

_PLAIN_COMB = 6.0  # deviations; a fainter comb may be chance, so its rate is not stated
_OTHER_CAUSES = "Noise removal, voice effects and very strong compression leave similar traces."


class SpeechDetector(Detector):
    branch = "speech"
    networks = ("speech_encoder", "speech_probe", "speech_cnn", "speech_texture")
    cost = Cost(sound_second=0.015)
    explanation = Explanation("the voice shows traces of a generator", _OTHER_CAUSES)
    reasons: ClassVar = {
        "vocoder_comb": Explanation(
            "the voice holds a faint pattern that repeats at a fixed rate, as voice generators leave",
            "An app that rebuilds speech with AI, to clean or compress it, leaves the same pattern in a real voice.",
        ),
        "neural_speech": Explanation("the voice shows traces of an AI voice generator", _OTHER_CAUSES),
        "classical_vocoder": Explanation("the voice shows traces of an older kind of generator", _OTHER_CAUSES),
    }
    floors: ClassVar = {"vocoder_comb": 7.5}  # hum, sequenced music and Speex come close
    signals: ClassVar = {
        "speech_comb": "A faint pattern that repeats at a fixed rate",
        "speech_neural": "Traces of an AI voice generator",
        "speech_vocoder": "Traces of an older voice generator",
        "speech_texture_neural": "Fine texture of the voice, as an AI generator leaves it",
        "speech_texture_vocoder": "Fine texture of the voice, as an older generator leaves it",
        "speech_cnn": "Overall shape of the sound",
    }
    facts: ClassVar = {RATE_FACT: "A faint pattern in the voice repeats"}
    units: ClassVar = {RATE_FACT: "times a second"}

    def __init__(self, models: Backend, settings: Mapping[str, Any]) -> None:
        super().__init__(models, settings)
        self._spans: defaultdict[int, list[Span]] = defaultdict(list)
        self._finders: defaultdict[int, CombFinder] = defaultdict(CombFinder)

    def on_sound(self, sound: Sound, stream: int) -> None:
        self._finders[stream].add_sound(sound)

    def on_speech(self, speech: Speech) -> None:
        window, stream = speech.window, speech.stream
        signals = score_window(window, speech.encoded, self.models)
        self._spans[stream].append(
            Span(self.branch, None, window.start_seconds, window.end_seconds, signals, window.spoken_seconds, stream)
        )
        self._finders[stream].add_speech(window)

    def finish(self, perceived: Perceived) -> Findings:
        judged = [
            (replace(span, signals=[*signals_from(speech_comb=comb.strength), *span.signals]), comb)
            for stream, spans in self._spans.items()
            for span, comb in zip(spans, self._finders[stream].combs(), strict=True)
        ]
        plain = [comb for _, comb in judged if comb.strength >= _PLAIN_COMB]
        facts = [Fact(RATE_FACT, f"{max(plain).rate:.2f}")] if plain else []
        return Findings([span for span, _ in judged], self.abstain(perceived.why_no_speech), facts)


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
