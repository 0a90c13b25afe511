"""What is kept of a face in a sampled frame, and the signals of a few seconds of those."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.detectors.face.jitter import jitter_signals
from deepsift.transforms.detectors.face.motion import Motion
from deepsift.transforms.detectors.face.scoring import score_close_ups, score_crops
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces.cover import Cover, cut_uncovered
from deepsift.transforms.perception.faces.crops import FACE_PIXELS, face_square
from deepsift.transforms.results.record import Signal

CLOSE_UP_EVERY = 2  # samples


class Sample(NamedTuple):
    seconds: float
    landmarks: Array
    cover: Cover
    motion: Motion | None
    close_up: Image | None
    crops: list[Image]  # one for each of the shifted sequences

    def add(self, picture: Picture) -> None:
        self.crops.append(cut_uncovered(picture, face_square(self.landmarks), FACE_PIXELS, self.cover))


def span_signals(
    samples: Sequence[Sample], flips: Sequence[bool], models: Backend, settings: Mapping[str, Any]
) -> list[Signal]:
    """`flips` says for each shifted sequence whether it is mirrored."""
    by_sequence = []
    for shift, flip in enumerate(flips):
        crops = np.stack([sample.crops[min(shift, len(sample.crops) - 1)] for sample in samples])
        by_sequence.append(score_crops(crops[:, :, ::-1].copy() if flip else crops, models, settings))
    signals = [Signal(same[0].name, float(np.mean([s.score for s in same]))) for same in zip(*by_sequence, strict=True)]
    close_ups = [sample.close_up for sample in samples if sample.close_up is not None]
    if CLOSE_UP_EVERY * len(close_ups) >= len(samples) / 2:  # the face was large for half of the time
        signals += score_close_ups(np.stack(close_ups), models, settings)
    jitters = (sample.motion.jitter for sample in samples if sample.motion)
    return signals + jitter_signals([jitter for jitter in jitters if jitter is not None])
