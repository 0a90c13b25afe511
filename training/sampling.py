"""How often each labelled file is drawn."""

from collections.abc import Sequence

import numpy as np

from deepsift.transforms.common.arrays import Array


def balanced_weights(sizes: Sequence[float], sources: Sequence[str]) -> Array:
    """A dataset or a speaker is drawn by the root of its size, so that a large one does not drown the rest."""
    numbers = np.unique(sources, return_inverse=True)[1]
    return np.asarray(np.divide(sizes, np.sqrt(np.bincount(numbers, sizes))[numbers]))
