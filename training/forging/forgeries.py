"""Forgeries made from genuine faces, one kind for each family of tools.

A forgery's choices all come from its random generator. Given equal generators, the frames of a track
are forged alike, and differ only as a tool's output does: through the jitter of the landmarks.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import cv2
import numpy as np

from deepsift.training.degrade import sharpen, shift_colour
from deepsift.training.forging.blending import Region, blend, match_colour, retouch, soft_mask, warp_onto
from deepsift.training.forging.faces import Face
from deepsift.training.forging.regenerator import Regenerator
from deepsift.training.loop import Random
from deepsift.transforms.common.arrays import Array, Image
from deepsift.transforms.perception.faces import topology

Choice = TypeVar("Choice")

FACE_KINDS = {
    "self_blend": 0.27,
    "swap": 0.22,
    "regenerate": 0.14,
    "reenact": 0.15,
    "new_mouth": 0.14,
    "other_mouth": 0.08,
}
MOUTH_KINDS = {"new_mouth": 0.35, "same_mouth": 0.2, "damped_mouth": 0.15, "other_mouth": 0.15, "blended_mouth": 0.15}

_FACE_REGIONS = {Region.WHOLE: 0.25, Region.BROWS_TO_CHIN: 0.4, Region.INNER: 0.27, Region.BOX: 0.08}
_MOUTH_REGIONS = {Region.LOWER_HALF: 0.6, Region.MOUTH: 0.4}
_ANY_REGION = {region: 0.8 * share for region, share in _FACE_REGIONS.items()} | {Region.LOWER_HALF: 0.2}


@dataclass(frozen=True)
class Forger:
    regenerator: Regenerator

    def forge(self, kind: str, face: Face, donor: Face, rng: Random) -> tuple[Face, Array]:
        """The forged face, and the mask that it was pasted through."""
        kinds: dict[str, tuple[Callable[[Face, Face, Array, Random], Image], Mapping[Region, float]]] = {
            "self_blend": (self._self_blend, _ANY_REGION),
            "swap": (self._swap, _FACE_REGIONS),
            "regenerate": (self._regenerate, _ANY_REGION),
            "reenact": (self._reenact, _ANY_REGION),
            "new_mouth": (self._new_mouth, _MOUTH_REGIONS),
            "other_mouth": (self._swap, _MOUTH_REGIONS),
            "other_moment": (self._other_moment, _MOUTH_REGIONS),
            "damped_mouth": (self._damped_mouth, _MOUTH_REGIONS),
            "same_mouth": (self._regenerate, _MOUTH_REGIONS),
            "blended_mouth": (self._self_blend, _MOUTH_REGIONS),
        }
        paint, regions = kinds[kind]
        mask = soft_mask(face, pick(regions, rng), rng)
        return Face(blend(face.image, paint(face, donor, mask, rng), mask), face.landmarks), mask

    def _self_blend(self, face: Face, _donor: Face, _mask: Array, rng: Random) -> Image:
        """The same face, slightly off in colour, grain and place (Shiohara and Yamasaki, 2022)."""
        image = retouch(shift_colour(face.image, rng.uniform(0.1, 1), rng), face.pixels, rng)
        moved = warp_onto(Face(image, face.landmarks), _nudged(face, rng), stiffness=0.02)
        strength = rng.choice([0.5, 0.75, 1, 1, 1])
        return cv2.addWeighted(moved, strength, face.image, 1 - strength, 0)

    def _swap(self, face: Face, donor: Face, mask: Array, rng: Random) -> Image:
        image = warp_onto(donor, face, stiffness=10 ** rng.uniform(-3, -0.5))
        image = match_colour(image, face.image, mask, rng)
        likeness = rng.choice([0.5, 0.7, 1, 1])  # learnt swaps keep much of the target
        image = cv2.addWeighted(image, likeness, face.image, 1 - likeness, 0)
        if rng.random() < 0.5:
            return self._redraw(Face(image, face.landmarks), rng, new_mouth=rng.random() < 0.3)
        return retouch(image, face.pixels, rng) if rng.random() < 0.5 else image

    def _regenerate(self, face: Face, _donor: Face, _mask: Array, rng: Random) -> Image:
        moved = Face(warp_onto(face, _nudged(face, rng), stiffness=0.02), face.landmarks)
        return self._redraw(moved, rng, new_mouth=rng.random() < 0.3)

    def _reenact(self, face: Face, donor: Face, _mask: Array, rng: Random) -> Image:
        """The own skin in another expression, rendered afresh around borrowed teeth."""
        acting = _with_other_expression(face, rng)
        image = warp_onto(face, acting, stiffness=1e-3)
        if rng.random() < 0.6:
            lips = soft_mask(acting, Region.MOUTH, rng)
            image = blend(
                image,
                match_colour(warp_onto(donor, acting, stiffness=1e-3), image, lips, rng),
                lips * _within_lips(acting),
            )
        return shift_colour(retouch(image, face.pixels, rng), rng.uniform(0, 0.4), rng)

    def _new_mouth(self, face: Face, _donor: Face, _mask: Array, rng: Random) -> Image:
        acting = _with_other_expression(face, rng)
        moved = Face(warp_onto(face, acting, stiffness=1e-3), acting.landmarks)
        return self._redraw(moved, rng, new_mouth=rng.random() < 0.6)

    def _other_moment(self, face: Face, donor: Face, mask: Array, rng: Random) -> Image:
        """`donor` is the same person at another time. So stiff a warp leaves their mouth as it was."""
        image = match_colour(warp_onto(donor, face, stiffness=100), face.image, mask, rng)
        return retouch(image, face.pixels, rng) if rng.random() < 0.7 else image

    def _damped_mouth(self, face: Face, _donor: Face, _mask: Array, rng: Random) -> Image:
        """Generators open a mouth less than people do."""
        acting = _with_other_expression(face, rng, closing=rng.uniform(0.4, 0.8))
        return self._redraw(Face(warp_onto(face, acting, stiffness=1e-3), acting.landmarks), rng, new_mouth=False)

    def _redraw(self, face: Face, rng: Random, *, new_mouth: bool) -> Image:
        image = self.regenerator.redraw(face, rng, new_mouth=new_mouth)
        image = sharpen(image, rng) if rng.random() < 0.4 else image
        return shift_colour(image, rng.choice([0, 0.15, 0.5]), rng)


def pick(shares: Mapping[Choice, float], rng: Random) -> Choice:
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))]


def _nudged(face: Face, rng: Random) -> Face:
    centre, size = face.landmarks.mean(axis=0), face.pixels
    points = centre + (face.landmarks - centre) * rng.uniform(0.96, 1.04, 2) + rng.normal(0, 0.01 * size, 2)
    return Face(face.image, (points + rng.normal(0, 0.008 * size, points.shape)).astype(np.float32))


def _with_other_expression(face: Face, rng: Random, closing: float | None = None) -> Face:
    """Landmarks with the jaw dropped or raised, and the mouth wider or narrower."""
    points, size = face.landmarks, face.pixels
    upper, lower = points[topology.INNER_UPPER_LIP].mean(axis=0), points[topology.INNER_LOWER_LIP].mean(axis=0)
    mouth, opening = (upper + lower) / 2, np.linalg.norm(lower - upper)
    near = np.exp(-(((points - mouth) / (0.22 * size)) ** 2).sum(axis=1))
    below = np.tanh((points[:, 1] - mouth[1]) / (0.01 * size)).clip(min=-0.3)
    drop = -closing * opening if closing else rng.uniform(-0.6 * opening, 0.015 * size + 0.4 * opening)
    shift = np.column_stack([(points[:, 0] - mouth[0]) * rng.uniform(-0.25, 0.2), below * drop])
    return Face(face.image, (points + near[:, None] * shift).astype(np.float32))


def _within_lips(face: Face) -> Array:
    mask = np.zeros(face.image.shape[:2], np.float32)
    cv2.fillPoly(mask, [face.landmarks[topology.OUTER_LIPS].astype(np.int32)], 1)
    return cv2.GaussianBlur(mask, (0, 0), 0.01 * face.pixels)
