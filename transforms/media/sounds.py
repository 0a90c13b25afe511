"""Decoded audio frames as mono 16 kHz sound."""

from collections.abc import Iterable, Iterator

import av
import numpy as np

from deepsift.transforms.common.arrays import Array, Samples
from deepsift.transforms.media.values import SAMPLE_RATE, Sound

_CHUNK_SECONDS = 4.0
_MAX_DRIFT_SECONDS = 0.1
_MAX_CREEP = 0.05
_STEADY_SECONDS, _STEADY_WITHIN_SECONDS = 0.5, 0.02
_LOUDEST_ORDINARY_SAMPLE = 8
_OPPOSED_CORRELATION = -0.5


def sounds(frames: Iterable[tuple[float, av.AudioFrame]]) -> Iterator[Sound]:
    """Chunks of a few seconds. Each follows on from the last, except where the stream's times say otherwise."""
    run = None
    for seconds, frame in frames:
        if run and not run.continues_with(seconds, frame):
            run.add(None)
            yield from run.take()
            run = None
        run = run or _Run(seconds, frame)
        run.add(frame)
        if run.waiting_seconds >= _CHUNK_SECONDS:
            yield from run.take()
    if run:
        run.add(None)
        yield from run.take()


def downmix(channels: Array) -> Samples:
    """The mean of samples × channels, with channels that would cancel the loudest turned over."""
    channels = _without_spikes(channels)
    products = channels.T.astype(np.float64) @ channels
    energies = products.diagonal()
    loudest = energies.argmax()
    opposed = products[loudest] < _OPPOSED_CORRELATION * np.sqrt(energies * energies[loudest])
    return np.asarray(channels @ np.where(opposed, -1, 1) / len(opposed), np.float32)


def _without_spikes(channels: Array) -> Array:
    """Floating-point samples can be infinite or huge, and one such would drown the rest once they are normalised."""
    channels = np.nan_to_num(channels, posinf=0, neginf=0)
    if np.abs(channels).max(initial=0) <= _LOUDEST_ORDINARY_SAMPLE:
        return channels
    loudest = np.clip(_LOUDEST_ORDINARY_SAMPLE * float(np.quantile(np.abs(channels), 0.99)), 1, 2**16)
    return channels.clip(-float(loudest), float(loudest))


class _Run:
    """A stretch without gaps in one format, which one resampler can serve."""

    def __init__(self, seconds: float, first: av.AudioFrame) -> None:
        self._format = _format_of(first)
        self._channels = first.layout.nb_channels
        self._resampler = av.AudioResampler("flt", rate=SAMPLE_RATE, threads=1)
        self._waiting: list[Array] = []
        self._first_seconds = self._start_seconds = self._end_seconds = seconds
        self._steady_ahead, self._steady_since = 0.0, seconds

    @property
    def waiting_seconds(self) -> float:
        return self._end_seconds - self._start_seconds

    def continues_with(self, seconds: float, frame: av.AudioFrame) -> bool:
        """Not after a gap, nor once the samples have crept ahead of their times, which would part them from the lips.

        Times that fall behind faster than creeping are broken, and the samples are believed until the times run
        steadily again, as they do after an overlap at a cut.
        """
        ahead = self._end_seconds - seconds
        if abs(ahead - self._steady_ahead) > _STEADY_WITHIN_SECONDS:
            self._steady_ahead, self._steady_since = ahead, seconds
        is_steady = seconds - self._steady_since > _STEADY_SECONDS
        has_crept = ahead < _MAX_CREEP * (self._end_seconds - self._first_seconds)
        is_ahead = ahead > _MAX_DRIFT_SECONDS and (has_crept or is_steady)
        return _format_of(frame) == self._format and -ahead < _MAX_DRIFT_SECONDS and not is_ahead

    def add(self, frame: av.AudioFrame | None) -> None:
        if frame is not None:
            frame.pts = None
            self._end_seconds += frame.samples / frame.sample_rate
        for resampled in self._resampler.resample(frame):
            self._waiting.append(resampled.to_ndarray().reshape(-1, self._channels))

    def take(self) -> Iterator[Sound]:
        if self._waiting:
            sound = Sound(self._start_seconds, downmix(np.concatenate(self._waiting)))
            self._waiting, self._start_seconds = [], sound.end_seconds
            yield sound


def _format_of(frame: av.AudioFrame) -> tuple[str, str, int]:
    return frame.format.name, frame.layout.name, frame.sample_rate
