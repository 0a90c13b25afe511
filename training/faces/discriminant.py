"""Linear read-outs that are fitted for few false alarms."""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from tqdm import trange

from deepsift.training.faces.pairs import PairMaker
from deepsift.training.faces.tracks import crops_of
from deepsift.training.loop import Random
from deepsift.transforms.arrays import Array

_SHRINKAGE = 1.0
_GENUINE_LOGIT = -2.0  # in standard deviations of genuine faces


def pair_features(encode: Callable[[Array], Array], pairs: PairMaker, count: int, rng: Random) -> Array:
    """Pairs × (genuine, forged) × features, of single crops."""
    return np.array([encode(crops_of(pairs.make(1, rng))[:, 0]) for _ in trange(count, desc="pairs", mininterval=2)])


def fit_discriminant(layer: nn.Linear, features: Array, *, keep: float) -> None:
    """Mix Fisher's discriminant, with the covariance of the genuine faces alone, into a `keep` share of `layer`.

    A threshold sits in the tail of the genuine scores, so this shuns every direction in which genuine
    faces vary, such as sharpness. Cross-entropy leans on those, and accuses poor video.
    """
    spread = features.std(axis=(0, 1), dtype=np.float64) + 1e-3
    genuine, forged = features[:, 0] / spread, features[:, 1] / spread
    covariance = np.cov(genuine.T) + _SHRINKAGE * np.eye(len(spread))
    direction = np.linalg.solve(covariance, (forged - genuine).mean(axis=0))
    direction /= max(float((genuine @ direction).std()), 1e-3)
    bias = _GENUINE_LOGIT - genuine.mean(axis=0) @ direction
    for parameter, values in ((layer.weight, [direction / spread]), (layer.bias, [bias])):
        fitted = torch.tensor(np.array(values), dtype=torch.float32, device=parameter.device)
        parameter.data = fitted.lerp(parameter.data, keep)
