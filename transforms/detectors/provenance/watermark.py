"""The invisible watermark of Stable Diffusion's own scripts and of `diffusers`: `invisible-watermark`'s "dwtDct".

Each 8×8 block, row after row, holds the next bit of a repeated message. The block's U plane is halved, and its largest
value is moved to a quarter or to three quarters of a step. Resizing, cropping and JPEG wipe that out.
"""

import contextlib
import math
from typing import BinaryIO

import numpy as np

from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.detectors.provenance.stealth import shorten
from deepsift.transforms.media.still_formats import blaming_upload, kind_of, open_with_pillow

_MESSAGES = {
    "Stable Diffusion 1": b"StableDiffusionV1",
    "Stable Diffusion 2": b"SDV2",
    "Stable Diffusion XL": bytes.fromhex("b3ec907bb19e"),
}
_BLOCK, _STEP = 8, 36
_ROWS = 256
_TO_U = np.array([-0.147, -0.289, 0.436], np.float32)  # from red, green and blue
_SIDES = range(256, 2049, _BLOCK)  # that a generator draws and the encoder takes
_CHANCE = 1e-8  # that unmarked bits fit a message as well


def watermarked_by(file: BinaryIO) -> str | None:
    """The generator whose message a PNG's top rows hold."""
    if (kind := kind_of(file)) != "PNG":
        return None
    with contextlib.suppress(UploadError, MemoryError), blaming_upload(kind):
        image = open_with_pillow(file, kind)
        if image.mode in ("RGB", "RGBA") and all(side in _SIDES for side in image.size):
            shorten(image, _ROWS)
            return _generator_of(np.asarray(image.crop((0, 0, image.width, _ROWS)).convert("RGB")))
    return None


def _generator_of(image: Image) -> str | None:
    for weights in _TO_U, _TO_U[::-1]:  # some callers hand the encoder red for blue
        votes = _votes(np.rint(np.einsum("yxc,c->yx", image, weights) + 128))
        for name, message in _MESSAGES.items():
            if _fits(votes, np.unpackbits(np.frombuffer(message, np.uint8))):
                return name
    return None


def _votes(plane: Array) -> Array:
    """From -1 for a block that holds 0, to 1."""
    halved = np.sum([plane[row::2, column::2] for row, column in np.ndindex(2, 2)], axis=0) / 2
    side = _BLOCK // 2
    largest = np.max([halved[row::side, column::side] for row, column in np.ndindex(side, side)][1:], axis=0)
    return np.asarray(-np.sin(2 * np.pi * largest.ravel() / _STEP))


def _fits(votes: Array, bits: Array) -> bool:
    """Its colours lean a picture's votes to one side, so the bits that are set need only outrank the others."""
    means = votes[: len(votes) // len(bits) * len(bits)].reshape(-1, len(bits)).mean(axis=0)
    ones, zeros = int(bits.sum()), int((bits == 0).sum())
    wrong = int((means[bits == 1] <= np.sort(means)[zeros - 1]).sum())
    as_good = sum(math.comb(ones, swapped) * math.comb(zeros, swapped) for swapped in range(wrong + 1))
    return as_good / math.comb(len(bits), ones) < _CHANCE
