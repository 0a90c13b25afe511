"""A suspect frame, and the lattice that was found in it."""

import cv2
import numpy as np

from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.detectors.evidence import Case, Figure
from deepsift.transforms.detectors.generated import lattice

_SHOWN_PIXELS = 192
_REPEATS = 3


def figures(case: Case) -> list[Figure]:
    folds: list[Array] = []

    def draw(image: Image) -> tuple[Image, None]:
        if (centre := lattice.centre_of(image, is_still=case.media.header.is_still)) is not None:
            folds.append(lattice.folded(centre))
        scale = _SHOWN_PIXELS / len(image)
        return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), None

    shown = list(case.frames(draw))
    if not folds:
        return shown
    cells = np.vstack([fold.reshape(-1, 1, lattice.TILE**2) for fold in folds])
    tile = sum(lattice.pattern(cells, period) for period in lattice.PERIODS)
    grey = cv2.normalize(np.tile(tile, (_REPEATS, _REPEATS)), np.empty(0), 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    enlarged = cv2.resize(grey, (_SHOWN_PIXELS, _SHOWN_PIXELS), interpolation=cv2.INTER_NEAREST)
    return [*shown, Figure("What repeats every 16 pixels, amplified", cv2.cvtColor(enlarged, cv2.COLOR_GRAY2RGB))]
