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
_BASE_SHARE = 0.5  # of a fine-tuned read-out


def pair_features(encode: Callable[[Array], Array], pairs: PairMaker, count: int, rng: Random) -> Array:
    """Pairs × (genuine, forged) × features, of single crops."""
    return np.array([encode(crops_of(pairs.make(1, rng))[:, 0]) for _ in trange(count, desc="pairs", mininterval=2)])


def fit_discriminant(layer: nn.Linear, features: Array, *, fine_tuning: bool) -> None:
    """Set `layer` to Fisher's discriminant, with the covariance of the genuine faces alone.

    A threshold sits in the tail of the genuine scores, so this shuns every direction in which genuine
    faces vary, such as sharpness. Cross-entropy leans on those, and accuses poor video.
    """
    spread = features.std(axis=(0, 1), dtype=np.float64) + 1e-3
    genuine, forged = features[:, 0] / spread, features[:, 1] / spread
    covariance = np.cov(genuine.T) + _SHRINKAGE * np.eye(len(spread))
    direction = np.linalg.solve(covariance, (forged - genuine).mean(axis=0))
    bias = -(genuine + forged).mean(axis=0) @ direction / 2
    for parameter, values in ((layer.weight, [direction / spread]), (layer.bias, [bias])):
        fitted = torch.tensor(np.array(values), dtype=torch.float32, device=parameter.device)
        parameter.data = fitted.lerp(parameter.data, _BASE_SHARE) if fine_tuning else fitted
