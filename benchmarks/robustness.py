"""Accuracy after uploads have been mistreated.

Usage: python -m benchmarks.robustness LABELS.csv TREATMENT...
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from scipy import signal

from deepsift.training.files import read_sound, shared_decoder
from deepsift.training.labels import read_labels
from deepsift.training.metrics import ALL, OVERALL, measure, slices, with_interval
from deepsift.transforms import score_file
from deepsift.transforms.arrays import Samples
from deepsift.transforms.detectors.interface import known_detectors
from tests import media


@dataclass(frozen=True)
class Treatment:
    sound: Callable[[Samples], Samples] = lambda samples: samples
    crf: int = 12
    audio: str = "flac"
    rate: int = media.RATE


def _noisy(samples: Samples) -> Samples:
    """White noise 15 dB below the sound."""
    return samples + np.random.default_rng(0).normal(0, samples.std() * 10 ** (-15 / 20), len(samples))


def _narrow(samples: Samples) -> Samples:
    return signal.sosfilt(signal.butter(6, [300, 3400], "bandpass", fs=media.RATE, output="sos"), samples)


TREATMENTS = {
    "recompressed": Treatment(crf=32, audio="aac"),
    "noisy": Treatment(_noisy),
    "telephone": Treatment(_narrow, audio="pcm_mulaw", rate=8000),
    "shifted": Treatment(lambda samples: np.pad(samples, (media.RATE * 120 // 1000, 0))),
}


def treated(source: Path, treatment: Treatment, target: Path) -> Path:
    with shared_decoder().open_path(source) as clip:
        frames = [clip.pixels((0, 0, frame.width // 2 * 2, frame.height // 2 * 2)) for frame in clip.frames()]
        fps = round(clip.header.claimed_frame_rate or 25)
    sound = read_sound(source)

    def configure(stream: av.VideoStream) -> None:
        stream.codec_context.options = {"crf": str(treatment.crf), "preset": "veryfast"}

    changed = treatment.sound(sound).astype(np.float32) if len(sound) else None
    return media.write(
        target, frames or None, changed, fps=fps, audio=treatment.audio, rate=treatment.rate, configure=configure
    )


if __name__ == "__main__":
    examples = read_labels([Path(sys.argv[1])])
    for name in sys.argv[2:]:
        with tempfile.TemporaryDirectory() as scratch:
            scanned = [
                (example, score_file(treated(example.path, TREATMENTS[name], Path(scratch, "clip.nut"))))
                for example in examples
            ]
        for part in slices(scanned):
            if part.by == ALL and part.score in (OVERALL, *known_detectors()) and len(part.judged.scores):
                figures = measure(part.judged)
                shown = (
                    f"{key} {with_interval(figures, key)}"
                    for key in ("real", "fake", "auc", "false_alarm_rate", "recall")
                )
                print(f"{name}, {part.score}: {', '.join(shown)}", flush=True)
