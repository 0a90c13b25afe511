"""The patches of a picture that the transformer looks at."""

from collections.abc import Sequence

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.detectors.generated.framing import resized_part
from deepsift.transforms.media.lazy_image import Picture
from deepsift.transforms.media.values import Region

PATCH_PIXELS = 168

_SHORT_SIDE = 540
_SHORTEST_SIDE = 384  # a smaller picture has been shrunk so far that it looks drawn, and has lost a decoder's traces
_PLACES = np.array([(0, 0), (0, 1), (0.5, 0.5), (1, 0), (1, 1)])  # nine did no better


def has_patches(region: Region) -> bool:
    left, top, right, bottom = region
    return min(bottom - top, right - left) >= _SHORTEST_SIDE


def patches_of(picture: Picture, within: Region | None = None) -> list[Image]:
    """In the corners and the middle. There are none of a small picture."""
    left, top, right, bottom = region = within or (0, 0, picture.shape[1], picture.shape[0])
    height, width = bottom - top, right - left
    if not has_patches(region):
        return []
    scale = min(1.0, _SHORT_SIDE / min(height, width))
    image = resized_part(picture, region, (round(width * scale), round(height * scale)))
    starts = (_PLACES * (np.array(image.shape[:2]) - PATCH_PIXELS)).astype(int)
    return [image[top : top + PATCH_PIXELS, left : left + PATCH_PIXELS] for top, left in starts]


def patch_logits(patches: Sequence[Image], models: Backend) -> Array:
    return models.run("generated_transformer", crops=np.stack(patches))["logit"][:, 0]
