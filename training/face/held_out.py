"""The examples on which a trained face detector is measured and given its first thresholds."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.training.face.tracks import TRACK_CROPS
from deepsift.training.files import shared_decoder
from deepsift.training.forging.faces import Face
from deepsift.training.forging.pairs import PairMaker
from deepsift.training.plan import HeldOutExample, TrainingPlan
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.common.record import Signal
from deepsift.transforms.common.timing import StageTimes
from deepsift.transforms.detectors.analysis import analyse
from deepsift.transforms.detectors.face.detector import FaceDetector
from deepsift.transforms.detectors.face.samples import close_up_of, close_up_signals
from deepsift.transforms.detectors.face.scoring import score_crops

_LIMITS = Limits(duration_seconds=4, faces=1)


def held_out_examples(plan: TrainingPlan, pairs: PairMaker) -> list[HeldOutExample]:
    """The held-out files as a scan sees them, or forgeries of our own where none are labelled."""
    if not len(pairs.genuine):
        return []
    if len(pairs.labelled_fakes):
        return [HeldOutExample(e.is_fake, e.group, functools.partial(_scanned, e.path)) for e in pairs.examples]
    rng = plan.rng("face trials")
    made = [pairs.make(TRACK_CROPS // 2, rng) for _ in range(plan.recipe.held_out)]
    return [
        HeldOutExample(is_fake, str(number), functools.partial(_scored, track))
        for number, pair in enumerate(made)
        for is_fake, track in ((False, pair.genuine), (True, pair.forged))
    ]


def _scanned(path: Path, models: Backend, settings: Mapping[str, Any]) -> list[Signal]:
    """The signals of the first seconds of the largest face."""
    with shared_decoder(_LIMITS).open_path(path) as media:
        spans = analyse(media, [FaceDetector(models, settings)], models, _LIMITS, StageTimes()).spans
    return list(max(spans, key=lambda span: span.seconds).signals) if spans else []


def _scored(track: Sequence[Face], models: Backend, settings: Mapping[str, Any]) -> list[Signal]:
    signals = score_crops(np.array([face.crop() for face in track]), models, settings, face_pixels=track[0].pixels)
    close_ups = [close_up_of(number, face.image, face.landmarks, None, settings) for number, face in enumerate(track)]
    return signals + close_up_signals(close_ups, models, settings)
