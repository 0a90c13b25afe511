"""What the speech models learn from: each training window's encoder statistics and spectrogram."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deepsift.serving.backend import Backend, InProcessBackend
from deepsift.serving.bundle import Bundle
from deepsift.serving.networks.whisper import WHISPER_BASE
from deepsift.training.plan import TrainingPlan
from deepsift.training.speech.kinds import Kind, heard
from deepsift.training.speech.store import remember_each
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.detectors.speech.spectrogram import SHAPE, spectrogram_image

PRETRAINED = {"speech_encoder": WHISPER_BASE}


class Features(NamedTuple):
    statistics: Array
    spectrograms: Array


@functools.cache
def encoder() -> Backend:
    return InProcessBackend(Bundle(pretrained=PRETRAINED))


def features_by_kind(plan: TrainingPlan, kinds: Sequence[Kind]) -> dict[str, Features]:
    by_kind = {}
    for kind in kinds:
        if windows := heard(plan, kind):
            make = functools.partial(_features, windows)
            rows = remember_each(plan.workspace, f"{kind.name}_features", kind.depends_on, len(windows), make)
            spectrograms, statistics = np.split(np.array(rows), [np.prod(SHAPE)], axis=1)
            by_kind[kind.name] = Features(statistics, spectrograms.reshape(-1, *SHAPE))
    return by_kind


def _features(windows: Sequence[Array], number: int) -> Array:
    samples = np.array(windows[number], np.float32)
    statistics = encoder().run("speech_encoder", samples=samples[None])["statistics"]
    return np.concatenate([spectrogram_image(samples), statistics], axis=None)
