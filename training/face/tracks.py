"""Training the face weighting and the GRU on the features of whole tracks."""

from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn import functional
from tqdm import tqdm

from deepsift.serving.networks.face.tracks import TrackScorer
from deepsift.serving.networks.images import ImageEncoder
from deepsift.training.crops import encode_crops
from deepsift.training.forging.pairs import Pair, PairMaker
from deepsift.training.loop import Random, Schedule, fit, made_ahead, spare_cores, tensor
from deepsift.training.losses import anchored_ranking_loss
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.detectors.face.scoring import SPAN_CROPS

TRACK_CROPS = 6

_TRACKS_PER_STEP = 32
_SPOILT_SHARE = 0.08


def crops_of(pair: Pair) -> Array:
    """Genuine and forged × crops × pixels."""
    return np.array([[face.crop() for face in track] for track in (pair.genuine, pair.forged)])


def track_features(encoder: ImageEncoder, pairs: PairMaker, count: int, rng: Random) -> Array:
    """Pairs × (genuine, forged) × crops × features."""

    def tracks(seed: int) -> Array:
        rng = np.random.default_rng(seed)
        crops = crops_of(pairs.make(TRACK_CROPS, rng))
        # Crops that show nothing, as after a false detection, are what the weighting learns to ignore.
        for index in np.flatnonzero(rng.random(TRACK_CROPS) < _SPOILT_SHARE):
            crops[:, index] = np.roll(crops[0, index], rng.integers(70, 150, 2), axis=(0, 1))[::-1]
        return np.concatenate(crops)

    made = tqdm(
        made_ahead(tracks, rng.integers(2**32, size=count).tolist(), spare_cores()), "face tracks", count, mininterval=2
    )
    return np.array([encode_crops(encoder, crops).reshape(2, TRACK_CROPS, -1) for crops in made])


def train_scorer(scorer: TrackScorer, features: Array, schedule: Schedule, seed: int, checkpoint: Path) -> TrackScorer:
    def loss(model: TrackScorer, rng: Random) -> Tensor:
        tracks = features[rng.integers(len(features), size=_TRACKS_PER_STEP // 2)].reshape(
            _TRACKS_PER_STEP, TRACK_CROPS, -1
        )
        # Back and forth through the track, for every length that a span can have.
        walk = np.abs(
            (rng.integers(99) + np.arange(rng.integers(2, SPAN_CROPS * 3 // 2))) % (2 * TRACK_CROPS - 2)
            - TRACK_CROPS
            + 1
        )
        labels = tensor(np.arange(_TRACKS_PER_STEP) % 2.0)
        weighted, recurrent, *_ = model(functional.dropout(tensor(tracks[:, walk]), 0.2))
        return anchored_ranking_loss(weighted[:, 0], labels) + anchored_ranking_loss(recurrent[:, 0], labels)

    return fit(scorer, loss, schedule, seed, checkpoint)
