"""Faces cut from the training pictures, at their own resolution and with their landmarks."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from deepsift.training.files import shared_decoder
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.perception.faces.crops import face_crop, face_square
from deepsift.transforms.perception.faces.locate import locate_faces
from deepsift.transforms.perception.faces.sampling import FrameSampler

_SURROUNDINGS = 1.25
ORDINARY_PIXELS = 256
_LARGE_PIXELS = 448
_MAX_FACES_PER_VIDEO = 30


@dataclass(frozen=True)
class Face:
    image: Image
    landmarks: Array

    @property
    def pixels(self) -> float:
        return face_square(self.landmarks).side

    def crop(self) -> Image:
        return face_crop(self.image, self.landmarks)

    def scaled(self, pixels: float) -> "Face":
        scale = pixels / self.pixels
        resampling = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        image = cv2.resize(self.image, None, fx=scale, fy=scale, interpolation=resampling)
        return Face(image, (self.landmarks + 0.5) * scale - 0.5)


def cut_out(frames: list[Face], most_pixels: int = ORDINARY_PIXELS) -> list[Face]:
    """Consecutive views of one face, without the rest of the picture."""
    square = face_square(np.mean([frame.landmarks for frame in frames], axis=0))
    reach = square.side * _SURROUNDINGS / 2
    left, top = (square.centre - reach).clip(min=0).astype(int)
    right, bottom = (square.centre + reach).astype(int)
    scale = min(1.0, most_pixels / square.side)
    return [
        Face(
            cv2.resize(frame.image[top:bottom, left:right], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA),
            ((frame.landmarks - [left, top]) * scale).astype(np.float32),
        )
        for frame in frames
    ]


def face_in_still(path: Path) -> list[Face]:
    """The largest face of a picture, if it has one."""
    with shared_decoder().open_path(path) as media:
        media.first_frame()
        image = media.pixels()
    found = locate_faces(image)
    return cut_out([Face(image, found[0])], _LARGE_PIXELS) if found else []


def faces_in_video(path: Path) -> list[Face]:
    """The largest face of each frame that a scan would search, for the first few seconds of faces."""
    faces: list[Face] = []
    with shared_decoder().open_path(path) as media:
        sampler = FrameSampler(media.header.claimed_frame_rate)
        for frame in media.frames():
            if sampler.takes(frame.seconds) and (found := locate_faces(image := media.pixels())):
                faces += cut_out([Face(image, found[0])], _LARGE_PIXELS)
            if len(faces) == _MAX_FACES_PER_VIDEO:
                break
    return faces
