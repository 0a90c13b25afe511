"""Training examples: a genuine track beside a forged one that went through the same handling."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from deepsift.training.forging.beauty import beautified
from deepsift.training.forging.corpus import FaceCorpus, load_faces
from deepsift.training.forging.decoded import decoded_forgery, framed_face
from deepsift.training.forging.degrade import as_filmed, as_streamed, as_uploaded
from deepsift.training.forging.faces import ORDINARY_PIXELS, Face
from deepsift.training.forging.forgeries import Forger, pick
from deepsift.training.forging.polish import as_polished
from deepsift.training.forging.recipe import PRESETS
from deepsift.training.forging.regenerator import train_regenerator
from deepsift.training.labels import Example, LabelsError
from deepsift.training.loop import Random
from deepsift.training.plan import TrainingPlan
from deepsift.training.reconstruction import Reconstruction, reconstructions
from deepsift.transforms.common.arrays import Array

_LEAST_VISIBLE_CHANGE = 2.5  # grey levels under the mask; below it the label would be noise
_LABELLED_SHARE = 0.7
_DECODED_SHARE = 0.5
_POOR_VIDEO_SHARE = 0.4
_ONLY_GENUINE_BEAUTIFIED_SHARE = 0.1  # of polished pairs, so that the smoother face is not always the forgery


@dataclass(frozen=True)
class Pair:
    genuine: list[Face]
    forged: list[Face]
    mask: Array | None  # over the first forged frame; unknown for a labelled fake
    is_decoded: bool = False


@dataclass(frozen=True)
class PairMaker:
    genuine: FaceCorpus
    labelled_fakes: FaceCorpus
    forger: Forger
    kinds: Mapping[str, float]
    streamed_share: float = 0.0
    reconstructions: Sequence[Reconstruction[Array]] = ()
    polished_share: float = 0.0

    @property
    def examples(self) -> list[Example]:
        return [*self.genuine.examples, *self.labelled_fakes.examples]

    def with_poor_video(self) -> "PairMaker":
        return replace(self, streamed_share=_POOR_VIDEO_SHARE)

    def make(self, length: int, rng: Random) -> Pair:
        is_polished = rng.random() < self.polished_share
        if self.reconstructions and rng.random() < _DECODED_SHARE:
            return self._decoded(length, rng, is_polished)

        def filmed(track: list[Face]) -> list[Face]:
            most = math.inf if is_polished else ORDINARY_PIXELS  # or the upload would shrink the traces away
            return as_filmed(_frames(track, length, rng, most), rng)

        index = self.genuine.draw_index(rng, rng.uniform(0, 1.5 * ORDINARY_PIXELS) * is_polished)
        genuine = filmed(self.genuine.tracks[index])
        if len(self.labelled_fakes) and rng.random() < _LABELLED_SHARE:
            fake = filmed(self.labelled_fakes.tracks[self.labelled_fakes.draw_index(rng)])
            return self.uploaded_alike(genuine, fake, None, rng, is_polished)
        forged, mask = self.forge(genuine, [self.genuine.donor_for(index, rng)] * length, rng)
        return self.uploaded_alike(genuine, forged, mask, rng, is_polished)

    def forge(self, frames: list[Face], donors: list[Face], rng: Random) -> tuple[list[Face], Array]:
        for _attempt in range(3):
            kind, seed = pick(self.kinds, rng), rng.integers(2**32)
            first, mask = self.forger.forge(kind, frames[0], donors[0], np.random.default_rng(seed))
            if cv2.norm(first.image, frames[0].image, cv2.NORM_L1) > 3 * _LEAST_VISIBLE_CHANGE * mask.sum():
                break
        rest = [
            self.forger.forge(kind, _misplaced(frame, 0.004, rng), donor, np.random.default_rng(seed))[0]
            for frame, donor in zip(frames[1:], donors[1:], strict=True)
        ]
        return [first, *rest], mask

    def uploaded_alike(
        self, genuine: list[Face], forged: list[Face], mask: Array | None, rng: Random, is_polished: bool = False
    ) -> Pair:
        seed = int(rng.integers(2**32))
        treat = as_polished if is_polished else as_streamed if seed < self.streamed_share * 2**32 else as_uploaded
        if is_polished and rng.random() < _ONLY_GENUINE_BEAUTIFIED_SHARE:
            genuine = [beautified(frame, np.random.default_rng(seed + 1)) for frame in genuine]

        def upload(frames: list[Face]) -> list[Face]:
            alike = np.random.default_rng(seed)
            return [_misplaced(frame, 0.015, alike) for frame in treat(frames, alike)]

        genuine, forged = upload(genuine), upload(forged)
        return Pair(genuine, forged, None if mask is None else cv2.resize(mask, forged[0].image.shape[1::-1]))

    def _decoded(self, length: int, rng: Random, is_polished: bool) -> Pair:
        two = (self.reconstructions[index] for index in rng.integers(len(self.reconstructions), size=2).tolist())
        *faces, mask = decoded_forgery((max if is_polished else min)(two, key=lambda made: len(made.original)), rng)
        alike = [np.random.default_rng(seed) for seed in [rng.integers(2**32)] * 2]
        genuine, forged = (
            as_filmed(_frames([face], length, same), same) for face, same in zip(faces, alike, strict=True)
        )
        return replace(self.uploaded_alike(genuine, forged, mask, rng, is_polished), is_decoded=True)


def pair_maker(
    plan: TrainingPlan,
    examples: Sequence[Example],
    detector: str,
    kinds: Mapping[str, float],
    forger: Forger | None = None,
) -> PairMaker:
    genuine, fakes = corpora(plan, examples, detector)
    if not len(genuine):
        raise LabelsError(f"the {detector} detector needs real files with faces, in more groups than are listed")
    recipe, inputs = plan.recipe.of(PRESETS), plan.inputs(genuine.examples)
    if forger is None:
        schedule = recipe.regenerator
        checkpoint = plan.workspace.path("regenerator", inputs, schedule)
        forger = Forger(train_regenerator([track[0] for track in genuine.tracks], schedule, plan.seed, checkpoint))
    draw = functools.partial(framed_face, genuine, recipe.polished_share)
    decoded = reconstructions(plan, "decoded_faces", [inputs, recipe.polished_share], recipe.reconstructions, draw)
    return PairMaker(genuine, fakes, forger, kinds, reconstructions=decoded, polished_share=recipe.polished_share)


def corpora(plan: TrainingPlan, examples: Sequence[Example], detector: str) -> tuple[FaceCorpus, FaceCorpus]:
    return (
        load_faces([example for example in examples if not example.is_fake], plan.workspace),
        load_faces([example for example in examples if example.is_fake_in(detector)], plan.workspace),
    )


def _frames(track: list[Face], length: int, rng: Random, most_pixels: float = math.inf) -> list[Face]:
    """A stretch of a video's track, or a still that moves as if filmed by hand."""
    start = rng.integers(max(1, len(track) - length + 1))
    first = track[start].scaled(most_pixels) if track[start].pixels > most_pixels else track[start]
    return [first, *(_moved(track[(start + step) % len(track)], first, rng) for step in range(1, length))]


def _moved(face: Face, like: Face, rng: Random) -> Face:
    centre = face.landmarks.mean(axis=0)
    matrix = cv2.getRotationMatrix2D(centre.tolist(), rng.normal(0, 2), like.pixels / face.pixels * rng.normal(1, 0.02))
    matrix[:, 2] += like.landmarks.mean(axis=0) - centre + rng.normal(0, 0.01 * like.pixels, 2)
    image = cv2.warpAffine(
        face.image, matrix, like.image.shape[1::-1], flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE
    )
    return Face(image, cv2.transform(face.landmarks[None], matrix)[0])


def _misplaced(face: Face, error: float, rng: Random) -> Face:
    """The landmarks as an imperfect detector would give them."""
    centre = face.landmarks.mean(axis=0)
    matrix: Array = cv2.getRotationMatrix2D(centre.tolist(), rng.normal(0, 150 * error), rng.normal(1, 2 * error))
    matrix[:, 2] += rng.normal(0, error * face.pixels, 2)
    return Face(face.image, cv2.transform(face.landmarks[None], matrix)[0])
