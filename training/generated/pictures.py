"""The pictures of the labelled files, and random tiles of them."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from deepsift.training.degrade import add_noise, sharpen, shift_colour
from deepsift.training.files import shared_decoder
from deepsift.training.labels import Example
from deepsift.training.loop import Random
from deepsift.training.sampling import balanced_weights
from deepsift.training.workspace import Workspace
from deepsift.transforms.common.arrays import Image

_LONGEST_SIDE = 1536
_FRAMES, _FRAME_GAP = 4, 30


def pictures_in(path: Path) -> list[Image]:
    """A still, or a few frames of a video."""
    with shared_decoder().open_path(path) as media:
        frames = (
            itertools.islice(media.frames(), 0, _FRAMES * _FRAME_GAP, _FRAME_GAP) if media.header.video_tracks else ()
        )
        pictures = [media.pixels() for _ in frames]
    return [_scaled(picture, min(1.0, _LONGEST_SIDE / max(picture.shape))) for picture in pictures]


class PictureCorpus:
    def __init__(self, examples: Sequence[Example], workspace: Workspace) -> None:
        found = workspace.prepare_each(pictures_in, [example.path for example in examples])
        self.examples = [example for example, pictures in zip(examples, found, strict=True) for _ in pictures]
        self.pictures = [picture for pictures in found for picture in pictures]
        self._sides = np.array([min(picture.shape[:2]) for picture in self.pictures])
        self._weights = balanced_weights(
            [picture.size for picture in self.pictures], [e.dataset for e in self.examples]
        )

    def __len__(self) -> int:
        return len(self.pictures)

    def tile(self, side: int, rng: Random) -> Image:
        """A square at a random place and scale. Most are shrunk, which wipes out the picture's own compression."""
        weights = self._weights * np.where(self._sides >= side, 1, 1e-9)
        picture = self.pictures[rng.choice(len(self), p=weights / weights.sum())]
        shortest = min(picture.shape[:2])
        taken = min(shortest, round(side * np.clip(shortest / side, 1, 3) ** max(0.0, rng.uniform(-0.15, 1))))
        top, left = (rng.integers(length - taken + 1) for length in picture.shape[:2])
        method = int(rng.choice([cv2.INTER_AREA, cv2.INTER_LANCZOS4 if taken < 1.5 * side else cv2.INTER_AREA]))
        return cv2.resize(picture[top : top + taken, left : left + taken], (side, side), interpolation=method)


def as_made(tile: Image, rng: Random) -> Image:
    """What cameras and editors do before anyone could reconstruct a picture."""
    tile = shift_colour(tile[:, :: int(rng.choice([1, -1]))].copy(), rng.uniform(0, 1.5), rng)
    match rng.choice(["none", "noise", "sharpen", "smooth", "text", "flat"], p=[0.55, 0.12, 0.1, 0.1, 0.07, 0.06]):
        case "noise":
            return add_noise(tile, rng.uniform(1, 5), rng)
        case "sharpen":
            return sharpen(tile, rng)
        case "smooth":
            return cv2.bilateralFilter(tile, 7, rng.uniform(15, 60), 3)
        case "text":
            return _lettered(tile, rng)
        case "flat":  # like a cartoon or a slide
            step = int(rng.integers(24, 80))
            flat = cv2.medianBlur(cv2.medianBlur(tile, 9) // step * step, 5)
            return _lettered(flat, rng) if rng.random() < 0.5 else flat
        case _:
            return tile


def _lettered(tile: Image, rng: Random) -> Image:
    colour, scale = rng.choice([0, 255, int(rng.integers(256))], 3).tolist(), rng.uniform(0.35, 1.2)
    for _ in range(rng.integers(1, 9)):
        words = bytes(rng.integers(32, 123, 30).tolist()).decode()
        cv2.putText(
            tile,
            words,
            (rng.integers(len(tile), size=2) - [100, 0]).tolist(),
            int(rng.integers(5)),
            scale,
            colour,
            1 + int(scale),
            cv2.LINE_AA,
        )
    return tile


def _scaled(picture: Image, scale: float) -> Image:
    return cv2.resize(picture, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
