"""The patches of a picture that the transformer looks at."""

from collections.abc import Sequence

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.media.lazy_image import Picture, part_of, shrunk
from deepsift.transforms.media.values import Region

PATCH_PIXELS = 168

_SHORT_SIDE = 540
_SHORTEST_SIDE = 384  # a smaller picture has been shrunk so far that it looks drawn, and has lost a decoder's traces
_PLACES = np.array([(0, 0), (0, 1), (0.5, 0.5), (1, 0), (1, 1)])  # nine did no better
_LEFT_TO_SHRINK = 2  # at least, after the quick first step


def patches_of(picture: Picture, within: Region | None = None) -> list[Image]:
    """In the corners and the middle. There are none of a small picture."""
    rows, columns = picture.shape[:2]
    left, top, right, bottom = within or (0, 0, columns, rows)
    height, width = bottom - top, right - left
    if min(height, width) < _SHORTEST_SIDE:
        return []
    scale = min(1.0, _SHORT_SIDE / min(height, width))
    # The media decoder shrinks well only by whole factors, and jagged edges would hide the traces.
    factor = max(1, int(1 / (_LEFT_TO_SHRINK * scale)))
    if factor > 1:
        picture = shrunk(picture, (columns // factor, rows // factor))
    part = part_of(picture, (left // factor, top // factor, right // factor, bottom // factor))
    image = shrunk(part, (round(width * scale), round(height * scale)))
    starts = (_PLACES * (np.array(image.shape[:2]) - PATCH_PIXELS)).astype(int)
    return [image[top : top + PATCH_PIXELS, left : left + PATCH_PIXELS] for top, left in starts]


def patch_logits(patches: Sequence[Image], models: Backend) -> Array:
    return models.run("generated_transformer", crops=np.stack(patches))["logit"][:, 0]
