"""Following one sound track for a vocoder's comb, with no more than a few seconds of it in memory."""

from collections import deque
from collections.abc import Iterator, Sequence

import numpy as np

from deepsift.transforms.detectors.speech.comb import Comb, Search
from deepsift.transforms.detectors.speech.lines import comb_of_lines, line_spectrum
from deepsift.transforms.detectors.speech.rates import VOCOS_RATE
from deepsift.transforms.detectors.speech.whitening import quietest_parts
from deepsift.transforms.media.values import SAMPLE_RATE, Sound
from deepsift.transforms.perception.speech.windows import SpeechWindow

_STRETCH_WINDOWS, _STRETCH_SECONDS = 3, 20.0
_LINES_SECONDS = 7.0
_FLUTTER_WEIGHT, _LINES_WEIGHT = 1.6, 0.7  # bring each to the scale of the comb


class Stretch:
    """A few consecutive windows, and the lines at Vocos's rate in the sound around each."""

    def __init__(self, windows: Sequence[SpeechWindow], lines: Sequence[float]) -> None:
        self.windows, self._search = windows, Search(windows)
        self._lines = [_LINES_WEIGHT * strength for strength in lines]

    def hints(self) -> list[float]:
        """A cheap guess at the strength of each window's comb."""
        return list(map(max, self._search.hints(), self._lines))

    def short_combs(self) -> list[float | None]:
        return self._search.short_combs()

    def combs(self) -> list[Comb]:
        """One for each window.

        Vocos leaves its lines only in the pauses, where whine would too, and in the voice only a flutter, as a
        denoiser would. It takes both to count.
        """
        return [
            max(traces.comb, Comb(min(_FLUTTER_WEIGHT * traces.flutter, lines), VOCOS_RATE))
            for traces, lines in zip(self._search.traces(), self._lines, strict=True)
        ]


class CombFinder:
    def __init__(self) -> None:
        self._sounds: list[Sound] = []
        self._groups: deque[list[SpeechWindow]] = deque()  # only the last may still grow
        self._lines: list[tuple[float, float, float]] = []  # start, end, and the lines at Vocos's rate

    def add_sound(self, sound: Sound) -> None:
        self._sounds.append(sound)
        if sum(len(part.samples) for part in self._sounds) >= _LINES_SECONDS * SAMPLE_RATE:
            self._measure_lines()

    def add_speech(self, window: SpeechWindow) -> None:
        last = self._groups[-1] if self._groups else []
        if 0 < len(last) < _STRETCH_WINDOWS and window.end_seconds - last[0].start_seconds <= _STRETCH_SECONDS:
            last.append(window)
        else:
            self._groups.append([window])

    def take_complete(self) -> Iterator[Stretch]:
        """The stretches that no later sound can change. One that waits for its lines does not wait for ever."""
        while len(self._groups) > 2 or (len(self._groups) == 2 and self._has_lines(self._groups[0][-1])):
            yield self._take()

    def take_rest(self) -> Iterator[Stretch]:
        self._measure_lines()
        while self._groups:
            yield self._take()

    def combs(self) -> list[Comb]:
        """Of the windows that have not been taken."""
        return [comb for stretch in self.take_rest() for comb in stretch.combs()]

    def _has_lines(self, window: SpeechWindow) -> bool:
        return bool(self._lines) and self._lines[-1][1] >= window.end_seconds

    def _take(self) -> Stretch:
        windows = self._groups.popleft()
        return Stretch(windows, [self._lines_around(one.start_seconds, one.end_seconds) for one in windows])

    def _lines_around(self, start: float, end: float) -> float:
        return max((strength for first, last, strength in self._lines if first < end and last > start), default=-np.inf)

    def _measure_lines(self) -> None:
        sounds, self._sounds = self._sounds, []
        if sum(len(sound.samples) for sound in sounds) >= SAMPLE_RATE:
            lines = line_spectrum(quietest_parts(np.concatenate([sound.samples for sound in sounds])))
            self._lines.append((sounds[0].start_seconds, sounds[-1].end_seconds, comb_of_lines(lines, VOCOS_RATE)))
