"""Beauty filters and denoisers, which a genuine face may have been through."""

import cv2
import numpy as np

from deepsift.training.degrade import sharpen, to_bytes
from deepsift.training.forging.blending import Region, blend, soft_mask, warp_onto
from deepsift.training.forging.faces import Face
from deepsift.training.loop import Random
from deepsift.transforms.common.arrays import Image
from deepsift.transforms.perception.faces import topology


def beautified(face: Face, rng: Random, *, restyles: bool = True) -> Face:
    """Smoother and lighter skin around eyes and lips that stay sharp. Restyling may also move and paint features."""
    face = _reshaped(face, rng) if restyles and rng.random() < 0.3 else face
    smooth = denoised(face.image, rng.uniform(1, 3), rng)
    features = np.zeros(face.image.shape[:2], np.float32)
    for outline in (topology.LEFT_EYE, topology.RIGHT_EYE, topology.OUTER_LIPS):
        cv2.fillPoly(features, [face.landmarks[outline].astype(np.int32)], 1)
    reach = 1 + int(0.05 * face.pixels)
    features = np.minimum(2 * cv2.blur(features, (reach, reach)), 1)
    skin = soft_mask(face, Region.WHOLE, rng) if rng.random() < 0.5 else 1
    base = sharpen(face.image, rng) if rng.random() < 0.4 else face.image
    image = blend(base, smooth, np.float32(rng.uniform(0.6, 1)) * skin * (1 - features))
    image = _with_lipstick(Face(image, face.landmarks), rng) if restyles and rng.random() < 0.3 else image
    return Face(_lightened(image, rng) if rng.random() < 0.5 else image, face.landmarks)


def denoised(image: Image, strength: float, rng: Random) -> Image:
    """By a bilateral filter or a guided one (He et al., 2013). Both flatten faint texture and keep edges."""
    if rng.random() < 0.5:
        return cv2.bilateralFilter(image, 5 if strength < 1 else 9, 20 * strength, 2 * strength)
    window, values = (3 + 2 * round(2 * strength),) * 2, image.astype(np.float32)
    mean = cv2.blur(values, window)
    variance = np.maximum(cv2.sqrBoxFilter(values, -1, window) - mean * mean, 0)
    kept = variance / (variance + np.float32(5 * strength) ** 2)
    return to_bytes(cv2.blur(kept, window) * values + cv2.blur(mean - kept * mean, window))


def _reshaped(face: Face, rng: Random) -> Face:
    """With larger eyes and a slimmer jaw."""
    points, eyes = face.landmarks.copy(), rng.uniform(0, 0.15)
    for eye in (topology.LEFT_EYE, topology.RIGHT_EYE):
        points[eye] += eyes * (points[eye] - points[eye].mean(axis=0))
    points[topology.JAW] += rng.uniform(0, 0.08) * (points[topology.NOSE_TIP] - points[topology.JAW])
    return Face(warp_onto(face, Face(face.image, points), stiffness=1e-3), points)


def _with_lipstick(face: Face, rng: Random) -> Image:
    lips = np.zeros(face.image.shape[:2], np.float32)
    cv2.fillPoly(
        lips, [face.landmarks[part].astype(np.int32) for part in (topology.OUTER_LIPS, topology.INNER_LIPS)], 1
    )
    tinted = cv2.transform(face.image, np.diag(rng.uniform((1, 0.45, 0.5), (1.2, 0.85, 0.9))))
    return blend(face.image, tinted, cv2.GaussianBlur(lips, (0, 0), rng.uniform(0.005, 0.015) * face.pixels).clip(0, 1))


def _lightened(image: Image, rng: Random) -> Image:
    """A curve that lifts and flattens the tones of skin, and leaves lashes and hair dark."""
    levels = np.linspace(0, 1, 256)
    return cv2.LUT(image, to_bytes(255 * (levels + rng.uniform(0, 1) * levels**2 * (1 - levels))))
