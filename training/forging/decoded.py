"""Faces as today's tools make them: drawn by a latent decoder, whole or pasted back, and often sharpened."""

import cv2
import numpy as np

from deepsift.training.degrade import sharpen, shift_colour
from deepsift.training.forging.blending import Region, blend, soft_mask
from deepsift.training.forging.corpus import FaceCorpus
from deepsift.training.forging.faces import Face
from deepsift.training.forging.forgeries import pick
from deepsift.training.forging.polish import as_published
from deepsift.training.loop import Random
from deepsift.training.reconstruction import Reconstruction
from deepsift.transforms.common.arrays import Array, Image

_REGIONS = {None: 0.6, Region.WHOLE: 0.12, Region.BROWS_TO_CHIN: 0.1, Region.LOWER_HALF: 0.18}


def framed_face(corpus: FaceCorpus, published_share: float, side: int, rng: Random) -> tuple[Image, Array]:
    """A face that about fills a square picture, and its landmarks."""
    # A face that must be enlarged much has no detail for a decoder to get wrong.
    track = corpus.tracks[corpus.draw_index(rng, 0.65 * side)]
    face = track[rng.integers(len(track))]
    if rng.random() < published_share:
        face = as_published(face.scaled(min(face.pixels, side * rng.uniform(0.6, 1.3))), rng)
    face = face.scaled(side * rng.uniform(0.72, 0.9))
    image, landmarks = face.image, face.landmarks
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
    if (pixels := rng.uniform(150, 260)) > 1.15 * original.pixels:  # tools work at a small size, and enlarge the result
        original, forged = original.scaled(pixels), forged.scaled(pixels)
        mask = cv2.resize(mask, forged.image.shape[1::-1])
    return original, forged, mask
