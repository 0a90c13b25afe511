"""The MTCNN cascade (Zhang et al., 2016) over facenet-pytorch's networks in ONNX Runtime."""

from typing import NamedTuple

import cv2
import numpy as np

from deepsift.serving.locators import mtcnn_stage
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.perception.faces.boxes import distinct, squared

_CELL, _STRIDE = 12, 2  # of the proposal network, in pixels
_PYRAMID_STEP = 0.709
# Fewer candidates pass than in facenet-pytorch, since Face Mesh corrects a rough box.
_PROPOSE_ABOVE, _REFINE_ABOVE, _ACCEPT_ABOVE = 0.7, 0.7, 0.7
_MAX_OVERLAP = 0.5
_MAX_PROPOSALS_PER_SCALE = 400  # bounds the work on noise and on crowds


class Detection(NamedTuple):
    box: Array
    eyes: Array  # the one on the picture's left first
    confidence: float


def detect_faces(image: Image, min_face_pixels: float) -> list[Detection]:
    """Faces in `image`, most confident first."""
    boxes = _propose(image, min_face_pixels)
    if len(boxes):
        boxes = _refine(image, boxes)
    return _accept(image, boxes) if len(boxes) else []


def _propose(image: Image, min_face_pixels: float) -> Array:
    height, width = image.shape[:2]
    levels = [np.empty((0, 9))]
    scale = _CELL / min_face_pixels
    while min(height, width) * scale >= _CELL:
        size = (int(width * scale + 1), int(height * scale + 1))
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        offsets, chances = _run("PNet", image[None])
        chance = chances[0, 1]
        rows, columns = np.nonzero(chance >= _PROPOSE_ABOVE)
        best = np.argsort(-chance[rows, columns])[:_MAX_PROPOSALS_PER_SCALE]
        rows, columns = rows[best], columns[best]
        corner = _STRIDE * np.column_stack([columns, rows])
        boxes = np.floor(np.hstack([corner + 1, corner + _CELL]) / scale)
        level = np.column_stack([boxes, chance[rows, columns], offsets[0][:, rows, columns].T])
        levels.append(level[distinct(boxes, level[:, 4], _MAX_OVERLAP)])
        scale *= _PYRAMID_STEP
    found = np.vstack(levels)
    found = found[distinct(found[:, :4], found[:, 4], _MAX_OVERLAP)]
    return squared(_shifted(found[:, :4], found[:, 5:]))


def _refine(image: Image, boxes: Array) -> Array:
    offsets, chances = _run("RNet", _patches(image, boxes, 24))
    likely = np.flatnonzero(chances[:, 1] > _REFINE_ABOVE)
    kept = likely[distinct(boxes[likely], chances[likely, 1], _MAX_OVERLAP)]
    return squared(_shifted(boxes[kept], offsets[kept]))


def _accept(image: Image, boxes: Array) -> list[Detection]:
    offsets, points, chances = _run("ONet", _patches(image, boxes, 48))
    relative_eyes = points.reshape(-1, 2, 5)[:, :, :2].transpose(0, 2, 1)
    eyes = boxes[:, None, :2] + relative_eyes * (boxes[:, None, 2:] - boxes[:, None, :2])
    boxes = _shifted(boxes, offsets)
    likely = np.flatnonzero(chances[:, 1] > _ACCEPT_ABOVE)
    kept = likely[distinct(boxes[likely], chances[likely, 1], 0.7, of_smaller=True)]
    return [Detection(boxes[i], eyes[i], float(chances[i, 1])) for i in kept]


def _shifted(boxes: Array, offsets: Array) -> Array:
    return np.asarray(boxes + offsets * np.tile(boxes[:, 2:] - boxes[:, :2], 2))


def _patches(image: Image, boxes: Array, size: int) -> Array:
    height, width = image.shape[:2]
    starts = (boxes[:, :2].astype(int) - 1).clip(0, [width - 1, height - 1])
    ends = np.maximum(boxes[:, 2:].astype(int), starts + 1)
    return np.stack(
        [
            cv2.resize(image[top:bottom, left:right], (size, size), interpolation=cv2.INTER_AREA)
            for (left, top), (right, bottom) in zip(starts, ends, strict=True)
        ]
    )


def _run(stage: str, images: Array) -> list[Array]:
    scaled = (images.transpose(0, 3, 1, 2).astype(np.float32, order="C") - 127.5) / 128
    return list(mtcnn_stage(stage).run(None, {"images": scaled}))
