"""The patches of a picture that the transformer looks at."""

from collections.abc import Sequence

import cv2
import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.media.lazy_image import Picture, shrunk

PATCH_PIXELS = 168

_SHORT_SIDE = 720
_GRID = 4
_STRONG_DETAIL = 30


def patches_of(picture: Picture, count: int) -> list[Image]:
    """Those with the most detail, since a decoder errs only where there is something to draw."""
    height, width = picture.shape[:2]
    if min(height, width) < PATCH_PIXELS:
        return []
    scale = min(1.0, _SHORT_SIDE / min(height, width))
    image = shrunk(picture, (round(width * scale), round(height * scale)))
    tops, lefts = (
        np.linspace(0, side - PATCH_PIXELS, min(_GRID, 1 + side // PATCH_PIXELS)).astype(int)
        for side in image.shape[:2]
    )
    patches = [image[top : top + PATCH_PIXELS, left : left + PATCH_PIXELS] for top in tops for left in lefts]
    return sorted(patches, key=_detail, reverse=True)[:count]


def patch_logits(patches: Sequence[Image], models: Backend) -> Array:
    return models.run("generated_transformer", crops=np.stack(patches))["logit"][:, 0]


def _detail(patch: Image) -> float:
    edges = cv2.Laplacian(cv2.cvtColor(patch, cv2.COLOR_RGB2GRAY), cv2.CV_16S)
    return float(np.abs(edges).clip(max=_STRONG_DETAIL).mean())
