"""Genuine speech taken apart and put together again, so that only the synthesis sets it apart."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import linalg, ndimage, signal
from torchaudio import functional

from deepsift.training.loop import Random, device, fast_precision
from deepsift.transforms.common.arrays import Samples
from deepsift.transforms.media.values import SAMPLE_RATE

with warnings.catch_warnings(action="ignore"):  # about pkg_resources
    import pyworld

_MIMI, _MIMI_KILOHERTZ = "kyutai/mimi", 24


def griffin_lim(samples: Samples, rng: Random) -> Samples:
    """Phase guessed from a mel spectrogram."""
    size, hop = [(512, 128), (1024, 256), (800, 200)][rng.integers(3)]
    window = torch.hann_window(size)
    magnitudes = torch.stft(torch.tensor(samples), size, hop, window=window, return_complex=True).abs()
    mel = functional.melscale_fbanks(size // 2 + 1, 0, SAMPLE_RATE / 2, int(rng.integers(64, 100)), SAMPLE_RATE).T
    coarse = (torch.linalg.pinv(mel) @ mel @ magnitudes).clamp(min=0)
    torch.manual_seed(int(rng.integers(2**32)))
    rebuilt = functional.griffinlim(
        coarse, window, size, hop, size, 1, int(rng.integers(16, 48)), 0.99, len(samples), True
    )
    return np.asarray(rebuilt)


def world(samples: Samples, rng: Random) -> Samples:
    """The WORLD vocoder; half of the time with the shifted, oversmoothed voice of a conversion."""
    wave = samples.astype(np.float64)
    pitch, times = pyworld.dio(wave, SAMPLE_RATE)
    pitch = pyworld.stonemask(wave, pitch, times, SAMPLE_RATE)
    envelope = pyworld.cheaptrick(wave, pitch, times, SAMPLE_RATE)
    noisiness = pyworld.d4c(wave, pitch, times, SAMPLE_RATE)
    if rng.random() < 0.5:
        pitch = pitch * np.exp(rng.normal(0, 0.2))
        envelope = np.exp(ndimage.gaussian_filter(np.log(envelope), rng.uniform([0.5, 0.5], [2.5, 4])))
    return np.asarray(pyworld.synthesize(pitch, envelope, noisiness, SAMPLE_RATE), np.float32)


def linear_prediction(samples: Samples, rng: Random) -> Samples:
    """Pulses and noise through each 10 ms frame's all-pole filter."""
    order, hop = int(rng.integers(14, 28)), 160
    wave = signal.lfilter([1, -0.95], 1, samples)
    pitch = np.repeat(pyworld.dio(samples.astype(np.float64), SAMPLE_RATE, frame_period=10)[0], hop)[: len(wave)]
    pulses = np.diff(np.floor(np.cumsum(pitch / SAMPLE_RATE)), prepend=0) * np.sqrt(SAMPLE_RATE / pitch.clip(min=50))
    source = np.pad(pulses + rng.standard_normal(len(wave)) * np.where(pitch > 0, rng.uniform(0.05, 0.3), 1), 2 * hop)
    wave, window = np.pad(wave, 2 * hop), signal.get_window("hann", 2 * hop)
    rebuilt = np.zeros(len(wave))
    for start in range(0, len(wave) - 4 * hop, hop):
        frame = wave[start : start + 2 * hop] * window
        lags = np.correlate(frame, frame, "full")[2 * hop - 1 :][: order + 1]
        lags[0] = lags[0] * 1.0001 + 1e-12
        weights = linalg.solve_toeplitz(lags[:-1], lags[1:])
        gain = np.sqrt(max(lags[0] - weights @ lags[1:], 0) / hop)
        excitation = np.pad(source[start : start + 2 * hop] * window, (0, 2 * hop))
        rebuilt[start : start + 4 * hop] += signal.lfilter([gain], np.r_[1, -weights], excitation)
    return np.asarray(signal.lfilter([1], [1, -0.95], rebuilt[2 * hop : -2 * hop]), np.float32)


def neural_codec(samples: Samples, rng: Random, kilohertz: int = _MIMI_KILOHERTZ) -> Samples:
    """Mimi's tokens and back: the last stage of the speech language models."""
    ours = SAMPLE_RATE // 1000
    wave = torch.tensor(signal.resample_poly(samples, kilohertz, ours), dtype=torch.float32, device=device())
    with torch.no_grad(), fast_precision():
        rebuilt = _mimi()(wave[None, None], num_quantizers=int(rng.choice([8, 12, 16, 32]))).audio_values
    return np.asarray(signal.resample_poly(rebuilt[0, 0].float().cpu().numpy(), ours, kilohertz), np.float32)


def stretched_codec(samples: Samples, rng: Random) -> Samples:
    """Mimi at the wrong speed. Its traces then fall at other rates and pitches, as another codec's would."""
    return neural_codec(samples, rng, _MIMI_KILOHERTZ + int(rng.choice([-5, -4, -3, -2, 2, 4, 6])))


@functools.cache
def _mimi() -> Any:
    from transformers import MimiModel

    return MimiModel.from_pretrained(_MIMI).to(device()).eval()


VOCODERS: dict[str, Callable[[Samples, Random], Samples]] = {
    vocoder.__name__: vocoder for vocoder in (griffin_lim, world, linear_prediction, neural_codec, stretched_codec)
}
