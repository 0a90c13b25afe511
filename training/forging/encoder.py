"""Training an image encoder on crops of forged faces and of their originals."""

import functools
from collections.abc import Callable
from pathlib import Path

from deepsift.training.crops import MASK_PIXELS, CropDetector, CropPair, train_on_pairs
from deepsift.training.forging.pairs import PairMaker
from deepsift.training.loop import Random
from deepsift.training.recipes import DetectorSchedules
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.detectors.face.views import close_up_square
from deepsift.transforms.perception.faces.crops import Square


def train_detector(
    detector: CropDetector,
    pairs: PairMaker,
    square_of: Callable[[Array], Square],
    crop_pixels: int,
    schedules: DetectorSchedules,
    seed: int,
    checkpoint: Path,
    close_up_share: float = 0.0,
) -> CropDetector:
    has_two_families = bool(detector.verdict[1].out_features == 2)
    draw, draw_poor = (
        functools.partial(crop_pair, source, square_of, crop_pixels, close_up_share, has_two_families)
        for source in (pairs, pairs.with_poor_video())
    )
    return train_on_pairs(detector, draw, draw_poor, schedules, seed, checkpoint)


def crop_pair(
    pairs: PairMaker,
    square_of: Callable[[Array], Square],
    pixels: int,
    close_up_share: float,
    has_two_families: bool,
    rng: Random,
) -> CropPair:
    """Of the pairs whose faces are large enough, `close_up_share` are cut as close-ups."""
    pair = pairs.make(1, rng)
    faces = pair.genuine[0], pair.forged[0]
    squares = [square for face in faces if (square := close_up_square(face.landmarks))]
    if len(squares) < len(faces) or rng.random() >= close_up_share:
        squares = [square_of(face.landmarks) for face in faces]
    genuine, forged = (square.cut(face.image, pixels) for square, face in zip(squares, faces, strict=True))
    mask = None if pair.mask is None else squares[1].cut(pair.mask, MASK_PIXELS)
    return CropPair(genuine, forged, mask, int(has_two_families and pair.is_decoded))
