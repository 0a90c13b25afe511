"""What a window of speech says about the lips that spoke it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from deepsift.serving import locators
from deepsift.serving.backend import Backend, Tensors
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.detectors.lip.motion import STEP_SECONDS, syllable_band
from deepsift.transforms.perception.speech.listener import Speech
from deepsift.transforms.perception.speech.phonemes import Phone
from deepsift.transforms.perception.speech.windows import SpeechWindow

MFCCS = locators.MFCCS

_ENGLISH_FROM = 0.5


@dataclass(frozen=True)
class Utterance:
    seconds: Array  # of each 20 ms step
    expected: Array  # steps × lip measures: how the lips should move, in the syllable band
    embeddings: Tensors
    phones: Iterable[Phone]
    is_english: bool


@dataclass(frozen=True)
class _LazyPhones:
    """Recognition is costly, and a voice-over needs none."""

    speech: Speech

    def __iter__(self) -> Iterator[Phone]:
        return iter(self.speech.phones)


def utterance_of(speech: Speech, models: Backend) -> Utterance:
    seconds, frames, mfcc = voice_features(speech.window, speech.encoded)
    expected = models.run("lip_predictor", frames=frames[None], mfcc=mfcc[None])["measures"][0]
    embeddings = {
        name: values[0].astype(np.float16) for name, values in models.run("voice_embedder", mfcc=mfcc[None]).items()
    }
    is_english = speech.encoded["english"].item() >= _ENGLISH_FROM
    return Utterance(seconds, syllable_band(expected), embeddings, _LazyPhones(speech), is_english)


def voice_features(window: SpeechWindow, encoded: Tensors) -> tuple[Array, Array, Array]:
    """For each step: its time in the upload, the encoder's features, and MFCCs around their mean."""
    frames = encoded["frames"][0]
    mfcc = locators.spectrum("mfcc", window.samples).T[: len(frames)]
    return window.upload_seconds(np.arange(len(frames)) * STEP_SECONDS), frames, (mfcc - mfcc.mean(axis=0)) / 10
