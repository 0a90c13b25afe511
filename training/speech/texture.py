"""Training the texture CNN on one-second cuts."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from deepsift.serving.bundle import Weights
from deepsift.serving.networks.catalogue import to_weights
from deepsift.serving.networks.speech.texture import TextureCnn
from deepsift.training.loop import Random, Schedule, fast_precision, fit, tensor
from deepsift.training.plan import TrainingPlan
from deepsift.training.speech.kinds import GENUINE, Kind, heard, teaches
from deepsift.training.speech.recipe import PRESETS
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.media.values import SAMPLE_RATE

_CUTS_PER_LABEL = 16


def train_texture(plan: TrainingPlan, kinds: Sequence[Kind]) -> Weights:
    recipe = plan.recipe.of(PRESETS)
    windows = {kind.name: found for kind in kinds if (found := heard(plan, kind, recipe.texture_augmentations))}
    cnn, arguments = plan.start("speech_texture", TextureCnn, channels=list(recipe.texture_channels))
    checkpoint = plan.workspace.path("speech_texture", plan.inputs(plan.learn_from, "speech_texture"), recipe)
    fit_texture(cnn, windows, recipe.texture, plan.seed, checkpoint)
    example = {"samples": torch.zeros(1, SAMPLE_RATE)}
    return to_weights(cnn, arguments, example, ["neural", "vocoder"], {"samples": [1]})


def fit_texture(
    cnn: TextureCnn, windows: Mapping[str, Sequence[Array]], schedule: Schedule, seed: int, checkpoint: Path
) -> None:
    """A kind of fake is drawn by the root of its size, so that the small ones are heard too."""
    fakes = [kind for kind in windows if kind != GENUINE]
    shares = np.sqrt([len(windows[kind]) for kind in fakes])

    def cut(kind: str, rng: Random) -> Array:
        window = windows[kind][int(rng.integers(len(windows[kind])))]
        start = rng.integers(max(1, len(window) - SAMPLE_RATE))
        return np.resize(window[start : start + SAMPLE_RATE], SAMPLE_RATE).astype(np.float32) * rng.lognormal(0, 0.3)

    def loss(model: TextureCnn, rng: Random) -> Tensor:
        kinds = [GENUINE] * _CUTS_PER_LABEL + rng.choice(fakes, _CUTS_PER_LABEL, p=shares / shares.sum()).tolist()
        planes = model.planes(tensor([cut(kind, rng) for kind in kinds]))
        with fast_precision():
            logits = model.judge(planes.contiguous(memory_format=torch.channels_last)).float()
        labels = tensor([[float(kind != GENUINE)] * 2 for kind in kinds])
        counted = tensor([[float(teaches(kind, neural=neural)) for neural in (True, False)] for kind in kinds])
        return functional.binary_cross_entropy_with_logits(logits, labels, counted)

    fit(cnn, loss, schedule, seed, checkpoint)
