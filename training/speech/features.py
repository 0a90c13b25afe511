"""What the speech models learn from: each training window's encoder statistics and spectrogram."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from deepsift.serving.backend import Backend, InProcessBackend
from deepsift.serving.bundle import Bundle
from deepsift.serving.pretrained import WHISPER_BASE
from deepsift.training.plan import TrainingPlan
from deepsift.training.speech.corpus import as_scanned
from deepsift.training.speech.kinds import Kind
from deepsift.transforms.arrays import Array
from deepsift.transforms.detectors.speech.spectrogram import spectrogram_image
from deepsift.transforms.perception.speech.listener import encode

PRETRAINED = {"speech_encoder": WHISPER_BASE}


class Features(NamedTuple):
    statistics: Array
    spectrograms: Array


@functools.cache
def encoder() -> Backend:
    return InProcessBackend(Bundle(pretrained=PRETRAINED))


def features_by_kind(plan: TrainingPlan, kinds: Sequence[Kind]) -> dict[str, Features]:
    found = {
        kind.name: plan.workspace.remember(
            "speech_features", kind.depends_on, functools.partial(_features, kind, plan.seed)
        )
        for kind in kinds
    }
    return {name: features for name, features in found.items() if len(features.statistics)}


def _features(kind: Kind, seed: int) -> Features:
    statistics, spectrograms = [], []
    progress = tqdm(kind.sounds(), f"hearing {kind.name.replace('_', ' ')}", mininterval=2)
    for number, samples in enumerate(progress, start=kind.first):
        if window := as_scanned(samples, np.random.default_rng([seed, number])):
            statistics.append(encode(window, encoder())["statistics"][0])
            spectrograms.append(spectrogram_image(window.samples))
    return Features(np.array(statistics), np.array(spectrograms))
