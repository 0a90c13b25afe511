"""The patches of a picture that the transformer looks at."""

from collections.abc import Sequence

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.arrays import Array, Image
from deepsift.transforms.media.lazy_image import Picture, shrunk

PATCH_PIXELS = 168

_SHORT_SIDE = 540
_SHORTEST_SIDE = 384  # a smaller picture has been shrunk so far that it looks drawn, and has lost a decoder's traces
_GRID = 3
_QUICK_UNTIL = 4  # times the final size


def patches_of(picture: Picture) -> list[Image]:
    """An even grid of them. There are none of a small picture."""
    height, width = picture.shape[:2]
    if min(height, width) < _SHORTEST_SIDE:
        return []
    scale = min(1.0, _SHORT_SIDE / min(height, width))
    # The media decoder shrinks with jagged edges, which hide the traces, so it does only the first step.
    for step in (min(1.0, _QUICK_UNTIL * scale), scale):
        picture = image = shrunk(picture, (round(width * step), round(height * step)))
    tops, lefts = (np.linspace(0, side - PATCH_PIXELS, _GRID).astype(int) for side in image.shape[:2])
    return [image[top : top + PATCH_PIXELS, left : left + PATCH_PIXELS] for top in tops for left in lefts]


def patch_logits(patches: Sequence[Image], models: Backend) -> Array:
    return models.run("generated_transformer", crops=np.stack(patches))["logit"][:, 0]
