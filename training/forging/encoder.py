"""Training an image encoder on crops of forged faces and of their originals."""

from collections.abc import Callable
from pathlib import Path

from deepsift.training.crops import MASK_PIXELS, CropDetector, CropPair, DrawPair, train_on_pairs
from deepsift.training.forging.pairs import PairMaker
from deepsift.training.loop import Random
from deepsift.training.recipes import DetectorSchedules
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.perception.faces.crops import Square


def train_detector(
    detector: CropDetector,
    pairs: PairMaker,
    square_of: Callable[[Array], Square],
    crop_pixels: int,
    schedules: DetectorSchedules,
    seed: int,
    checkpoint: Path,
) -> CropDetector:
    has_two_families = detector.verdict[1].out_features == 2

    def crops_from(source: PairMaker) -> DrawPair:
        def draw(rng: Random) -> CropPair:
            pair = source.make(1, rng)
            genuine, forged = (
                square_of(face.landmarks).cut(face.image, crop_pixels) for face in (pair.genuine[0], pair.forged[0])
            )
            mask = None if pair.mask is None else square_of(pair.forged[0].landmarks).cut(pair.mask, MASK_PIXELS)
            return CropPair(genuine, forged, mask, int(has_two_families and pair.is_decoded))

        return draw

    return train_on_pairs(detector, crops_from(pairs), crops_from(pairs.with_poor_video()), schedules, seed, checkpoint)
