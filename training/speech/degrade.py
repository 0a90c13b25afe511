"""Rooms, microphones, noise and codecs, drawn alike for genuine and synthetic speech."""

import io

import av
import numpy as np
from scipy import signal

from deepsift.training.loop import Random
from deepsift.transforms.arrays import Array, Samples
from deepsift.transforms.media.values import SAMPLE_RATE

_CODECS = [("aac", "adts", 24, 80), ("libopus", "ogg", 12, 48), ("libmp3lame", "mp3", 24, 80)]  # kbit/s


def degrade(samples: Samples, rng: Random) -> Samples:
    wave = samples / max(float(samples.std()), 1e-6)
    if rng.random() < 0.3:  # another vocal tract, since there are few synthetic voices
        wave = signal.resample_poly(wave, int(rng.integers(17, 24)), 20)
    if rng.random() < 0.3:
        wave = signal.fftconvolve(wave, _room(rng))[: len(wave)]
    if rng.random() < 0.7:
        wave = _coloured(wave, rng.normal(0, 4, 8))
    if rng.random() < 0.45:
        background = _chords(len(wave), rng) if rng.random() < 0.25 else _noise(len(wave), rng)
        wave = wave + background / background.std() * wave.std() * 10 ** (-rng.uniform(10, 40) / 20)
    if rng.random() < 0.1:
        wave = np.tanh(wave / (wave.std() * rng.uniform(1.5, 5)))
    if rng.random() < 0.25:
        band = [300, 3400] if rng.random() < 0.4 else [rng.uniform(30, 200), rng.uniform(4000, 7800)]
        wave = signal.sosfilt(signal.cheby2(12, 60, band, "bandpass", fs=SAMPLE_RATE, output="sos"), wave)
    wave = (wave / max(np.abs(wave).max(), 1e-6) * 10 ** (-rng.uniform(1, 20) / 20)).astype(np.float32)
    if rng.random() < 0.55:
        wave = _through_codec(wave, rng)
    return np.asarray(np.round(wave * 2**15) / 2**15, np.float32)


def _room(rng: Random) -> Array:
    length = int(rng.uniform(0.1, 0.8) * SAMPLE_RATE)
    echoes = _coloured(rng.standard_normal(length), np.linspace(0, rng.uniform(-15, 0), 8)) * np.logspace(0, -3, length)
    echoes *= 10 ** (-rng.uniform(0, 18) / 20) / np.linalg.norm(echoes)
    echoes[0] = 1
    return np.asarray(echoes)


def _coloured(wave: Array, decibels: Array) -> Array:
    frequencies = np.linspace(0, 1, len(decibels)) ** 2
    taps = signal.firwin2(129, frequencies, 10 ** (decibels / 20))
    return np.asarray(signal.fftconvolve(wave, taps, "same"))


def _noise(length: int, rng: Random) -> Array:
    return _coloured(rng.standard_normal(length), np.linspace(0, rng.uniform(-35, 0), 8) + rng.normal(0, 3, 8))


def _chords(length: int, rng: Random) -> Array:
    """Background music, so that steady harmonics alone do not sound synthetic."""
    seconds, music = np.arange(length) / SAMPLE_RATE, np.zeros(length)
    for _note in range(10):
        since = (seconds - rng.uniform(-1, seconds[-1] / 1.5)).clip(min=0)
        phase = 2 * np.pi * 110 * 2 ** (rng.integers(30) / 12) * since
        music += np.exp(-since * rng.uniform(0.5, 3)) * np.sin(phase + rng.uniform(0, 2) * np.sin(phase))
    return music


def _through_codec(wave: Samples, rng: Random) -> Samples:
    codec, container_format, lowest, highest = _CODECS[rng.integers(len(_CODECS))]
    file = io.BytesIO()
    with av.open(file, "w", container_format) as container:
        stream = container.add_stream(codec, rate=SAMPLE_RATE, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.bit_rate = 1000 * int(rng.integers(lowest, highest))
        frame = av.AudioFrame.from_ndarray(wave[None], "flt", "mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    file.seek(0)
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE)
    with av.open(file, "r", "aac" if container_format == "adts" else container_format) as decoded:
        frames = [part for frame in decoded.decode(audio=0) for part in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames])
