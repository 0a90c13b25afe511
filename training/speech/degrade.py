"""Edits, rooms, microphones, noise, denoisers and codecs, drawn alike for genuine and synthetic speech."""

import contextlib

import av
import numpy as np
from scipy import ndimage, signal

from deepsift.training.loop import Random
from deepsift.training.speech.codecs import through_any_codec
from deepsift.transforms.common.arrays import Array, Samples
from deepsift.transforms.media.values import SAMPLE_RATE


def degrade(samples: Samples, rng: Random) -> Samples:
    wave = samples / max(float(samples.std()), 1e-6)
    if rng.random() < 0.3:  # another vocal tract, since there are few synthetic voices
        wave = signal.resample_poly(wave, int(rng.integers(17, 24)), 20)
    if rng.random() < 0.35:
        wave = at_tempo(wave, np.exp(rng.uniform(-0.15, 0.25)), int(rng.choice([16_000, 24_000, 44_100])))
    if rng.random() < 0.25:
        wave = signal.fftconvolve(wave, _room(rng))[: len(wave)]
    if rng.random() < 0.15:
        wave = echoed(wave, (rng.uniform(0.02, 0.25), rng.uniform(0.15, 0.6)))
    if rng.random() < 0.7:
        wave = _coloured(wave, rng.normal(0, 4, 8))
    if rng.random() < 0.35:
        background = (_noise, _chords, hum)[rng.choice(3, p=[0.6, 0.28, 0.12])](len(wave), rng)
        wave = wave + background / background.std() * wave.std() * 10 ** (-rng.uniform(10, 40) / 20)
    if rng.random() < 0.15:
        wave = denoised(wave, rng)
    if rng.random() < 0.1:
        wave = np.tanh(wave / (wave.std() * rng.uniform(1.5, 5)))
    if rng.random() < 0.2:
        band = [300, 3400] if rng.random() < 0.4 else [rng.uniform(30, 200), rng.uniform(4000, 7800)]
        wave = signal.sosfilt(signal.cheby2(12, 60, band, "bandpass", fs=SAMPLE_RATE, output="sos"), wave)
    wave = (wave / max(np.abs(wave).max(), 1e-6) * 10 ** (-rng.uniform(1, 20) / 20)).astype(np.float32)
    if rng.random() < 0.6:
        wave = through_any_codec(wave, rng)
    return np.asarray(np.round(wave * 2**15) / 2**15, np.float32)


def at_tempo(wave: Array, tempo: float, sample_rate: int = SAMPLE_RATE) -> Array:
    """Faster or slower at the same pitch. The length of the overlapping pieces depends on the editor's sample rate."""
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_abuffer(format="flt", sample_rate=SAMPLE_RATE, layout="mono"),
        graph.add("aresample", str(sample_rate)),
        graph.add("atempo", str(tempo)),
        graph.add("aresample", str(SAMPLE_RATE)),
        graph.add("abuffersink"),
    ).configure()
    frame = av.AudioFrame.from_ndarray(wave[None].astype(np.float32), "flt", "mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    graph.push(frame)
    graph.push(None)
    parts = []
    with contextlib.suppress(EOFError):
        while True:
            parts.append(graph.pull().to_ndarray()[0])
    return np.concatenate(parts)


def echoed(wave: Array, *echoes: tuple[float, float]) -> Array:
    """Each echo is a delay in seconds and a gain."""
    repeats = (gain * np.pad(wave, (round(seconds * SAMPLE_RATE), 0))[: len(wave)] for seconds, gain in echoes)
    return np.asarray(wave + sum(repeats))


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


def hum(length: int, rng: Random) -> Array:
    """Mains hum or buzz, or the whine of a sound card's buffer."""
    hertz = rng.choice([50, 50, 60, 60, 62.5, 44_100 / 512, 93.75, 100]) + rng.normal(0, 0.01)
    numbers = np.arange(1, int(7800 / hertz))
    harmonics = np.exp(2j * np.pi * rng.random(len(numbers))) / numbers ** rng.uniform(0.3, 2)
    cycle = np.fft.irfft(np.r_[0, harmonics], 2**14)
    return np.asarray(np.interp(np.arange(length) * hertz / SAMPLE_RATE % 1 * len(cycle), np.arange(len(cycle)), cycle))


def denoised(wave: Array, rng: Random) -> Array:
    """Spectral subtraction, from gentle to as harsh as a conference call's."""
    size = int(rng.choice([320, 512, 1024]))
    spectrum = signal.stft(wave, nperseg=size)[2]
    power = ndimage.gaussian_filter(np.abs(spectrum) ** 2, rng.uniform(0.3, 1.5, 2)) + 1e-20
    noise = np.percentile(power, rng.uniform(10, 35), axis=1, keepdims=True) * rng.uniform(1, 4)
    gain = np.maximum(1 - noise / power, 10 ** (-rng.uniform(12, 45) / 20))
    return np.asarray(signal.istft(spectrum * gain, nperseg=size)[1][: len(wave)])
