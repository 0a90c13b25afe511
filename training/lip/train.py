"""The lip detector, from labelled files to exported networks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from deepsift.serving.backend import Backend
from deepsift.serving.bundle import Weights
from deepsift.serving.networks.catalogue import to_main_network, to_network, to_weights
from deepsift.serving.networks.images import ImageEncoder
from deepsift.serving.networks.lip.affect import Embedder
from deepsift.serving.networks.lip.mouth import PhonemeSubModels
from deepsift.training.crops import CropDetector
from deepsift.training.forging.encoder import train_detector
from deepsift.training.forging.forgeries import MOUTH_KINDS
from deepsift.training.forging.pairs import PairMaker, pair_maker
from deepsift.training.labels import LabelsError
from deepsift.training.lip.clips import Talk, load_talks
from deepsift.training.lip.look import encode_onsets, train_sub_models
from deepsift.training.lip.onsets import CHOSEN_VISEMES, draw_onsets, forge_frames, rank_visemes
from deepsift.training.lip.recipe import PRESETS
from deepsift.training.lip.timing import PAIR_STEPS, align, fit_predictor, train_embedders
from deepsift.training.loop import Random
from deepsift.training.plan import HeldOutExample, TrainedDetector, TrainingPlan, starter_rules
from deepsift.training.recipes import SMALL_BACKBONE
from deepsift.training.speech.features import PRETRAINED
from deepsift.training.tuning import prepare_for_tuning
from deepsift.transforms.common.record import Signal
from deepsift.transforms.detectors.lip.judge import Footage, MouthView, find_speaker, judge
from deepsift.transforms.detectors.lip.look import ONSET_FRAMES
from deepsift.transforms.detectors.lip.mouth import FACE_MEASURES, LIP_MEASURES, MOUTH_PIXELS, mouth_square
from deepsift.transforms.detectors.lip.voice import MFCCS, utterance_of
from deepsift.transforms.perception.speech.listener import Speech

_EMBEDDER_WIDTH = 32


def train(plan: TrainingPlan) -> TrainedDetector:
    talks = load_talks(plan.learn_from, plan.workspace)
    pairs = pair_maker(plan, plan.learn_from, "lip", MOUTH_KINDS)
    timing = _train_timing(plan, talks)
    look, settings = _train_look(plan, talks, pairs, plan.trained.get("face_encoder"))
    return TrainedDetector(timing | look, starter_rules("lip"), _held_out(plan, pairs), PRETRAINED, {"lips": settings})


def _train_timing(plan: TrainingPlan, talks: Sequence[Talk]) -> dict[str, Weights]:
    clips = align([talk for talk in talks if not talk.example.is_fake])
    if not clips:
        raise LabelsError("the lip detector needs real videos of people talking, with sound")
    base = {name: plan.base_weights(name) for name in ("lip_predictor", "face_embedder", "voice_embedder")}
    predictor = fit_predictor(clips, to_network(base["lip_predictor"]) if base["lip_predictor"] else None)
    width = clips[0].frames.shape[1]
    example = {"frames": torch.zeros(1, PAIR_STEPS, width), "mfcc": torch.zeros(1, PAIR_STEPS, MFCCS)}
    arguments: dict[str, Any] = {"frames": width, "mfccs": MFCCS, "measures": LIP_MEASURES}
    weights = {
        "lip_predictor": to_weights(
            predictor, arguments, example, ["measures"], {"frames": [1], "mfcc": [1], "measures": [1]}
        )
    }

    emotion = len({clip.emotion for clip in clips} - {""}) > 1
    inputs = {"face_embedder": ("measures", [FACE_MEASURES, FACE_MEASURES]), "voice_embedder": ("mfcc", [1, MFCCS - 1])}
    torch.manual_seed(plan.seed)
    embedders = {name: Embedder(views, _EMBEDDER_WIDTH, emotion) for name, (_, views) in inputs.items()}
    for name, embedder in embedders.items():
        if earlier := base[name]:
            embedder.load_state_dict(to_network(earlier).state_dict(), strict=False)
    schedule = plan.recipe.of(PRESETS).affect
    checkpoint = plan.workspace.path("affect", plan.inputs([talk.example for talk in talks], "face_embedder"), schedule)
    train_embedders(embedders["face_embedder"], embedders["voice_embedder"], clips, schedule, plan.seed, checkpoint)
    for name, (series, views) in inputs.items():
        arguments = {"views": views, "width": _EMBEDDER_WIDTH, "emotion": emotion}
        outputs = ["modality", "emotion"] if emotion else ["modality"]
        weights[name] = to_weights(
            embedders[name],
            arguments,
            {series: torch.zeros(1, PAIR_STEPS, sum(views))},
            outputs,
            {series: [1], "modality": [1]},
        )
    return weights


def _train_look(
    plan: TrainingPlan, talks: Sequence[Talk], pairs: PairMaker, face_encoder: Weights | None
) -> tuple[dict[str, Weights], dict[str, Any]]:
    recipe, workspace = plan.recipe.of(PRESETS), plan.workspace
    torch.manual_seed(plan.seed)
    start = plan.base_weights("mouth_encoder")
    start = start or (None if recipe.backbone else face_encoder)
    if start is None:
        backbone = recipe.backbone or SMALL_BACKBONE
        encoder = ImageEncoder(backbone, MOUTH_PIXELS, pretrained=plan.recipe.pretrained)
    else:
        backbone, encoder = start.network["arguments"]["backbone"], to_main_network(start)
        encoder.input_pixels = MOUTH_PIXELS
    prepare_for_tuning(encoder.backbone, recipe.frozen_stages)
    inputs: list[object] = [
        plan.inputs(pairs.examples),
        start and start.sha256,
        backbone,
        recipe.encoder,
    ]
    detector = train_detector(
        CropDetector(encoder),
        pairs,
        mouth_square,
        MOUTH_PIXELS,
        recipe.encoder,
        plan.seed,
        workspace.path("mouth_encoder", inputs),
    )
    inputs.append(recipe.sequences)
    drawn = draw_onsets(talks, pairs.with_poor_video(), recipe.sequences, plan.rng("onsets"))
    onsets = workspace.remember("onsets", inputs, lambda: encode_onsets(encoder, drawn, 2 * recipe.sequences))
    visemes, methods = rank_visemes(onsets)[:CHOSEN_VISEMES], sorted({onset.method for onset in onsets} - {""})
    methods = methods if len(methods) > 1 else []
    arguments = {"features": encoder.width, "visemes": len(visemes), "methods": len(methods)}
    sub_models = PhonemeSubModels(**arguments)
    verdict = detector.verdict[1].state_dict()
    sub_models.shared.load_state_dict(
        {"weight": torch.nn.functional.pad(verdict["weight"], (0, encoder.width)), "bias": verdict["bias"]}
    )
    train_sub_models(
        sub_models,
        onsets,
        visemes,
        methods,
        recipe.sub_models,
        plan.seed,
        workspace.path("sub_models", inputs, recipe.sub_models),
    )
    crops, features = (
        torch.zeros(1, MOUTH_PIXELS, MOUTH_PIXELS, 3, dtype=torch.uint8),
        torch.zeros(1, ONSET_FRAMES, encoder.width),
    )
    weights = {
        "mouth_encoder": to_weights(
            encoder, {"backbone": backbone, "input_pixels": MOUTH_PIXELS}, {"crops": crops}, ["features"]
        ),
        "lip_sub_models": to_weights(
            sub_models, arguments, {"features": features}, ["logits", "methods"] if methods else ["logits"]
        ),
    }
    return weights, {"visemes": visemes, "methods": methods}


def _held_out(plan: TrainingPlan, pairs: PairMaker) -> list[HeldOutExample]:
    """The held-out clips as they are. Without labelled fakes, each also with a forged mouth."""
    talks, rng = load_talks(plan.held_out, plan.workspace), plan.rng("lip trials")
    if not any(talk.is_fake for talk in talks):
        talks += [_forged(talk, pairs, rng) for talk in talks[: plan.recipe.held_out]]
    return [_held_out_example(talk) for talk in talks]


def _forged(talk: Talk, pairs: PairMaker, rng: Random) -> Talk:
    faces = forge_frames(talk.faces, talk, pairs, rng)
    views = [MouthView.of(at, face.image, face.landmarks) for at, face in zip(talk.footage.seconds, faces, strict=True)]
    return replace(talk, example=replace(talk.example, is_fake=True, untouched=()), footage=Footage(views))


def _held_out_example(talk: Talk) -> HeldOutExample:
    def signals(models: Backend, settings: Mapping[str, Any]) -> list[Signal]:
        utterance = utterance_of(Speech(talk.window, models, known=talk.encoded), models)
        speaker = find_speaker(utterance, [talk.footage])
        return judge(utterance, talk.footage, speaker[1], models, settings["lips"]).signals if speaker else []

    return HeldOutExample(talk.is_fake, talk.example.group, signals)
