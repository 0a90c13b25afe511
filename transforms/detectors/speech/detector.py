"""The speech detector: the vocoder's comb, two CNNs and the encoder's probes."""

import math
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

from deepsift.serving.backend import Backend, Tensors
from deepsift.transforms.common.record import CLOSE, FIRST, Fact, Signal, Span
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.detectors import heads
from deepsift.transforms.detectors.interface import Cost, Detector, Explanation, Findings
from deepsift.transforms.detectors.speech.comb import Comb
from deepsift.transforms.detectors.speech.finder import CombFinder, Stretch
from deepsift.transforms.detectors.speech.spectrogram import spectrogram_image
from deepsift.transforms.media.values import Sound
from deepsift.transforms.perception.speech.listener import Speech
from deepsift.transforms.perception.speech.windows import SpeechWindow
from deepsift.transforms.perception.summary import Perceived

RATE_FACT = "vocoder_frame_rate"

_PLAIN_COMB = 6.0  # deviations; a fainter comb may be chance, so its rate is not stated
_OTHER_CAUSES = "Noise removal, voice effects and very strong compression leave similar traces."


@dataclass(frozen=True)
class _Track:
    finder: CombFinder = field(default_factory=CombFinder)
    waiting: deque[Speech] = field(default_factory=deque)  # for the rest of their stretch


class SpeechDetector(Detector):
    branch = "speech"
    networks = ("speech_encoder", "speech_probe", "speech_cnn", "speech_texture")
    preprocessing_version = 1
    cost = Cost(sound_second=0.006)
    costly_signals = ("speech_neural", "speech_vocoder", "speech_cnn", "speech_learnt")  # a hint stands in for the comb
    explanation = Explanation("the voice shows traces of a generator", _OTHER_CAUSES)
    reasons: ClassVar = {
        "vocoder_comb": Explanation(
            "the voice holds a faint pattern that repeats at a fixed rate, as voice generators leave",
            "An app that rebuilds speech with AI, to clean or compress it, leaves the same pattern in a real voice.",
        ),
        "short_comb": Explanation(
            "short pieces of the voice hold a faint repeating pattern, as voice generators leave", _OTHER_CAUSES
        ),
        "neural_speech": Explanation("the voice shows traces of an AI voice generator", _OTHER_CAUSES),
        "classical_vocoder": Explanation("the voice shows traces of an older kind of generator", _OTHER_CAUSES),
        "speech_learnt": Explanation("the voice resembles forgeries that moderators confirmed", heads.OTHER_CAUSES),
    }
    floors: ClassVar = {"vocoder_comb": 7.5, "short_comb": 3.5}  # hum, sequenced music and Speex come close
    signals: ClassVar = {
        "speech_comb": "A faint pattern that repeats at a fixed rate",
        "speech_short_comb": "The same pattern in short pieces, as a change of tempo leaves it",
        "speech_neural": "Traces of an AI voice generator",
        "speech_vocoder": "Traces of an older voice generator",
        "speech_texture_neural": "Fine texture of the voice, as an AI generator leaves it",
        "speech_texture_vocoder": "Fine texture of the voice, as an older generator leaves it",
        "speech_cnn": "Overall shape of the sound",
        "speech_learnt": "Likeness to the forged voices that moderators confirmed",
    }
    facts: ClassVar = {RATE_FACT: "A faint pattern in the voice repeats"}
    units: ClassVar = {RATE_FACT: "times a second"}

    def __init__(self, models: Backend, settings: Mapping[str, Any]) -> None:
        super().__init__(models, settings)
        self._tracks: defaultdict[int, _Track] = defaultdict(_Track)
        self._spans: list[Span] = []
        self._strongest = Comb(-math.inf, 0.0)

    def on_sound(self, sound: Sound, stream: int) -> None:
        self._tracks[stream].finder.add_sound(sound)

    def on_speech(self, speech: Speech) -> None:
        track = self._tracks[speech.stream]
        track.waiting.append(speech)
        track.finder.add_speech(speech.window)
        for stretch in track.finder.take_complete():
            self._judge(stretch, track)

    def finish(self, perceived: Perceived) -> Findings:
        for track in self._tracks.values():
            for stretch in track.finder.take_rest():
                self._judge(stretch, track)
        facts = [Fact(RATE_FACT, f"{self._strongest.rate:.2f}")] if self._strongest.strength >= _PLAIN_COMB else []
        spans = sorted(self._spans, key=lambda span: span.stream)
        return Findings(spans, self.abstain(perceived.why_no_speech), facts)

    def _judge(self, stretch: Stretch, track: _Track) -> None:
        """The texture first, then the comb, then the encoder, for as long as the windows deserve more."""
        spoken = [track.waiting.popleft() for _ in stretch.windows]
        spans = list(map(self._first_look, spoken, stretch.short_combs()))
        if any(self._deserving(_with_combs(spans, stretch.hints()))):  # a hint is never stored
            combs = stretch.combs()
            self._strongest = max(self._strongest, *combs)
            spans = _with_combs(spans, [comb.strength for comb in combs])
            chosen = zip(spans, spoken, self._deserving(spans), strict=True)
            spans = [self._close_look(span, speech) if deserves else span for span, speech, deserves in chosen]
        self._spans += spans

    def _deserving(self, spans: Sequence[Span]) -> list[bool]:
        passed = self.attention.deserving(spans)
        return [span in passed or self.attention.is_drawn(span.start_seconds) for span in spans]

    def _first_look(self, speech: Speech, short_comb: float | None) -> Span:
        window = speech.window
        times = window.start_seconds, window.end_seconds
        signals = [*signals_from(speech_short_comb=short_comb), *_texture_signals(window, self.models)]
        return Span(self.branch, None, *times, signals, window.spoken_seconds, speech.stream, FIRST)

    def _close_look(self, span: Span, speech: Speech) -> Span:
        rules = self.attention.rules
        wants_cnn = rules is None or any(rule.weights.get("speech_cnn") for rule in rules.by_reason.values())
        cnn = _cnn_signals(speech.window, self.models) if wants_cnn else []
        head = signals_from(**heads.head_logits(self.branch, speech.encoded["statistics"], self.models, self.settings))
        probes = _probe_signals(speech.encoded, self.models)
        return replace(span, signals=[*span.signals, *probes, *cnn, *head], look=CLOSE)


def score_window(window: SpeechWindow, encoded: Tensors, models: Backend) -> list[Signal]:
    return [*_texture_signals(window, models), *_probe_signals(encoded, models), *_cnn_signals(window, models)]


def _with_combs(spans: Sequence[Span], strengths: Sequence[float]) -> list[Span]:
    return [
        replace(span, signals=[*signals_from(speech_comb=strength), *span.signals])
        for span, strength in zip(spans, strengths, strict=True)
    ]


def _texture_signals(window: SpeechWindow, models: Backend) -> list[Signal]:
    logits = models.run("speech_texture", samples=window.samples[None])
    return signals_from(speech_texture_neural=logits["neural"].item(), speech_texture_vocoder=logits["vocoder"].item())


def _probe_signals(encoded: Tensors, models: Backend) -> list[Signal]:
    logits = models.run("speech_probe", statistics=encoded["statistics"])
    return signals_from(speech_neural=logits["neural"].item(), speech_vocoder=logits["vocoder"].item())


def _cnn_signals(window: SpeechWindow, models: Backend) -> list[Signal]:
    logit = models.run("speech_cnn", spectrograms=spectrogram_image(window.samples)[None])["logit"]
    return signals_from(speech_cnn=logit.item())
