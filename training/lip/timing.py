"""Learning from genuine talk how lips go with sound: the lip predictor and the affect embedders."""

import collections
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import Ridge
from torch import Tensor, nn
from torch.nn import functional

from deepsift.serving.networks.lip.affect import Embedder
from deepsift.serving.networks.lip.mouth import LipPredictor
from deepsift.training.lip.clips import Talk
from deepsift.training.loop import Random, Schedule, fit, tensor
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.detectors.lip.affect import face_inputs
from deepsift.transforms.detectors.lip.motion import syllable_band
from deepsift.transforms.detectors.lip.mouth import LIP_MEASURES
from deepsift.transforms.detectors.lip.synchrony import standardised
from deepsift.transforms.detectors.lip.voice import voice_features

PAIR_STEPS = 40

_RIDGE_PER_STEP = 0.5
_MAX_CLIPS = 3000
_PAIRS_PER_STEP = 32
_MARGIN = 0.5


class Aligned(NamedTuple):
    """Steps × channels, for the steps at which the face was seen."""

    frames: Array
    mfcc: Array
    lips: Array
    face: Array
    emotion: str
    weight: float  # lower for a speaker with many clips


def align(talks: Sequence[Talk]) -> list[Aligned]:
    clips_of = collections.Counter(talk.example.group for talk in talks)
    aligned = []
    for talk in talks:
        seconds, frames, mfcc = voice_features(talk.window, talk.encoded)
        motion = talk.footage.motion
        seen, steps = motion.steps_at(seconds)
        if len(steps) >= PAIR_STEPS:
            lips, weight = standardised(motion.changes[steps, :LIP_MEASURES]), clips_of[talk.example.group] ** -0.35
            aligned.append(
                Aligned(frames[seen], mfcc[seen], lips, face_inputs(motion, steps), talk.example.emotion, weight)
            )
    return aligned


def fit_predictor(clips: Sequence[Aligned], base: LipPredictor | None) -> LipPredictor:
    """Ridge regression in the syllable band. With `base`, it shrinks towards that instead of zero."""
    clips = clips[:_MAX_CLIPS]
    width, mfccs = clips[0].frames.shape[1], clips[0].mfcc.shape[1]
    inputs = np.vstack([syllable_band(np.hstack([clip.frames, _with_context(clip.mfcc)])) for clip in clips])
    weights = np.concatenate([np.full(len(clip.lips), clip.weight) for clip in clips])
    start = np.zeros((LIP_MEASURES, inputs.shape[1]), np.float32)
    if base is not None:
        start = torch.cat([base.from_frames.weight, base.from_mfcc.weight.flatten(1)], dim=1).detach().numpy()
    spread = inputs.std(axis=0) + 1e-6
    ridge = Ridge(_RIDGE_PER_STEP * len(inputs), fit_intercept=False)
    ridge.fit(inputs / spread, np.vstack([clip.lips for clip in clips]) - inputs @ start.T, weights / weights.mean())
    fitted = torch.tensor(start + ridge.coef_ / spread, dtype=torch.float32)
    predictor = LipPredictor(width, mfccs, LIP_MEASURES)
    predictor.load_state_dict(
        {
            "from_frames.weight": fitted[:, :width],
            "from_mfcc.weight": fitted[:, width:].reshape(LIP_MEASURES, mfccs, -1),
        }
    )
    return predictor


def train_embedders(
    face: Embedder, voice: Embedder, clips: Sequence[Aligned], schedule: Schedule, seed: int, checkpoint: Path
) -> None:
    """Triplets of a face, its own sound, and sound exchanged from another clip or moment."""
    chances = np.array([clip.weight for clip in clips]) / sum(clip.weight for clip in clips)

    def loss(_both: nn.Module, rng: Random) -> Tensor:
        batch = [clips[index] for index in rng.choice(len(clips), _PAIRS_PER_STEP, p=chances)]
        cuts = [slice(start := rng.integers(len(clip.face) - PAIR_STEPS + 1), start + PAIR_STEPS) for clip in batch]
        faces, voices = (
            tensor([getattr(clip, part)[cut] for clip, cut in zip(batch, cuts, strict=True)])
            for part in ("face", "mfcc")
        )
        of_face, of_voice = face(faces + 0.2 * torch.randn_like(faces)), voice(voices + 0.1 * torch.randn_like(voices))
        distances = 1 - torch.einsum("atc,btc->ab", of_face[0], of_voice[0]) / PAIR_STEPS
        total = triplet_loss(distances, tensor(~np.eye(len(batch), dtype=bool)))
        if len(of_face) > 1:
            emotions = np.array([clip.emotion for clip in batch])
            differ = (emotions[:, None] != emotions) & (emotions[:, None] != "") & (emotions != "")
            total = total + triplet_loss(1 - of_face[1] @ of_voice[1].T, tensor(differ))
        return total

    fit(nn.ModuleList([face, voice]), loss, schedule, seed, checkpoint)


def triplet_loss(distances: Tensor, is_negative: Tensor) -> Tensor:
    """Faces × voices, with each face's own voice on the diagonal."""
    return (
        functional.relu(distances.diagonal()[:, None] - distances + _MARGIN) * is_negative
    ).sum() / is_negative.sum().clamp(min=1)


def _with_context(mfcc: Array) -> Array:
    """Steps × (coefficient, neighbour), in the order of the predictor's convolution."""
    padded = np.pad(mfcc, ((LipPredictor.REACH, LipPredictor.REACH), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * LipPredictor.REACH + 1, axis=0)
    return windows[:, :, ::2].reshape(len(mfcc), -1)
