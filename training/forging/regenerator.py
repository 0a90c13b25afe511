"""A small generator that redraws a face from a thumbnail and a sketch, as forgery tools do."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from deepsift.training.forging.faces import Face
from deepsift.training.loop import Random, Schedule, fast_precision, fit, tensor
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.perception.faces import topology
from deepsift.transforms.perception.faces.crops import face_square

_PIXELS = 112
_BATCH = 8
_OUTLINES = (topology.OUTER_LIPS, topology.INNER_LIPS, topology.LEFT_EYE, topology.RIGHT_EYE)


class Regenerator(nn.Module):
    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.read = nn.Conv2d(5, width, 4, stride=4)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, width, 3, padding=reach, dilation=reach),
                nn.LeakyReLU(0.1),
                nn.Conv2d(width, width, 3, padding=1),
            )
            for reach in (1, 3, 2)
        )
        self.draw = nn.Sequential(
            nn.ConvTranspose2d(width, 16, 4, stride=2, padding=1),
            nn.LeakyReLU(0.1),
            nn.Conv2d(16, 12, 3, padding=1),
            nn.PixelShuffle(2),
        )

    def forward(self, hints: Tensor) -> Tensor:
        hints = hints.permute(0, 3, 1, 2).float() / 127.5 - 1
        features = self.read(hints)
        for block in self.blocks:
            features = features + block(features)
        drawn: Tensor = (hints[:, :3] + self.draw(features) + 1) * 127.5
        return drawn.permute(0, 2, 3, 1)

    def redraw(self, face: Face, rng: Random, *, new_mouth: bool) -> Image:
        """The picture with its face's square redrawn; with `new_mouth`, without sight of the mouth."""
        with torch.no_grad():
            drawn = self(torch.from_numpy(_hints(face, rng, new_mouth))[None])[0].clamp(0, 255).byte().numpy()
        return cv2.warpAffine(
            drawn,
            face_square(face.landmarks).to_crop(_PIXELS),
            face.image.shape[1::-1],
            dst=face.image.copy(),
            flags=cv2.WARP_INVERSE_MAP | int(rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC])),
            borderMode=cv2.BORDER_TRANSPARENT,
        )


def train_regenerator(faces: Sequence[Face], schedule: Schedule, seed: int, checkpoint: Path) -> Regenerator:
    def loss(model: Regenerator, rng: Random) -> Tensor:
        batch = [faces[index] for index in rng.integers(len(faces), size=_BATCH)]
        hints = tensor([_hints(face, rng, rng.random() < 0.5) for face in batch])
        wanted = tensor([face_square(face.landmarks).cut(face.image, _PIXELS) for face in batch])
        with fast_precision():
            error = (model(hints) - wanted).abs() / 127.5
        in_mouth = hints[..., 4:] / 255
        weighted: Tensor = error * (1 + 3 * in_mouth)
        return weighted.mean()

    torch.manual_seed(seed)
    # It is used by the processes that make examples, which have no CUDA.
    return fit(Regenerator().to(memory_format=torch.channels_last), loss, schedule, seed, checkpoint).cpu()


def _hints(face: Face, rng: Random, hide_mouth: bool) -> Array:
    """Five channels: a thumbnail, a sketch of the eyes and lips, and where the thumbnail is blank."""
    square = face_square(face.landmarks)
    crop = square.cut(face.image, _PIXELS)
    points = np.round(square.points_in_crop(face.landmarks, _PIXELS) * 16).astype(np.int32)
    sketch, hidden = np.zeros((2, _PIXELS, _PIXELS), np.uint8)
    for index, outline in enumerate(_OUTLINES):
        cv2.fillPoly(sketch, [points[outline]], 255 if index else 110, cv2.LINE_AA, shift=4)
    if hide_mouth:
        cv2.fillPoly(hidden, [points[topology.OUTER_LIPS]], 255, shift=4)
        cv2.dilate(hidden, np.ones((5, 5), np.uint8), dst=hidden)
        if hidden.any():
            crop[hidden > 0] = crop[hidden > 0].mean(axis=0)
    size = int(rng.integers(32, 80))
    thumbnail = cv2.resize(crop, (size, size), interpolation=cv2.INTER_AREA)
    return np.dstack([cv2.resize(thumbnail, (_PIXELS, _PIXELS)), sketch, hidden])
