"""How often each labelled file is drawn."""

from collections.abc import Sequence

import numpy as np

from deepsift.training.labels import Example
from deepsift.transforms.arrays import Array


def balanced_weights(sizes: Sequence[float], examples: Sequence[Example]) -> Array:
    """A dataset is drawn by the root of its size, so that a large and uniform one does not drown the rest."""
    datasets = np.unique([example.dataset for example in examples], return_inverse=True)[1]
    return np.asarray(np.divide(sizes, np.sqrt(np.bincount(datasets, sizes))[datasets]))
