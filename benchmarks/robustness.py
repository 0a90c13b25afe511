"""Accuracy after uploads have been mistreated.

Usage: python -m benchmarks.robustness LABELS.csv TREATMENT... [--genuine] [--sample N] [--detectors A,B]

The treatment `speex` needs an `ffmpeg` command with libspeex.
"""

import argparse
import collections
import random
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np
from scipy import signal

from deepsift.serving.bundle import STARTER
from deepsift.training.degrade import add_noise, sharpen
from deepsift.training.files import read_sound, shared_decoder
from deepsift.training.labels import Example, read_labels
from deepsift.training.metrics import ALL, OVERALL, Scanned, measure, slices, with_interval
from deepsift.transforms import score_file
from deepsift.transforms.common.arrays import Image, Samples
from deepsift.transforms.detectors.interface import known_detectors
from deepsift.transforms.perception.faces.crops import face_square
from deepsift.transforms.perception.faces.locate import locate_faces
from tests import covers, media


@dataclass(frozen=True)
class Treatment:
    sound: Callable[[Samples], Samples] = lambda samples: samples
    pictures: Callable[[list[Image]], list[Image]] = lambda frames: frames
    crf: int = 12
    audio: str = "flac"
    rate: int = media.RATE
    cover: Callable[..., Image] | None = None
    face_pixels: int | None = None  # the size that the first frame's face is brought to
    is_dubbed: bool = False  # with the sound of someone else in the list


def _noisy(samples: Samples) -> Samples:
    """White noise 15 dB below the sound."""
    return samples + np.random.default_rng(0).normal(0, samples.std() * 10 ** (-15 / 20), len(samples))


def _grainy(frames: list[Image]) -> list[Image]:
    rng = np.random.default_rng(0)
    return [add_noise(frame, 5, rng) for frame in frames]


def _beautified(frames: list[Image]) -> list[Image]:
    """Smoothed skin and sharpened edges."""
    return [sharpen(cv2.bilateralFilter(frame, 7, 25, 3), np.random.default_rng(0)) for frame in frames]


def _hurried(frames: list[Image]) -> list[Image]:
    """Faster by half, as editors make it: every third frame is dropped."""
    return [frame for number, frame in enumerate(frames) if number % 3 < 2]


def _narrow(samples: Samples) -> Samples:
    return signal.sosfilt(signal.butter(6, [300, 3400], "bandpass", fs=media.RATE, output="sos"), samples)


def _late(seconds: float) -> Callable[[Samples], Samples]:
    return lambda samples: np.pad(samples, (round(media.RATE * seconds), 0))


def _through_speex(samples: Samples) -> Samples:
    def ffmpeg(data: bytes, arguments: str) -> bytes:
        command = ["ffmpeg", "-loglevel", "error", *arguments.split(), "-"]
        return subprocess.run(command, input=data, stdout=subprocess.PIPE, check=True).stdout

    raw = f"-f f32le -ac 1 -ar {media.RATE}"
    coded = ffmpeg(samples.astype("<f4").tobytes(), f"{raw} -i - -ar 8000 -c:a libspeex -f ogg")
    return np.frombuffer(ffmpeg(coded, f"-i - {raw}"), "<f4")


TREATMENTS = {
    "unedited": Treatment(),
    "recompressed": Treatment(crf=32, audio="aac"),
    "one_size": Treatment(crf=20, face_pixels=150),
    "enlarged": Treatment(crf=23, face_pixels=300),
    "grainy": Treatment(pictures=_grainy, crf=20),
    "beautified": Treatment(pictures=_beautified, crf=23),
    "hurried": Treatment(lambda samples: signal.resample_poly(samples, 2, 3), _hurried, crf=23),
    "noisy": Treatment(_noisy),
    "telephone": Treatment(_narrow, audio="pcm_mulaw", rate=8000),
    "shifted": Treatment(_late(0.12)),
    "late": Treatment(_late(0.4)),
    "very_late": Treatment(_late(1.0)),
    "speex": Treatment(_through_speex),
    "dubbed": Treatment(is_dubbed=True),
    **{
        draw.__name__: Treatment(cover=draw)
        for draw in (covers.caption, covers.chin_caption, covers.sticker, covers.mask, covers.microphone, covers.hand)
    },
}


def treated(examples: Sequence[Example], index: int, treatment: Treatment, target: Path) -> Path:
    source = examples[index].path
    with shared_decoder().open_path(source) as clip:
        frames = [clip.pixels((0, 0, frame.width // 2 * 2, frame.height // 2 * 2)) for frame in clip.frames()]
        fps = round(clip.header.claimed_frame_rate or 25)
    sound = _other_sound(examples, index, len(frames) / fps) if treatment.is_dubbed else read_sound(source)
    if treatment.face_pixels and (faces := locate_faces(frames[0])):
        scale = treatment.face_pixels / face_square(faces[0]).side
        size = [round(side * scale / 2) * 2 for side in frames[0].shape[1::-1]]
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        frames = [cv2.resize(frame, size, interpolation=method) for frame in frames]
    frames = treatment.pictures(frames)
    if treatment.cover:
        frames = covers.covered(frames, treatment.cover, index, fps)

    def configure(stream: av.VideoStream) -> None:
        stream.codec_context.options = {"crf": str(treatment.crf), "preset": "veryfast"}

    changed = treatment.sound(sound).astype(np.float32) if len(sound) else None
    return media.write(
        target, frames or None, changed, fps=fps, audio=treatment.audio, rate=treatment.rate, configure=configure
    )


def _other_sound(examples: Sequence[Example], index: int, seconds: float) -> Samples:
    """That of the next genuine example of another group that has any, repeated to this length."""
    for other in (*examples[index:], *examples[:index]):
        if other.group != examples[index].group and not other.is_fake and len(sound := read_sound(other.path)):
            return np.resize(sound, round(seconds * media.RATE) or len(sound))
    raise SystemExit("a dub needs a genuine example with sound from another group")


def summary(scanned: Sequence[Scanned]) -> Iterator[str]:
    for part in slices(scanned):
        if part.by == ALL and part.score in (OVERALL, *known_detectors()) and len(part.judged.scores):
            figures, keys = measure(part.judged), ("real", "fake", "auc", "false_alarm_rate", "recall")
            yield f"{part.score}: {', '.join(f'{key} {with_interval(figures, key)}' for key in keys if key in figures)}"
    records = [record for _, record in scanned]
    found = [f"{a.branch} {a.reason}" for record in records for a in record.abstentions if not a.signal]
    found += [f"{f.name} {f.value}" for record in records for f in record.facts if f.name == "sound_fits_lips"]
    counts = (f"{name} {count}" for name, count in sorted(collections.Counter(found).items()))
    yield f"of {len(records)}: {', '.join(counts) or 'no abstention'}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("treatments", nargs="+", choices=TREATMENTS)
    parser.add_argument("--genuine", action="store_true", help="leave the forgeries out")
    parser.add_argument("--sample", type=int, help="how many clips to draw; all by default")
    parser.add_argument("--detectors")
    parser.add_argument("--models", default=STARTER)
    options = parser.parse_args()
    examples = [example for example in read_labels([options.labels]) if not (options.genuine and example.is_fake)]
    random.Random(0).shuffle(examples)
    for name in options.treatments:
        scanned = []
        with tempfile.TemporaryDirectory() as scratch:
            for index, example in enumerate(examples[: options.sample]):
                clip = treated(examples, index, TREATMENTS[name], Path(scratch, "clip.nut"))
                scanned.append((example, score_file(clip, options.models, detectors=options.detectors)))
        for line in summary(scanned):
            print(f"{name}, {line}", flush=True)
