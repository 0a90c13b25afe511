"""The comb of a neural vocoder in a stretch of speech, told from hum, codecs, clicks and music."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from deepsift.transforms.common.arrays import Array, Samples
from deepsift.transforms.detectors.speech.cyclic import Agreement, agreement, oversampled
from deepsift.transforms.detectors.speech.rates import VOCOS_RATE, Candidate, candidates, octaves
from deepsift.transforms.detectors.speech.short_comb import short_comb
from deepsift.transforms.detectors.speech.whitening import White
from deepsift.transforms.perception.speech.activity import STEP_SAMPLES, STEP_SECONDS
from deepsift.transforms.perception.speech.windows import SpeechWindow

_HIGHEST_HERTZ = 7900
_FEWEST_PAIRS = 3
_MULTIPLE_CAP, _NEAR_CAP, _PAIR_CAP = 3.0, 6.0, 2.5
_LINES_LEAK_FROM = 22.0
_LINES_OVER_COMB = 1.0  # in genuine speech, since the rate is the best of several
_FLOOR = -2.0


class Comb(NamedTuple):
    strength: float  # in deviations of chance
    rate: float


class Traces(NamedTuple):
    comb: Comb
    flutter: float  # in deviations: how the voice swells once in each of Vocos's frames


class Search:
    """In a few consecutive windows. Choosing the rates costs a quarter of the whole, and already gives a hint."""

    def __init__(self, windows: Sequence[SpeechWindow]) -> None:
        samples, self._is_speech = unbroken(windows)
        self._windows, self._white = windows, White(samples, self._is_speech)
        self._voice = functools.cache(self._white.voice)
        self._rates = candidates(self._white.everything)
        # A loop, such as a clip played twice, may be longer than one window.
        self._parts = [Search([window]) for window in windows] if not self._rates and len(windows) > 1 else []

    def hints(self) -> list[float]:
        """For each window, about what its comb would be, going by the steady lines alone."""
        if self._parts:
            return [hint for part in self._parts for hint in part.hints()]
        return [max((rate.lines - _LINES_OVER_COMB for rate in self._rates), default=_FLOOR)] * len(self._windows)

    def traces(self) -> list[Traces]:
        if self._parts:
            return [traces for part in self._parts for traces in part.traces()]
        return _traces(self._windows, oversampled(self._voice()), self._rates)

    def short_combs(self) -> list[float | None]:
        """One for each window. None after an echo, whose remains recur at fixed lags just as the short comb does."""
        ends = np.cumsum([len(window.samples) for window in self._windows])
        parts = zip(self._windows, np.split(np.flatnonzero(self._is_speech), ends)[:-1], strict=True)
        return [None if window.echo_seconds else self._short_comb(places) for window, places in parts]

    def _short_comb(self, places: Array) -> float:
        return short_comb(self._white.everything[places], lambda: self._voice()[places])


def _traces(windows: Sequence[SpeechWindow], fine: Samples, rates: Sequence[Candidate]) -> list[Traces]:
    """For each window, alone or compared with the others too, whichever shows more."""
    combs: list[list[Comb]] = [[Comb(_FLOOR, 0.0)] for _ in windows]
    flutters = [[_FLOOR] for _ in windows]
    echo_seconds = max(window.echo_seconds for window in windows)
    for candidate in rates:
        found = agreement(fine, candidate.rate, echo_seconds)
        leak = max(0.0, candidate.lines - _LINES_LEAK_FROM)  # loud hum leaks through the whitening
        seconds = found.seconds + windows[0].start_seconds
        for number, window in enumerate(windows):
            for pairs in _pairs((seconds >= window.start_seconds) & (seconds < window.end_seconds)):
                part = Agreement(*(values[:, pairs] for values in found))
                for factor in octaves(candidate.rate):
                    strength = _strength(part, candidate.rate, factor) - leak
                    combs[number].append(Comb(strength, candidate.rate * factor))
                if candidate.rate == VOCOS_RATE:
                    flutters[number].append(_flutter(part))
    return [Traces(max(own), max(flutter)) for own, flutter in zip(combs, flutters, strict=True)]


def unbroken(windows: Sequence[SpeechWindow]) -> tuple[Samples, Array]:
    """The samples at their true distances, with zeros for the pauses, and which samples are speech."""
    seconds = np.concatenate([window.step_seconds for window in windows])
    starts = np.round((seconds - seconds[0]).clip(min=0) / STEP_SECONDS).astype(int) * STEP_SAMPLES
    places = (starts[:, None] + np.arange(STEP_SAMPLES)).ravel()
    samples, is_speech = np.zeros(places.max() + 1, np.float32), np.zeros(places.max() + 1, bool)
    samples[places], is_speech[places] = np.concatenate([window.samples for window in windows]), True
    return samples, is_speech


def _pairs(is_inside: Array) -> Iterator[Array]:
    own, touching = is_inside[0] & is_inside[1], is_inside[0] | is_inside[1]
    if own.sum() >= _FEWEST_PAIRS:
        yield own
    if touching.sum() >= own.sum() + _FEWEST_PAIRS:
        yield touching


def _strength(found: Agreement, rate: float, every: int) -> float:
    """A vocoder marks most multiples, most pairs of blocks and the far lags. Each impostor fails at one of these."""
    multiples = np.arange(every, len(found.far), every)
    used = multiples[multiples * rate < _HIGHEST_HERTZ]
    values = (_standard(found.middle[used]) + _standard(found.far[used])) / 2**0.5
    by_multiple = _z(values, axis=1)
    # Loud hum, a resampler or a codec's subframes mark a few multiples strongly.
    cap = _MULTIPLE_CAP + 2 * max(0.0, float(np.median(by_multiple)))
    values -= (by_multiple - by_multiple.clip(-_MULTIPLE_CAP, cap))[:, None] / values.shape[1] ** 0.5
    # A repeated note marks a few pairs strongly.
    by_pair = _z(values)
    strength = min(float(_z(by_pair)), 2 * max(0.0, float(_z(by_pair.clip(-_PAIR_CAP, _PAIR_CAP)))))
    # Samples dropped between a recorder's buffers mark the near lags most.
    near = float(_z(_z(_standard(found.near[used]), axis=1).clip(-_MULTIPLE_CAP, _NEAR_CAP)))
    return strength - max(0.0, near - strength)


def _flutter(found: Agreement) -> float:
    first, second = (_z(_standard(found.near[1:3]), axis=1) + _z(_standard(found.middle[1:3]), axis=1)) / 2**0.5
    return float((2 * first + second) / 5**0.5)


def _standard(cosines: Array) -> Array:
    """Without a vocoder a cosine is as likely negative as positive, so these have a mean of 0 and a deviation of 1."""
    return np.asarray(cosines / np.sqrt((cosines**2).mean(axis=1, keepdims=True) + 1e-12))


def _z(values: Array, axis: int = 0) -> Array:
    return np.asarray(values.sum(axis=axis) / values.shape[axis] ** 0.5)
