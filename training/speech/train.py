"""The speech detector, from labelled files to exported networks."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional

from deepsift.serving.backend import Backend
from deepsift.serving.bundle import Weights
from deepsift.serving.networks.catalogue import to_network, to_weights
from deepsift.serving.networks.speech.classifiers import EncoderProbe, SpectrogramCnn
from deepsift.training.loop import Random, Schedule, fit, tensor
from deepsift.training.plan import HeldOutExample, TrainedDetector, TrainingPlan, starter_rules
from deepsift.training.speech.corpus import first_window, load_speech, synthesise
from deepsift.training.speech.features import PRETRAINED, Features, encoder, features_by_kind
from deepsift.training.speech.kinds import GENUINE, kinds_of_speech, teaches
from deepsift.training.speech.recipe import PRESETS
from deepsift.training.speech.texture import train_texture
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import Signal
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.detectors.speech.comb import Search
from deepsift.transforms.detectors.speech.detector import score_window
from deepsift.transforms.detectors.speech.spectrogram import SHAPE
from deepsift.transforms.perception.speech.listener import encode
from deepsift.transforms.perception.speech.windows import SpeechWindow

_INVERSE_PENALTY = 0.001
_CNN_BATCH = 64
_BASE_SHARE = 0.5  # of a fine-tuned probe: the mean of two linear models keeps much of each


def train(plan: TrainingPlan) -> TrainedDetector:
    kinds = kinds_of_speech(plan)
    by_kind = features_by_kind(plan, kinds)
    weights = {
        "speech_probe": _train_probe(plan, by_kind),
        "speech_texture": train_texture(plan, kinds),
        "speech_cnn": _train_cnn(plan, by_kind),
    }
    return TrainedDetector(weights, starter_rules("speech"), _held_out(plan), PRETRAINED)


def _train_probe(plan: TrainingPlan, by_kind: Mapping[str, Features]) -> Weights:
    everything = np.vstack([features.statistics for features in by_kind.values()])
    base = plan.base_weights("speech_probe")
    probe: EncoderProbe = to_network(base) if base else EncoderProbe(everything.shape[1]).eval()
    if not base:
        probe.standardise.running_mean = torch.tensor(everything.mean(axis=0))
        probe.standardise.running_var = torch.tensor(everything.var(axis=0))
    standard = {
        kind: probe.standardise(torch.tensor(features.statistics)).numpy() for kind, features in by_kind.items()
    }
    genuine = standard.pop(GENUINE)
    for head, is_neural in ((probe.neural, True), (probe.vocoder, False)):
        fakes = np.vstack([values for kind, values in standard.items() if teaches(kind, neural=is_neural)])
        fitted = LogisticRegression(C=_INVERSE_PENALTY, class_weight="balanced", max_iter=500)
        fitted.fit(np.vstack([genuine, fakes]), np.repeat([0, 1], [len(genuine), len(fakes)]))
        for parameter, values in ((head.weight, fitted.coef_), (head.bias, fitted.intercept_)):
            parameter.data = torch.tensor(values, dtype=torch.float32).lerp(parameter.data, _BASE_SHARE if base else 0)
    return to_weights(
        probe,
        {"features": everything.shape[1]},
        {"statistics": torch.zeros(1, everything.shape[1])},
        ["neural", "vocoder"],
    )


def _train_cnn(plan: TrainingPlan, by_kind: Mapping[str, Features]) -> Weights:
    recipe, base = plan.recipe.of(PRESETS), plan.base_weights("speech_cnn")
    genuine = by_kind[GENUINE].spectrograms
    fakes = np.vstack([features.spectrograms for kind, features in by_kind.items() if kind != GENUINE])
    arguments = {"height": SHAPE[0], "width": SHAPE[1], "channels": recipe.cnn_channels, "hidden": recipe.cnn_hidden}
    cnn, arguments = plan.start("speech_cnn", SpectrogramCnn, **arguments)
    schedule = Schedule(math.ceil(recipe.cnn_epochs * (len(genuine) + len(fakes)) / _CNN_BATCH), 3e-4 if base else 1e-3)
    checkpoint = plan.workspace.path("speech_cnn", plan.inputs(plan.learn_from, "speech_cnn"), recipe)
    fit_cnn(cnn, genuine, fakes, schedule, plan.seed, checkpoint)
    return to_weights(cnn, arguments, {"spectrograms": torch.zeros(1, *SHAPE)}, ["logit"])


def fit_cnn(cnn: SpectrogramCnn, genuine: Array, fakes: Array, schedule: Schedule, seed: int, checkpoint: Path) -> None:
    def loss(model: SpectrogramCnn, rng: Random) -> Tensor:
        batch = np.vstack([images[rng.integers(len(images), size=_CNN_BATCH // 2)] for images in (genuine, fakes)])
        logits = model(tensor(np.roll(batch, rng.integers(SHAPE[1]), axis=2)))[:, 0]
        return functional.binary_cross_entropy_with_logits(logits, tensor(np.repeat([0.0, 1.0], _CNN_BATCH // 2)))

    fit(cnn, loss, schedule, seed, checkpoint)


def _held_out(plan: TrainingPlan) -> list[HeldOutExample]:
    """The held-out recordings as they are, with resyntheses of some where no fakes are labelled."""
    recordings = load_speech(plan.held_out, plan.workspace)
    sounds = [(r.example.is_fake_in("speech"), r.example.group, r.samples) for r in recordings]
    if not any(is_fake for is_fake, *_ in sounds):
        rng, some = plan.rng("speech trials"), sounds[: plan.recipe.held_out]
        sounds += [(True, group, synthesise("world", samples, rng)) for _, group, samples in some]
    return [
        _held_out_example(is_fake, group, window)
        for is_fake, group, samples in sounds
        if (window := first_window(samples))
    ]


def _held_out_example(is_fake: bool, group: str, window: SpeechWindow) -> HeldOutExample:
    encoded = {"statistics": encode(window, encoder())["statistics"]}
    search = Search([window])
    comb = signals_from(speech_comb=search.traces()[0].comb.strength, speech_short_comb=search.short_combs()[0])

    def signals(models: Backend, _settings: Mapping[str, Any]) -> list[Signal]:
        return [*comb, *score_window(window, encoded, models)]

    return HeldOutExample(is_fake, group, signals)
