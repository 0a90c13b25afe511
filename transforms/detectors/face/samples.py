"""What is kept of a face in a sampled frame, and the signals of a few seconds of those."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.common.record import Signal
from deepsift.transforms.detectors.face.jitter import jitter_signals
from deepsift.transforms.detectors.face.motion import Motion, motion_of
from deepsift.transforms.detectors.face.scoring import TRANSFORMER_CROPS, score_close_ups, score_crops
from deepsift.transforms.detectors.face.views import clear_crop, close_up_square, is_grainy
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.perception.faces.cover import Cover, cut_uncovered
from deepsift.transforms.perception.faces.crops import FACE_PIXELS, face_square
from deepsift.transforms.perception.faces.tracks import Track
from deepsift.transforms.perception.scenes import Scene

CLOSE_UP_EVERY = 2  # samples

_MISLED_BY_GRAIN = {"face_weighting_decoded", "face_transformer_decoded", "face_close_up_decoded", "face_jitter"}


class Sample(NamedTuple):
    seconds: float
    landmarks: Array
    cover: Cover
    motion: Motion | None
    close_up: Image | None
    crops: list[Image]  # one for each of the shifted sequences

    def add(self, picture: Picture) -> None:
        self.crops.append(cut_uncovered(picture, face_square(self.landmarks), FACE_PIXELS, self.cover))


def sample_of(
    scene: Scene,
    track: Track,
    run: Sequence[Picture],
    before: Sequence[Sample],
    settings: Mapping[str, Any],
    shifted: Sequence[Picture] = (),
) -> Sample | str:
    """The one that follows `before` in a span, or the reason to abstain. `run` is from `frames_in_a_row`."""
    landmarks, cover = scene.faces[track], scene.covers[track]
    if isinstance(crop := clear_crop(scene.picture, landmarks, cover), str):
        return crop
    motion = motion_of(scene.seconds, run, landmarks, cover, before[-1].motion if before else None) if run else None
    close_up = close_up_of(len(before), scene.picture, landmarks, cover, settings)
    sample = Sample(scene.seconds, landmarks, cover, motion, close_up, [])
    for picture in shifted:
        sample.add(picture)
    sample.crops.append(crop)
    return sample


def span_signals(
    samples: Sequence[Sample],
    flips: Sequence[bool],
    models: Backend,
    settings: Mapping[str, Any],
    transformed: int = TRANSFORMER_CROPS,
) -> list[Signal]:
    """`flips` says for each shifted sequence whether it is mirrored. The transformer gets `transformed` crops."""
    by_sequence, pixels = [], float(np.median([face_square(sample.landmarks).side for sample in samples]))
    for shift, flip in enumerate(flips):
        crops = np.stack([sample.crops[min(shift, len(sample.crops) - 1)] for sample in samples])
        crops = crops[:, :, ::-1].copy() if flip else crops
        by_sequence.append(score_crops(crops, models, settings, transformed, pixels))
    signals = [Signal(same[0].name, float(np.mean([s.score for s in same]))) for same in zip(*by_sequence, strict=True)]
    signals += close_up_signals([sample.close_up for sample in samples], models, settings) if transformed else []
    jitters = (sample.motion.jitter for sample in samples if sample.motion)
    return signals + jitter_signals([jitter for jitter in jitters if jitter is not None])


def despite_grain(signals: list[Signal], samples: Sequence[Sample]) -> list[Signal]:
    if is_grainy([seen.crops[0] for seen in samples], [seen.motion.noise for seen in samples if seen.motion]):
        return [signal for signal in signals if signal.name not in _MISLED_BY_GRAIN]
    return signals


def close_up_signals(of_samples: Sequence[Image | None], models: Backend, settings: Mapping[str, Any]) -> list[Signal]:
    """None unless the face was large for half of the time."""
    close_ups = [close_up for close_up in of_samples if close_up is not None]
    is_large = CLOSE_UP_EVERY * len(close_ups) >= len(of_samples) / 2
    return score_close_ups(np.stack(close_ups), models, settings) if is_large else []


def close_up_of(
    number: int, picture: Picture, landmarks: Array, cover: Cover | None, settings: Mapping[str, Any]
) -> Image | None:
    """Of a span's sample with this number, if it is due one and the face is large."""
    is_due = settings.get("face_close_ups") and number % CLOSE_UP_EVERY == 0
    square = close_up_square(landmarks) if is_due else None
    return cut_uncovered(picture, square, FACE_PIXELS, cover) if square else None
