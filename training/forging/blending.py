"""The parts that forgeries are assembled from: regions, warps, colour transfer and retouching."""

from enum import Enum, auto

import cv2
import numpy as np

from deepsift.training.degrade import (
    add_noise,
    sharpen,
    to_bytes,
)
from deepsift.training.forging.faces import Face
from deepsift.training.loop import Random
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.perception.faces import topology

_ANCHORS = (
    topology.JAW[::2] + topology.FOREHEAD[::2] + topology.BROWS[::2] + topology.NOSE[1::2]
    + topology.LEFT_EYE[::3] + topology.RIGHT_EYE[::3] + topology.OUTER_LIPS[::3] + topology.INNER_LIPS[2::4]
)  # fmt: skip
_WARP_GRID = 28


class Region(Enum):
    WHOLE = auto()
    BROWS_TO_CHIN = auto()
    INNER = auto()
    BOX = auto()
    LOWER_HALF = auto()
    MOUTH = auto()


def soft_mask(face: Face, region: Region, rng: Random) -> Array:
    """Where a forgery is pasted, from 0 to 1, with an uneven and feathered edge."""
    size = face.pixels
    outline = _outline(face.landmarks, region, rng)
    centre = outline.mean(axis=0)
    outline = centre + (outline - centre) * rng.uniform(0.86, 1.02) + rng.normal(0, 0.01 * size, outline.shape)
    mask = np.zeros(face.image.shape[:2], np.float32)
    cv2.fillConvexPoly(mask, cv2.convexHull(outline.astype(np.int32)), 1)
    return cv2.GaussianBlur(mask, (0, 0), size * np.exp(rng.uniform(np.log(0.005), np.log(0.045))))


def _outline(points: Array, region: Region, rng: Random) -> Array:
    lips = points[topology.OUTER_LIPS]
    mouth, chin = lips.mean(axis=0), points[topology.CHIN]
    above_brows = points[topology.BROWS] + (points[topology.NOSE_BRIDGE] - chin) * rng.uniform(0.03, 0.15)
    match region:
        case Region.WHOLE:
            return points[topology.JAW + topology.FOREHEAD]
        case Region.BROWS_TO_CHIN:
            return np.vstack([points[topology.JAW], above_brows])
        case Region.INNER:
            return np.vstack([above_brows, mouth + 1.4 * (lips - mouth), (mouth + 2 * chin) / 3])
        case Region.BOX:
            corners = cv2.minAreaRect(np.vstack([above_brows, (mouth + 2 * chin) / 3, lips]).astype(np.float32))
            return cv2.boxPoints(corners)
        case Region.LOWER_HALF:
            return np.vstack([points[topology.JAW[2:-2]], points[rng.choice([topology.NOSE_TIP, topology.UNDER_NOSE])]])
        case Region.MOUTH:
            around = mouth + rng.uniform(1.4, 1.9) * (lips - mouth)
            return np.vstack([around, points[topology.UNDER_NOSE], mouth + rng.uniform(0.6, 1) * (chin - mouth)])


def blend(base: Image, patch: Image, mask: Array) -> Image:
    return cv2.blendLinear(patch, base, mask, 1 - mask)


def warp_onto(source: Face, target: Face, stiffness: float) -> Image:
    """`source` bent by a thin-plate spline so that its landmarks land on those of `target`."""
    height, width = target.image.shape[:2]
    knots, origins = target.landmarks[_ANCHORS] / target.pixels, source.landmarks[_ANCHORS]

    def basis(points: Array) -> Array:
        squares = ((points[:, None] - knots) ** 2).sum(axis=2)
        return np.column_stack([squares * np.log(squares + 1e-9), np.ones(len(points)), points])

    count = len(knots)
    system = np.zeros((count + 3, count + 3))
    system[:count] = basis(knots) + stiffness * np.eye(count, count + 3)
    system[count:, :count] = system[:count, count:].T
    weights = np.linalg.solve(system, np.vstack([origins, np.zeros((3, 2))]))
    # One spare cell on each side keeps the enlarged field linear up to the picture's edge.
    cell = max(height, width) // _WARP_GRID + 1
    steps = ((np.arange(-1, _WARP_GRID + 1) + 0.5) * cell - 0.5) / target.pixels
    coarse = basis(np.stack(np.meshgrid(steps, steps), axis=2).reshape(-1, 2).astype(np.float32)) @ weights
    field = cv2.resize(coarse.astype(np.float32).reshape(len(steps), len(steps), 2), None, fx=cell, fy=cell)
    field = field[cell : cell + height, cell : cell + width]
    return cv2.remap(source.image, field, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def match_colour(patch: Image, base: Image, mask: Array, rng: Random) -> Image:
    """Match the mean and contrast under the mask, and often the lighting, as seamless cloning does."""
    inside = (mask > 0.5).astype(np.uint8)
    (mean, spread), (wanted_mean, wanted_spread) = (cv2.meanStdDev(image, mask=inside) for image in (patch, base))
    gain = ((wanted_spread + 2) / (spread + 2)).ravel().clip(0.3, 2)
    matched = ((patch - mean.ravel()) * gain + wanted_mean.ravel()).astype(np.float32)
    if rng.random() < 0.7:
        coarse = int(rng.integers(5, 14))
        weight = cv2.resize(mask, (coarse, coarse), interpolation=cv2.INTER_AREA)[..., None] + 1e-3
        gap = cv2.resize((base - matched) * mask[..., None], (coarse, coarse), interpolation=cv2.INTER_AREA)
        matched += cv2.resize(gap / weight, base.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return to_bytes(matched)


def retouch(image: Image, face_pixels: float, rng: Random) -> Image:
    """Change the grain: softer, sharper, smoothed like a rendering, or noisier."""
    height, width = image.shape[:2]
    match rng.choice(["soften", "sharpen", "smooth", "enhance", "grain"], p=[0.35, 0.2, 0.2, 0.15, 0.1]):
        case "soften":
            scale = min(0.7, rng.uniform(48, 128) / face_pixels)
            small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            return cv2.resize(
                small, (width, height), interpolation=int(rng.choice([cv2.INTER_LINEAR, cv2.INTER_CUBIC]))
            )
        case "sharpen":
            return sharpen(image, rng)
        case "smooth":
            return cv2.bilateralFilter(image, 7, rng.uniform(20, 60), 3)
        case "enhance":
            return sharpen(cv2.medianBlur(image, 5 if face_pixels > 180 else 3), rng)
        case _:
            return add_noise(image, rng.uniform(2, 6), rng)
