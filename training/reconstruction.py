"""Genuine pictures beside their own reconstructions, made once and kept on disk."""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import cv2
import numpy as np
import torch
from tqdm import trange

from deepsift.training.autoencoders import reconstruct
from deepsift.training.degrade import to_bytes
from deepsift.training.loop import Random
from deepsift.training.plan import TrainingPlan
from deepsift.training.recipes import ReconstructionRecipe
from deepsift.transforms.common.arrays import Image

Note = TypeVar("Note")

_BATCH = 16
_NOISY_SHARE = 0.5  # a generator's latents are never exactly those of a photograph
_COLOUR_CELL = 16


class Reconstruction(NamedTuple, Generic[Note]):
    original: Image
    decoded: Image
    note: Note

    def colour_matched(self) -> Image:
        """With the original's colours, since each autoencoder has a cast of its own that would give it away."""
        size = self.original.shape[1::-1]
        gap = cv2.subtract(self.original, self.decoded, dtype=cv2.CV_32F)
        coarse = cv2.resize(gap, [side // _COLOUR_CELL for side in size], interpolation=cv2.INTER_AREA)
        return to_bytes(self.decoded + cv2.resize(cv2.GaussianBlur(coarse, (0, 0), 1), size))


def reconstructions(
    plan: TrainingPlan,
    name: str,
    depends_on: object,
    recipe: ReconstructionRecipe,
    draw: Callable[[int, Random], tuple[Image, Note]],
) -> list[Reconstruction[Note]]:
    """`draw` gives a square picture of a side in pixels, and a note to keep with it."""

    def batch(number: int) -> list[Reconstruction[Note]]:
        rng = plan.rng(f"{name} {number}")
        torch.manual_seed(int(rng.integers(2**32)))
        side = int(rng.choice(recipe.sides))
        images, notes = zip(*(draw(side, rng) for _ in range(size)), strict=True)
        noise = rng.random(size) * (rng.random(size) < _NOISY_SHARE)
        decoded = reconstruct(recipe.autoencoders[number % len(recipe.autoencoders)], np.array(images), noise)
        return list(map(Reconstruction, images, decoded, notes))

    size = min(_BATCH, recipe.count)
    inputs = plan.workspace.path(name, depends_on, recipe.autoencoders, recipe.sides, size).name
    return [
        made
        for number in trange(
            recipe.count // size if recipe.autoencoders else 0, desc=name.replace("_", " "), mininterval=2
        )
        for made in plan.workspace.remember(name, [inputs, number], lambda: batch(number))  # noqa: B023
    ]
