"""Teaching an image encoder to tell forged crops from their originals, and where they were forged."""

import functools
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from deepsift.serving.networks.face.transformer import FaceTransformer
from deepsift.serving.networks.images import ImageEncoder
from deepsift.training.face.losses import anchored_ranking_loss
from deepsift.training.face.pairs import Pair, PairMaker
from deepsift.training.loop import Random, Schedule, fast_precision, fit, tensor
from deepsift.training.recipes import DetectorSchedules
from deepsift.training.tuning import keep_frozen_statistics
from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.perception.faces.crops import Square

VerdictLoss = Callable[[Tensor, Tensor], Tensor]

_PAIRS_PER_STEP = 8
_MASK_PIXELS = 32


class CropDetector(nn.Module):
    """An encoder with the two heads that train it: one for the crop, one for each place in it."""

    def __init__(self, encoder: ImageEncoder | FaceTransformer) -> None:
        super().__init__()
        self.encoder = encoder
        self.verdict = nn.Sequential(nn.Dropout(0.2), nn.Linear(encoder.width, 1))
        self.place = nn.Conv2d(encoder.width, 1, 1)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder.feature_map(crops)
        return self.verdict(features.mean(dim=(2, 3)))[:, 0].float(), self.place(features).float()


def train_detector(
    detector: CropDetector,
    pairs: PairMaker,
    square_of: Callable[[Array], Square],
    crop_pixels: int,
    schedules: DetectorSchedules,
    seed: int,
    checkpoint: Path,
) -> CropDetector:
    """Learn with each batch's own statistics, settle on the fixed ones that a scan uses, then level.

    Batches are so small that a network comes to rely on their statistics to tame its sharpest crops.
    """
    stages: list[tuple[Schedule | None, PairMaker, VerdictLoss]] = [
        (schedules.learning, pairs, functional.binary_cross_entropy_with_logits),
        (schedules.settling, pairs, functional.binary_cross_entropy_with_logits),
        (schedules.ranking, pairs.with_poor_video(), anchored_ranking_loss),
    ]
    for number, (schedule, source, verdict_loss) in enumerate(stages):
        if schedule:
            loss = functools.partial(_loss, source, square_of, crop_pixels, verdict_loss, number > 0)
            fit(detector, loss, schedule, seed + number, checkpoint.with_name(f"{checkpoint.name}-{number}"))
    return detector


def _loss(
    pairs: PairMaker,
    square_of: Callable[[Array], Square],
    crop_pixels: int,
    verdict_loss: VerdictLoss,
    is_settled: bool,
    model: CropDetector,
    rng: Random,
) -> Tensor:
    keep_frozen_statistics(model, everywhere=is_settled)
    batch = [pairs.make(1, rng) for _ in range(_PAIRS_PER_STEP)]
    examples = [example for pair in batch for example in _examples(pair, square_of, crop_pixels, rng)]
    crops, labels, masks, has_mask = (tensor(column) for column in zip(*examples, strict=True))
    with fast_precision():
        logits, places = model(crops)
    wanted = functional.adaptive_avg_pool2d(masks[:, None], places.shape[2:])
    place_loss = functional.binary_cross_entropy_with_logits(places, wanted, has_mask.view(-1, 1, 1, 1))
    return verdict_loss(logits, labels) + place_loss


def _examples(
    pair: Pair, square_of: Callable[[Array], Square], pixels: int, rng: Random
) -> list[tuple[Image, float, Array, float]]:
    """Crop, label, mask and whether the mask is known, for the genuine face and then the forged one."""
    genuine, forged = pair.genuine[0], pair.forged[0]
    square, blank = square_of(forged.landmarks), np.zeros((_MASK_PIXELS, _MASK_PIXELS), np.float32)
    mask = blank if pair.mask is None else square.cut(pair.mask, _MASK_PIXELS)
    pictures = [square_of(genuine.landmarks).cut(genuine.image, pixels), square.cut(forged.image, pixels), mask]
    if rng.random() < 0.5:
        pictures = [cv2.flip(picture, 1) for picture in pictures]
    return [(pictures[0], 0.0, blank, 1.0), (pictures[1], 1.0, pictures[2], float(pair.mask is not None))]
