"""The speech detector: each window through the two CNNs and the encoder's probes."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from deepsift.serving.backend import Backend, Tensors
from deepsift.transforms.detectors.interface import Detector, Explanation, Findings
from deepsift.transforms.detectors.speech.spectrogram import spectrogram_image
from deepsift.transforms.perception.speech.listener import Speech
from deepsift.transforms.perception.speech.windows import SpeechWindow
from deepsift.transforms.perception.summary import Perceived
from deepsift.transforms.results.record import Signal, Span
from deepsift.transforms.signals import signals_from

if TYPE_CHECKING:
    from deepsift.transforms.detectors.evidence import Case, Figure

_OTHER_CAUSES = "Noise suppression, voice effects and very low bit rates leave similar traces."


class SpeechDetector(Detector):
    branch = "speech"
    explanation = Explanation("the voice shows traces of synthesis", _OTHER_CAUSES)
    reasons: ClassVar = {
        "neural_speech": Explanation("the voice shows traces of neural speech synthesis", _OTHER_CAUSES),
        "classical_vocoder": Explanation("the voice shows traces of an older kind of synthesis", _OTHER_CAUSES),
    }
    signals: ClassVar = {
        "speech_neural": "Traces of neural speech synthesis",
        "speech_vocoder": "Traces of a classical vocoder",
        "speech_texture_neural": "Fine texture of the voice, as neural synthesis leaves it",
        "speech_texture_vocoder": "Fine texture of the voice, as a classical vocoder leaves it",
        "speech_cnn": "Coarse shape of the spectrogram",
    }

    def __init__(self, models: Backend, settings: Mapping[str, Any]) -> None:
        super().__init__(models, settings)
        self._spans: list[Span] = []

    def on_speech(self, speech: Speech) -> None:
        window = speech.window
        signals = score_window(window, speech.encoded, self.models)
        self._spans.append(
            Span(
                self.branch,
                None,
                window.start_seconds,
                window.end_seconds,
                signals,
                window.spoken_seconds,
                speech.stream,
            )
        )

    def finish(self, perceived: Perceived) -> Findings:
        return Findings(self._spans, self.abstain(perceived.why_no_speech))

    @classmethod
    def figures(cls, case: "Case") -> list["Figure"]:
        from deepsift.transforms.detectors.speech.evidence import figures

        return figures(case)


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
