"""Many short arrays kept on disk, in parts, so that a run resumes where it stopped and holds none in memory."""

import functools
from collections.abc import Callable

import numpy as np
from tqdm import tqdm

from deepsift.training.workspace import Workspace
from deepsift.transforms.common.arrays import Array

_PART = 32


def remember_each(
    workspace: Workspace, name: str, depends_on: object, count: int, make: Callable[[int], Array]
) -> list[Array]:
    """`make` of every number below `count`, as views of mapped files."""
    arrays = []
    with tqdm(desc=name.replace("_", " "), total=count, mininterval=2) as progress:
        for first in range(0, count, _PART):
            numbers = range(first, min(count, first + _PART))
            joined, ends = workspace.remember(name, [depends_on, numbers], functools.partial(_joined, make, numbers))
            arrays += np.split(joined, ends[:-1])
            progress.update(len(numbers))
    return arrays


def _joined(make: Callable[[int], Array], numbers: range) -> tuple[Array, Array]:
    arrays = [make(number) for number in numbers]
    return np.concatenate(arrays), np.cumsum([len(array) for array in arrays])
