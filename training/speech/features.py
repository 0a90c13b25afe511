"""What the speech models learn from: each training window's encoder statistics and spectrogram."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from deepsift.serving.backend import Backend, InProcessBackend
from deepsift.serving.bundle import Bundle
from deepsift.serving.pretrained import WHISPER_BASE
from deepsift.training.course import Course
from deepsift.training.labels import LabelsError
from deepsift.training.speech.corpus import TEXT_TO_SPEECH, as_scanned, excerpts, load_speech, synthesise
from deepsift.transforms.arrays import Array, Samples
from deepsift.transforms.record import Branch
from deepsift.transforms.speech.branch import encode
from deepsift.transforms.speech.spectrogram import spectrogram_image

PRETRAINED = {"speech_encoder": WHISPER_BASE}
GENUINE, LABELLED = "genuine", "labelled"
NEURAL_KINDS = ("neural_codec", TEXT_TO_SPEECH)

_USES_OF_A_LABELLED_FAKE = 4


class Features(NamedTuple):
    statistics: Array
    spectrograms: Array


@functools.cache
def encoder() -> Backend:
    return InProcessBackend(Bundle(pretrained=PRETRAINED))


def features_by_kind(course: Course) -> dict[str, Features]:
    recipe, workspace = course.recipe.speech, course.workspace
    recordings = load_speech(course.learn_from, workspace)
    genuine, fakes = ([r for r in recordings if r.example.is_fake_in(Branch.SPEECH) == side] for side in (False, True))
    if not genuine:
        raise LabelsError("the speech branch needs real files with speech")
    inputs = [course.inputs([recording.example for recording in recordings]), recipe.genuine]
    sources = excerpts(genuine, recipe.genuine, course.rng(GENUINE))
    labelled = excerpts(fakes, min(recipe.labelled_fakes, _USES_OF_A_LABELLED_FAKE * len(fakes)), course.rng(LABELLED))

    def of_kind(kind: str, count: int, first: int) -> Features:
        if kind in (GENUINE, LABELLED):
            return _features(kind, sources if kind == GENUINE else labelled, first, course.seed)
        originals = [sources[(first + number) % len(sources)] for number in range(count)]
        depends_on = [kind, count, course.seed if kind == TEXT_TO_SPEECH else [inputs, first]]
        made = workspace.remember("synthetic_speech", depends_on, lambda: synthesise(kind, originals, course.rng(kind)))
        # Neural fakes are slow to make, so each is heard in two surroundings.
        return _features(kind, made * (2 if kind in NEURAL_KINDS else 1), first, course.seed)

    counts = {GENUINE: len(sources), **recipe.synthetic, LABELLED: len(labelled)}
    found, first = {}, 0
    for kind, count in counts.items():
        if count:
            found[kind] = workspace.remember(
                "speech_features", [inputs, kind, count, first], functools.partial(of_kind, kind, count, first)
            )
        first += 0 if kind == GENUINE else count
    return {kind: features for kind, features in found.items() if len(features.statistics)}


def _features(kind: str, sounds: Sequence[Samples], first: int, seed: int) -> Features:
    """A resynthesis has the number of its original, and with it the same room, noise and codec."""
    statistics, spectrograms = [], []
    for number, samples in enumerate(tqdm(sounds, f"hearing {kind.replace('_', ' ')}", mininterval=2), start=first):
        if window := as_scanned(samples, np.random.default_rng([seed, number])):
            statistics.append(encode(window, encoder())["statistics"][0])
            spectrograms.append(spectrogram_image(window.samples))
    return Features(np.array(statistics), np.array(spectrograms))
