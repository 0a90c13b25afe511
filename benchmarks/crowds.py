"""False alarms when nine genuine videos share one picture, under the sound of the first.

Usage: python -m benchmarks.crowds LABELS.csv
"""

import itertools
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from deepsift.training.files import read_sound, shared_decoder
from deepsift.training.labels import read_labels
from deepsift.transforms import score_file
from deepsift.transforms.common.arrays import Image
from deepsift.transforms.verdicts.policy import FLAGGED_FROM
from tests import media

_ACROSS, _TILE_PIXELS, _FPS, _MOST_FRAMES = 3, 256, 25, 100
_CROWDS = 20


def tiles(clip: Path) -> list[Image]:
    with shared_decoder().open_path(clip) as opened:
        frames = itertools.islice(opened.frames(), _MOST_FRAMES)
        return [cv2.resize(opened.pixels(), (_TILE_PIXELS, _TILE_PIXELS)) for _ in frames]


def crowd(clips: Sequence[Path], target: Path) -> Path:
    """For square clips at 25 fps. The others repeat until the first ends."""
    first, *others = map(tiles, clips)
    frames = [
        np.vstack([np.hstack(row) for row in np.split(np.array(moment), _ACROSS)])
        for moment in zip(first, *map(itertools.cycle, others), strict=False)
    ]
    return media.write(target, frames, read_sound(clips[0])[: len(frames) * media.RATE // _FPS], fps=_FPS)


if __name__ == "__main__":
    genuine = [example.path for example in read_labels([Path(sys.argv[1])]) if not example.is_fake]
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        records = [
            score_file(crowd([genuine[n] for n in rng.permutation(len(genuine))[: _ACROSS**2]], Path(scratch, "a.mp4")))
            for _ in range(_CROWDS)
        ]
    print(f"{np.mean([len(record.faces) for record in records]):.1f} face tracks in a crowd")
    for score in ("score", "face_score", "speech_score", "lip_score"):
        judged = [value for record in records if (value := getattr(record, score)) is not None]
        print(f"{score}: {sum(value >= FLAGGED_FROM for value in judged)} flagged of {len(judged)} judged")
