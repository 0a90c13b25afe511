"""Training examples: a genuine patch beside a generated one that went through the same handling."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from deepsift.training.crops import MASK_PIXELS, CropPair
from deepsift.training.degrade import (
    filtered,
    sharpen,
    shift_colour,
    through_h264,
    through_mpeg4,
    through_still_format,
)
from deepsift.training.generated.pictures import PictureCorpus
from deepsift.training.loop import Random
from deepsift.training.reconstruction import Reconstruction
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.detectors.generated.patches import PATCH_PIXELS

_MOST_LABELLED_SHARE, _LABELLED_FAKES_FOR_MOST = 0.5, 2000  # a few would only be learnt by heart
_LABELLED_SIDE = 320
_POOR_VIDEO_SHARE = 0.45
_CANVAS = PATCH_PIXELS + 16  # so that a codec's grid can lie anywhere in the patch
_WHOLE = np.ones((MASK_PIXELS, MASK_PIXELS), np.float32)


@dataclass(frozen=True)
class PatchPairs:
    reconstructions: Sequence[Reconstruction[None]]
    genuine: PictureCorpus
    labelled_fakes: PictureCorpus
    streamed_share: float = 0.0

    def with_poor_video(self) -> "PatchPairs":
        return replace(self, streamed_share=_POOR_VIDEO_SHARE)

    def draw(self, rng: Random) -> CropPair:
        if rng.random() < _MOST_LABELLED_SHARE * min(1.0, len(self.labelled_fakes) / _LABELLED_FAKES_FOR_MOST):
            sides = [corpus.tile(_LABELLED_SIDE, rng) for corpus in (self.genuine, self.labelled_fakes)]
        else:
            made = self.reconstructions[int(rng.integers(len(self.reconstructions)))]
            strength = rng.uniform(0.6, 1) if rng.random() < 0.25 else 1.0  # newer decoders err less than ours
            sides = [made.original, cv2.addWeighted(made.colour_matched(), strength, made.original, 1 - strength, 0)]
        seed = rng.integers(2**32)
        if seed < self.streamed_share * 2**32:
            sides = [as_streamed(side, np.random.default_rng(seed + 1)) for side in sides]
        genuine, generated = (as_uploaded(_refocused(side, rng), np.random.default_rng(seed)) for side in sides)
        return CropPair(genuine, generated, _WHOLE)


def as_uploaded(tile: Image, rng: Random) -> Image:
    """A patch of it after scaling and compression, and after the scan's own shrinking."""
    longest = len(tile)
    shrunk_by_scan = rng.uniform(1, max(1, longest / _CANVAS)) if rng.random() < 0.35 else 1.0
    side = 2 * round(_CANVAS * shrunk_by_scan / 2)
    taken = min(
        longest,
        round(side * rng.choice([1, rng.uniform(0.6, 1), rng.uniform(1, max(1, longest / side))], p=[0.4, 0.15, 0.45])),
    )
    top, left = rng.integers(longest - taken + 1, size=2)
    method = int(rng.choice([cv2.INTER_AREA if taken > side else cv2.INTER_LINEAR, cv2.INTER_CUBIC]))
    image = cv2.resize(tile[top : top + taken, left : left + taken], (side, side), interpolation=method)
    image = _compressed(filtered(shift_colour(image, rng.uniform(0, 0.8), rng), rng), rng)
    top, left = rng.integers(_CANVAS - PATCH_PIXELS + 1, size=2)
    image = cv2.resize(image, (_CANVAS, _CANVAS), interpolation=cv2.INTER_AREA)
    return image[top : top + PATCH_PIXELS, left : left + PATCH_PIXELS]


def as_streamed(tile: Image, rng: Random) -> Image:
    """Video that was filmed in motion, denoised and encoded hard before. It looks smoothed, as a generator's does."""
    top, left = rng.integers(len(tile) - _CANVAS + 1, size=2)
    image = (
        cv2.resize(tile, (_CANVAS, _CANVAS), interpolation=cv2.INTER_AREA)
        if rng.random() < 0.4
        else tile[top : top + _CANVAS, left : left + _CANVAS]
    )
    side = 2 * round(_CANVAS / 2 / rng.choice([1, rng.uniform(1, 2.5)]))
    image = cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA)
    image = cv2.addWeighted(image, 0.5, _moved(image, rng), 0.5, 0) if rng.random() < 0.25 else image
    image = cv2.bilateralFilter(image, 5, rng.uniform(8, 30), 2) if rng.random() < 0.3 else image
    earlier = _moved(image, rng)
    image = through_h264([image], int(rng.integers(22, 37)), [_moved(earlier, rng), earlier])[0]
    return cv2.resize(
        image,
        (_CANVAS, _CANVAS),
        interpolation=int(rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC, cv2.INTER_LANCZOS4])),
    )


def _moved(image: Image, rng: Random) -> Image:
    matrix: Array = cv2.getRotationMatrix2D(rng.uniform(0, len(image), 2).tolist(), rng.normal(0, 0.4), 1)
    matrix[:, 2] += rng.normal(0, 1.5, 2)
    return cv2.warpAffine(image, matrix, image.shape[1::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def _refocused(tile: Image, rng: Random) -> Image:
    """Each side on its own, so that sharpness tells nothing."""
    chance = rng.random()
    if chance < 0.1:
        return cv2.addWeighted(tile, 0.6, sharpen(tile, rng), 0.4, 0)
    return cv2.GaussianBlur(tile, (0, 0), rng.uniform(0.3, 0.7)) if chance < 0.2 else tile


def _compressed(image: Image, rng: Random) -> Image:
    match rng.choice(["h264", "mpeg4", "jpeg", "webp", "none"], p=[0.5, 0.04, 0.24, 0.05, 0.17]):
        case "h264":
            return through_h264([image], round(rng.triangular(14, 24, 36)), [_moved(image, rng)])[0]
        case "mpeg4":
            return through_mpeg4([image], int(rng.integers(2, 7)))[0]
        case "jpeg":
            return through_still_format(image, ".jpg", [cv2.IMWRITE_JPEG_QUALITY, int(rng.triangular(50, 90, 99))])
        case "webp":
            return through_still_format(image, ".webp", [cv2.IMWRITE_WEBP_QUALITY, int(rng.integers(65, 96))])
        case _:
            return image
