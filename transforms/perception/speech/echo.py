"""Taking a distinct echo out of the sound, since it fills the quiet cells in which a vocoder's traces show.

An echo ripples the log spectrum, so the cepstrum has a peak of the echo's gain at its delay. A room has no such peak.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import fft, signal

from deepsift.transforms.common.arrays import Array, Samples
from deepsift.transforms.media.values import SAMPLE_RATE, Sound

# In samples.
_NEAREST, _FARTHEST = SAMPLE_RATE // 50, SAMPLE_RATE * 6 // 10  # a voice's pitch lies nearer
_CONTEXT, _SHORTEST, _RINGING = 4 * SAMPLE_RATE, SAMPLE_RATE, 2 * SAMPLE_RATE
_REACH = 8  # a delay between two samples spreads over its neighbours

_FAINTEST_GAINS = (0.12, *[0.05] * 7)  # of the first peak, which rooms do not reach, and of further ones
_PEAK_DEVIATIONS, _TAP_DEVIATIONS = 7, 2
_TAPERED_SHARE, _AUDIBLE_GAIN = 0.1, 0.1
_SPECTRAL_FLOOR, _RESPONSE_FLOOR = 1e-7, 1e-2


@dataclass(frozen=True)
class DrySound(Sound):
    echo_seconds: float  # for how long the remains of an echo may still repeat the voice, or 0 without one


def without_echoes(sounds: Iterable[Sound]) -> Iterator[DrySound]:
    """A sound without an echo stays exactly as it is."""
    before = np.zeros(0, np.float32)
    for sound in sounds:
        samples = np.concatenate([before, sound.samples])
        taps = _echo_filter(samples)
        dry, remains = _undone(samples, taps) if taps[1:].any() else (samples, 0)
        yield DrySound(sound.start_seconds, dry[len(before) :], remains / SAMPLE_RATE)
        before = samples[-_CONTEXT:]


def _echo_filter(samples: Samples) -> Array:
    """The impulse response that made the echoes. Each round adds the strongest peak that is left."""
    taps, size = signal.unit_impulse(_FARTHEST + _REACH, dtype=np.float32), _padded_size(samples)
    if len(samples) < _SHORTEST:
        return np.asarray(taps)
    taper = signal.windows.tukey(len(samples), _TAPERED_SHARE).astype(np.float32)
    power = np.abs(fft.rfft(samples * taper, size)) ** 2
    left = log_power = np.log(power + _SPECTRAL_FLOOR * power.mean() + 1e-20)
    for faintest in _FAINTEST_GAINS:
        cepstrum = fft.irfft(left, size)[: len(taps)]
        gains = np.sqrt(np.convolve(cepstrum**2, np.ones(3), "same"))[_NEAREST:_FARTHEST]
        noise = np.median(gains) / 1.5  # the deviation of one value
        if gains.max() < max(faintest, _PEAK_DEVIATIONS * noise):
            break
        around = _NEAREST + gains.argmax() + np.arange(-_REACH, _REACH + 1)
        taps[around] += cepstrum[around] * (np.abs(cepstrum[around]) > _TAP_DEVIATIONS * noise)
        left = log_power - np.log(np.abs(fft.rfft(taps, size)) ** 2 + _RESPONSE_FLOOR)
    return np.asarray(taps)


def _undone(samples: Samples, taps: Array) -> tuple[Samples, int]:
    """Also how far its remains reach: an error in a tap rings on through the inverse, and longer for strong echoes."""
    size = _padded_size(samples)
    response = fft.rfft(taps, size)
    inverse = response.conj() / (np.abs(response) ** 2 + _RESPONSE_FLOOR)
    dry = fft.irfft(fft.rfft(samples, size) * inverse, size)[: len(samples)].astype(np.float32)
    ringing = np.flatnonzero(np.abs(fft.irfft(inverse, size)[:_RINGING]) > _AUDIBLE_GAIN)
    return dry, int(np.flatnonzero(taps)[-1] + ringing.max(initial=0))


def _padded_size(samples: Samples) -> int:
    return 2 * int(fft.next_fast_len((len(samples) + _RINGING + 1) // 2, real=True))
