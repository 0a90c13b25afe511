"""Faces as today's tools make them: drawn by a latent decoder, whole or pasted back, and often sharpened."""

import cv2
import numpy as np

from deepsift.training.degrade import sharpen, shift_colour
from deepsift.training.forging.blending import Region, blend, soft_mask
from deepsift.training.forging.corpus import FaceCorpus
from deepsift.training.forging.faces import Face
from deepsift.training.forging.forgeries import pick
from deepsift.training.loop import Random
from deepsift.training.reconstruction import Reconstruction
from deepsift.transforms.common.arrays import Array, Image

_REGIONS = {
    None: 0.45,
    Region.WHOLE: 0.1,
    Region.BROWS_TO_CHIN: 0.12,
    Region.INNER: 0.08,
    Region.LOWER_HALF: 0.2,
    Region.MOUTH: 0.05,
}


def framed_face(corpus: FaceCorpus, side: int, rng: Random) -> tuple[Image, Array]:
    """A face that about fills a square picture, and its landmarks."""
    # A face that must be enlarged has no detail for a decoder to get wrong, so the larger of two is taken.
    tracks = [corpus.tracks[corpus.draw_index(rng)] for _ in range(2 if side > 224 else 1)]
    face = max((track[rng.integers(len(track))] for track in tracks), key=lambda face: face.pixels)
    scale = side * rng.uniform(0.72, 0.9) / face.pixels
    image = cv2.resize(
        face.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    )
    landmarks = (face.landmarks + 0.5) * scale - 0.5
    shift = np.round(side / 2 - (landmarks.min(axis=0) + landmarks.max(axis=0)) / 2 + rng.uniform(-6, 6, 2))
    image = cv2.warpAffine(image, np.column_stack([np.eye(2), shift]), (side, side), borderMode=cv2.BORDER_REFLECT)
    image = sharpen(image, rng) if rng.random() < 0.25 else image
    return shift_colour(image, rng.uniform(0, 0.7), rng), (landmarks + shift).astype(np.float32)


def decoded_forgery(made: Reconstruction[Array], rng: Random) -> tuple[Face, Face, Array]:
    """The original, the forgery, and the mask that it was pasted through."""
    original, decoded = Face(made.original, made.note), made.colour_matched()
    if region := pick(_REGIONS, rng):
        mask = soft_mask(original, region, rng)
        decoded = sharpen(decoded, rng) if rng.random() < 0.3 else decoded
    else:
        mask = np.ones(decoded.shape[:2], np.float32)
    forged = Face(blend(made.original, decoded, mask), made.note)
    if (
        enlarging := rng.uniform(150, 260) / original.pixels
    ) > 1.15:  # tools work at a small size, and enlarge the result
        original, forged = (_enlarged(face, enlarging) for face in (original, forged))
        mask = cv2.resize(mask, forged.image.shape[1::-1])
    return original, forged, mask


def _enlarged(face: Face, scale: float) -> Face:
    image = cv2.resize(face.image, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    return Face(image, (face.landmarks + 0.5) * scale - 0.5)
