"""The paper's schedule for the face detector: ArcFace, then everything at once, then a boosting network."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from deepsift.training.face.tracks import TRACK_CROPS, crops_of
from deepsift.training.forging.pairs import PairMaker
from deepsift.training.loop import Random, Schedule, fast_precision, fit, tensor
from deepsift.training.tuning import keep_frozen_statistics


class ArcFace(nn.Module):
    """Cross-entropy over angles, with a margin added to that of the true class (Deng et al., 2019)."""

    def __init__(self, features: int, scale: float = 30.0, margin: float = 0.35) -> None:
        super().__init__()
        self.scale, self.margin = scale, margin
        self.centres = nn.Parameter(torch.randn(2, features))

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        cosines = functional.normalize(features.float()) @ functional.normalize(self.centres).T
        angles = cosines.clamp(-1 + 1e-6, 1 - 1e-6).acos() + self.margin * functional.one_hot(labels.long(), 2)
        return functional.cross_entropy(self.scale * angles.clamp(max=torch.pi).cos(), labels.long())


class FaceSystem(nn.Module):
    def __init__(self, encoder: nn.Module, scorer: nn.Module, arcface: ArcFace | None) -> None:
        super().__init__()
        self.encoder, self.scorer, self.arcface = encoder, scorer, arcface

    def crop_loss(self, crops: Tensor, labels: Tensor) -> Tensor:
        assert self.arcface is not None
        with fast_precision():
            features = self.encoder(crops)
        loss: Tensor = self.arcface(features, labels)
        return loss

    def video_loss(self, tracks: Tensor, labels: Tensor) -> Tensor:
        with fast_precision():
            features = self.encoder(tracks.flatten(0, 1)).float()
        logits = self.scorer(features.unflatten(0, tracks.shape[:2]))
        weighted, recurrent = (functional.binary_cross_entropy_with_logits(each[:, 0], labels) for each in logits)
        loss = weighted + recurrent
        if self.arcface is not None:
            loss = loss + self.arcface(features, labels.repeat_interleave(tracks.shape[1]))
        return loss


def warm_up(
    system: FaceSystem, pairs: PairMaker, crops_per_step: int, schedule: Schedule, seed: int, checkpoint: Path
) -> None:
    def loss(model: FaceSystem, rng: Random) -> Tensor:
        crops = np.concatenate([crops_of(pairs.make(1, rng))[:, 0] for _ in range(crops_per_step // 2)])
        return model.crop_loss(tensor(crops), tensor(np.arange(len(crops)) % 2.0))

    fit(system, loss, schedule, seed, checkpoint)


def train_on_videos(
    system: FaceSystem, pairs: PairMaker, videos_per_step: int, schedule: Schedule, seed: int, checkpoint: Path
) -> None:
    def pair_loss(model: FaceSystem, rng: Random) -> Tensor:
        keep_frozen_statistics(model, everywhere=True)  # those of a single pair would give its labels away
        return model.video_loss(tensor(crops_of(pairs.make(TRACK_CROPS, rng))), tensor([0.0, 1.0]))

    fit(system, _accumulated(pair_loss, videos_per_step // 2), schedule, seed, checkpoint)


def _accumulated(loss_of: Callable[[FaceSystem, Random], Tensor], times: int) -> Callable[[FaceSystem, Random], Tensor]:
    """The mean of several losses, with only one of their graphs in memory at a time."""

    def loss(model: FaceSystem, rng: Random) -> Tensor:
        earlier = 0.0
        for _ in range(times - 1):
            part = loss_of(model, rng) / times
            part.backward()
            earlier += part.item()
        return earlier + loss_of(model, rng) / times

    return loss
