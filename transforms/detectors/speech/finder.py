"""Following one sound track for a vocoder's comb, with no more than a few seconds of it in memory."""

from typing import NamedTuple

import numpy as np

from deepsift.transforms.detectors.speech.comb import Comb, Traces, traces_in
from deepsift.transforms.detectors.speech.lines import comb_of_lines, line_spectrum
from deepsift.transforms.detectors.speech.rates import VOCOS_RATE
from deepsift.transforms.detectors.speech.whitening import quietest_parts
from deepsift.transforms.media.values import SAMPLE_RATE, Sound
from deepsift.transforms.perception.speech.windows import SpeechWindow

_STRETCH_WINDOWS, _STRETCH_SECONDS = 3, 20.0
_LINES_SECONDS = 7.0
_FLUTTER_WEIGHT, _LINES_WEIGHT = 1.6, 0.7  # bring each to the scale of the comb


class _Judged(NamedTuple):
    start_seconds: float
    end_seconds: float
    traces: Traces


class CombFinder:
    def __init__(self) -> None:
        self._sounds: list[Sound] = []
        self._windows: list[SpeechWindow] = []
        self._lines: list[tuple[float, float, float]] = []  # start, end, and the lines at Vocos's rate
        self._judged: list[_Judged] = []

    def add_sound(self, sound: Sound) -> None:
        self._sounds.append(sound)
        if sum(len(part.samples) for part in self._sounds) >= _LINES_SECONDS * SAMPLE_RATE:
            self._measure_lines()

    def add_speech(self, window: SpeechWindow) -> None:
        if self._windows and window.end_seconds - self._windows[0].start_seconds > _STRETCH_SECONDS:
            self._judge_stretch()
        self._windows.append(window)
        if len(self._windows) == _STRETCH_WINDOWS:
            self._judge_stretch()

    def combs(self) -> list[Comb]:
        """One for each window.

        Vocos leaves its lines only in the pauses, where whine would too, and in the voice only a flutter, as a
        denoiser would. It takes both to count.
        """
        self._judge_stretch()
        self._measure_lines()
        starts, ends, strengths = np.reshape(self._lines, (-1, 3)).T
        combs = []
        for start, end, traces in self._judged:
            lines = float(strengths[(starts < end) & (ends > start)].max(initial=-np.inf))
            vocos = min(_FLUTTER_WEIGHT * traces.flutter, _LINES_WEIGHT * lines)
            combs.append(max(traces.comb, Comb(vocos, VOCOS_RATE)))
        return combs

    def _measure_lines(self) -> None:
        sounds, self._sounds = self._sounds, []
        if sum(len(sound.samples) for sound in sounds) >= SAMPLE_RATE:
            lines = line_spectrum(quietest_parts(np.concatenate([sound.samples for sound in sounds])))
            self._lines.append((sounds[0].start_seconds, sounds[-1].end_seconds, comb_of_lines(lines, VOCOS_RATE)))

    def _judge_stretch(self) -> None:
        windows, self._windows = self._windows, []
        for window, traces in zip(windows, traces_in(windows) if windows else (), strict=True):
            self._judged.append(_Judged(window.start_seconds, window.end_seconds, traces))
