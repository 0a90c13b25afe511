"""The speech detector alone: what it flags in each data set after each treatment, and what it costs.

Usage: python -m benchmarks.speech LABELS.csv TREATMENT... [--models BUNDLE] [--music FOLDER] [--by-method]
"""

import argparse
import collections
import functools
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from scipy import signal
from scipy.io import wavfile
from sklearn.metrics import roc_auc_score

from deepsift.serving.bundle import STARTER
from deepsift.training.files import read_sound
from deepsift.training.labels import Example, read_labels
from deepsift.training.loop import Random
from deepsift.training.speech.codecs import Codec, through_codec
from deepsift.training.speech.degrade import at_tempo, denoised, echoed, hum
from deepsift.transforms import score_file
from deepsift.transforms.common.arrays import Array, Samples
from deepsift.transforms.media.values import SAMPLE_RATE
from deepsift.transforms.verdicts.policy import FLAGGED_FROM

Treatment = Callable[[Samples, Random], Array]


def _coded(encoder: str, container: str, sample_rate: int, kilobits: float) -> Treatment:
    codec = Codec(encoder, container, sample_rate, [round(1000 * kilobits)])
    return lambda samples, rng: through_codec(samples, codec, rng)


def _over(samples: Samples, background: Array, decibels: float) -> Array:
    return np.asarray(samples + background / (background.std() + 1e-9) * samples.std() * 10 ** (-decibels / 20))


def _noisy(samples: Samples, rng: Random) -> Array:
    return _over(samples, rng.standard_normal(len(samples)), 20)


def _telephone(samples: Samples, rng: Random) -> Array:
    band = signal.butter(6, [300, 3400], "bandpass", fs=SAMPLE_RATE, output="sos")
    return _coded("pcm_mulaw", "wav", 8000, 64)(signal.sosfilt(band, samples).astype(np.float32), rng)


def _echoes(samples: Samples, rng: Random) -> Array:
    """One to three, at round delays as an editor's presets have them, which are often whole frames of a vocoder."""
    delays, gains = rng.integers(3, 41, count := rng.integers(1, 4)) / 100, rng.uniform(0.1, 0.5, count)
    return echoed(samples, *zip(delays, gains, strict=True)) / 2


def _with_music(pieces: Sequence[Path], samples: Samples, rng: Random) -> Array:
    piece = read_sound(pieces[rng.integers(len(pieces))])
    return _over(samples, np.resize(piece[rng.integers(len(piece) // 2) :], len(samples)), rng.uniform(6, 20))


TREATMENTS: dict[str, Treatment] = {
    "untouched": lambda samples, _: samples,
    "aac96": _coded("aac", "adts", 44_100, 96),
    "aac48": _coded("aac", "adts", 48_000, 48),
    "mp3": _coded("libmp3lame", "mp3", 44_100, 64),
    "opus32": _coded("libopus", "ogg", 48_000, 32),
    "opus24": _coded("libopus", "ogg", 48_000, 24),
    "opus12": _coded("libopus", "ogg", 16_000, 12),
    "speex15": _coded("libspeex", "ogg", 8000, 15),
    "speex8": _coded("libspeex", "ogg", 8000, 8),
    "telephone": _telephone,
    "hum": lambda samples, rng: _over(samples, hum(len(samples), rng), rng.uniform(12, 35)),
    "noise": _noisy,
    "denoised": lambda samples, rng: denoised(_noisy(samples, rng), rng),
    "slower": lambda samples, _: signal.resample_poly(samples, 103, 100),
    "faster": lambda samples, _: signal.resample_poly(samples, 10, 11),
    "tempo": lambda samples, _: at_tempo(samples, 1.1),
    "echo": lambda samples, _: echoed(samples, (0.06, 0.4)),
    "echoes": _echoes,
}


def report(examples: Sequence[Example], treatment: Treatment, scratch: Path, models: str, *, by_method: bool) -> None:
    scores: dict[str, list[tuple[bool, float]]] = collections.defaultdict(list)
    rng, cost, seconds = np.random.default_rng(0), 0.0, 0.0
    for example in examples:
        if not (samples := read_sound(example.path)).any():
            continue
        wavfile.write(scratch, SAMPLE_RATE, treatment(samples * (0.6 / np.abs(samples).max()), rng).astype(np.float32))
        started = time.process_time()
        record = score_file(scratch, models, detectors=["speech"])
        if scores:  # the first scan loads the models
            cost, seconds = cost + time.process_time() - started, seconds + len(samples) / SAMPLE_RATE
        part = example.method if by_method else example.dataset
        scores[part].append((example.is_fake_in("speech"), record.speech_score or 0.0))
    for part, rows in sorted(scores.items()):
        is_fake, values = (np.array(column) for column in zip(*rows, strict=True))
        genuine, forged = (
            f"{(side >= FLAGGED_FROM).sum()} of {len(side)}" for side in (values[~is_fake], values[is_fake])
        )
        auc = f", AUC {roc_auc_score(is_fake, values):.2f}" if 0 < is_fake.mean() < 1 else ""
        print(f"  {part}: flagged {forged} forged and {genuine} genuine{auc}")
    print(f"  {cost / max(seconds, 1e-9):.3f} s of a core for a second of sound", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("treatments", nargs="+", choices=[*TREATMENTS, "music"])
    parser.add_argument("--models", default=STARTER)
    parser.add_argument("--music", type=Path, help="a folder of pieces to play under the speech")
    parser.add_argument("--by-method", action="store_true")
    arguments = parser.parse_args()
    pieces = sorted(arguments.music.iterdir()) if arguments.music else []
    if "music" in arguments.treatments and not pieces:
        parser.error("the music treatment needs --music")
    treatments = {**TREATMENTS, "music": functools.partial(_with_music, pieces)}
    examples = read_labels([arguments.labels])
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.treatments:
            print(name)
            clip = Path(scratch, "clip.wav")
            report(examples, treatments[name], clip, arguments.models, by_method=arguments.by_method)


if __name__ == "__main__":
    main()
