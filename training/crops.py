"""Teaching an image encoder to tell forged crops from their originals, and where they were forged."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from deepsift.serving.bundle import Weights
from deepsift.serving.networks.catalogue import to_weights
from deepsift.serving.networks.images import ImageEncoder
from deepsift.serving.networks.transformer import CropTransformer
from deepsift.training.adaptation import load_dino, low_rank_updates
from deepsift.training.loop import Random, device, fast_precision, fit_to_batches, spare_cores, tensor
from deepsift.training.losses import anchored_ranking_loss
from deepsift.training.plan import TrainingPlan
from deepsift.training.recipes import DetectorSchedules
from deepsift.training.tuning import keep_frozen_statistics
from deepsift.transforms.common.arrays import Array, Image

MASK_PIXELS = 32


class CropPair(NamedTuple):
    genuine: Image
    forged: Image
    mask: Array | None = None  # where it was forged, if that is known
    family: int = 0  # which of the detector's logits learns from it


DrawPair = Callable[[Random], CropPair]
VerdictLoss = Callable[[Tensor, Tensor], Tensor]


class CropDetector(nn.Module):
    """An encoder with the two heads that train it: one for the crop, one for each place in it."""

    def __init__(self, encoder: ImageEncoder | CropTransformer, families: int = 1) -> None:
        super().__init__()
        self.encoder = encoder
        self.verdict = nn.Sequential(nn.Dropout(0.2), nn.Linear(encoder.width, families))
        self.place = nn.Conv2d(encoder.width, 1, 1)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        features = self.encoder.feature_map(crops)
        return self.verdict(features.mean(dim=(2, 3))).float(), self.place(features).float()


def train_on_pairs(
    detector: CropDetector,
    draw: DrawPair,
    draw_poor: DrawPair,
    schedules: DetectorSchedules,
    seed: int,
    checkpoint: Path,
) -> CropDetector:
    """Learn with each batch's own statistics, settle on the fixed ones that a scan uses, then learn to rank.

    Batches may be so small that a network comes to rely on their statistics to tame its sharpest crops.
    """
    cross_entropy: VerdictLoss = functional.binary_cross_entropy_with_logits
    stages = [
        (schedules.learning, draw, cross_entropy),
        (schedules.settling, draw, cross_entropy),
        (schedules.ranking, draw_poor, anchored_ranking_loss),
    ]
    for number, (schedule, source, verdict_loss) in enumerate(stages):
        if schedule:
            batch = functools.partial(_batch, source, schedules.pairs)
            loss = functools.partial(_loss, verdict_loss, number > 0)
            stage = checkpoint.with_name(f"{checkpoint.name}-{number}")
            fit_to_batches(detector, batch, loss, schedule, seed + number, stage, spare_cores())
    return detector


def train_transformer(
    plan: TrainingPlan,
    name: str,
    kind: type[CropTransformer],
    crop_pixels: int,
    train: Callable[[CropDetector], object],
    **arguments: Any,
) -> Weights:
    """Let `train` teach low-rank updates to the network's matrices, and its logits."""
    network, arguments = plan.start(name, kind, **arguments)
    if plan.recipe.pretrained and not plan.base_weights(name):
        load_dino(network)
    detector = CropDetector(network, network.logit.out_features)
    detector.verdict[1].load_state_dict(network.logit.state_dict())
    with low_rank_updates(network.backbone, plan.recipe.rank):
        train(detector)
    network.logit.load_state_dict(detector.verdict[1].state_dict())
    crops = torch.zeros(1, crop_pixels, crop_pixels, 3, dtype=torch.uint8)
    return to_weights(network, arguments, {"crops": crops}, ["logit"])


def encode_crops(encoder: ImageEncoder, crops: Array) -> Array:
    with torch.no_grad(), fast_precision():
        return np.asarray(encoder.eval()(tensor(crops)).half().cpu().numpy())


def _batch(draw: DrawPair, count: int, rng: Random) -> list[Tensor]:
    """Crops, masks, whether each mask is known, and families. Each genuine crop comes before its forgery."""
    blank, rows = np.zeros((MASK_PIXELS, MASK_PIXELS), np.float32), []
    for pair in (draw(rng) for _ in range(count)):
        side = slice(None, None, int(rng.choice([1, -1])))
        rows.append((pair.genuine[:, side], blank, True, pair.family))
        rows.append(
            (
                pair.forged[:, side],
                blank if pair.mask is None else pair.mask[:, side],
                pair.mask is not None,
                pair.family,
            )
        )
    return [torch.from_numpy(np.array(column)) for column in zip(*rows, strict=True)]


def _loss(verdict_loss: VerdictLoss, is_settled: bool, model: CropDetector, batch: list[Tensor]) -> Tensor:
    keep_frozen_statistics(model, everywhere=is_settled)
    crops, masks, has_mask, families = (column.to(device()) for column in batch)
    with fast_precision():
        logits, places = model(crops)
    labels = torch.arange(len(crops), device=device()) % 2.0
    wanted = functional.adaptive_avg_pool2d(masks[:, None], places.shape[2:])
    place_loss = functional.binary_cross_entropy_with_logits(places, wanted, has_mask.float().view(-1, 1, 1, 1))
    return verdict_loss(logits.gather(1, families[:, None])[:, 0], labels) + place_loss
