"""The face detector, from labelled files to exported networks."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from deepsift.serving.bundle import Weights
from deepsift.serving.networks.catalogue import to_main_network, to_weights
from deepsift.serving.networks.face.tracks import BoostedTrackScorer, TrackScorer
from deepsift.serving.networks.face.transformer import FaceTransformer
from deepsift.serving.networks.images import BoostedEncoder, ImageEncoder
from deepsift.training.crops import CropDetector, train_transformer
from deepsift.training.face.end_to_end import ArcFace, FaceSystem, train_on_videos, warm_up
from deepsift.training.face.held_out import held_out_examples
from deepsift.training.face.recipe import PRESETS
from deepsift.training.face.tracks import TRACK_CROPS, track_features, train_scorer
from deepsift.training.files import is_still
from deepsift.training.forging.encoder import train_detector
from deepsift.training.forging.forgeries import FACE_KINDS, Forger
from deepsift.training.forging.pairs import PairMaker, corpora, pair_maker
from deepsift.training.forging.recipe import PRESETS as FORGING_PRESETS
from deepsift.training.plan import TrainedDetector, TrainingPlan, starter_rules
from deepsift.training.splits import split
from deepsift.training.tuning import prepare_for_tuning
from deepsift.transforms.common.record import MediaType
from deepsift.transforms.perception.faces.crops import FACE_PIXELS, face_square
from deepsift.transforms.verdicts.policy import Rule

_VALIDATION_SHARE = 0.25  # of what is learnt from: the paper's 3:1:1 split
_CLOSE_UP_SHARE = 0.35
_FULL_PIXELS = 160  # a smaller face counts for less, if its networks hold genuine crops at one level


def train(plan: TrainingPlan) -> TrainedDetector:
    recipe = plan.recipe.of(PRESETS)
    pairs = pair_maker(plan, plan.learn_from, "face", FACE_KINDS)
    torch.manual_seed(plan.seed)
    encoder_arguments: dict[str, Any] = {"backbone": recipe.backbone, "input_pixels": recipe.input_pixels}
    base_encoder, base_scorer = plan.base_weights("face_encoder"), plan.base_weights("face_track")
    if base_encoder and base_scorer:
        encoder, scorer = to_main_network(base_encoder), to_main_network(base_scorer)
        encoder_arguments, scorer_arguments = base_encoder.network["arguments"], base_scorer.network["arguments"]
    else:
        encoder = ImageEncoder(**encoder_arguments, pretrained=plan.recipe.pretrained)
        scorer_arguments = {"features": encoder.width, "hidden": recipe.gru_hidden, "reduced": recipe.gru_reduced}
        scorer_arguments |= {"decoded": True} if pairs.reconstructions and not recipe.end_to_end else {}
        scorer = TrackScorer(**scorer_arguments)
    prepare_for_tuning(encoder.backbone, recipe.frozen_stages)
    if recipe.end_to_end:
        boosted = BoostedEncoder(**encoder_arguments), BoostedTrackScorer(**scorer_arguments)
        encoder, scorer = _train_end_to_end(
            plan, pairs.forger, FaceSystem(encoder, scorer, ArcFace(encoder.width)), *boosted
        )
    else:
        _train_in_stages(plan, pairs, encoder, scorer)
    crops = torch.zeros(1, FACE_PIXELS, FACE_PIXELS, 3, dtype=torch.uint8)
    features = encoder.cpu().eval()(crops).detach().expand(1, TRACK_CROPS, -1)
    outputs = ["weighted", "recurrent", *["decoded"] * ("decoded" in scorer_arguments)]
    weights = {
        "face_encoder": to_weights(encoder, encoder_arguments, {"crops": crops}, ["features"]),
        "face_track": to_weights(scorer, scorer_arguments, {"features": features}, outputs, {"features": [1]}),
        "face_transformer": _train_transformer(plan, pairs),
    }
    held_out = PairMaker(*corpora(plan, plan.held_out, "face"), pairs.forger, FACE_KINDS)
    # No threshold can allow for the noise of signals that the held-out examples lack. `calibrate` can add them later.
    has_motion = len(held_out.labelled_fakes) > 0 and not any(is_still(example.path) for example in held_out.examples)
    settings: dict[str, Any] = {"face_pooling": "least", "face_full_pixels": 0 if recipe.end_to_end else _FULL_PIXELS}
    settings |= {} if base_encoder else {"face_close_ups": True}
    return TrainedDetector(
        weights,
        _rules(pairs, MediaType.VIDEO, has_motion),
        held_out_examples(plan, held_out),
        settings=settings,
        image_rules=_rules(pairs, MediaType.IMAGE, has_motion),
    )


def _rules(pairs: PairMaker, medium: MediaType, has_motion: bool) -> dict[str, Rule]:
    by_reason = starter_rules("face", medium)
    if not pairs.reconstructions:
        del by_reason["face_generated"]
    unweighed = {} if has_motion or medium == MediaType.IMAGE else {"face_jitter": 0.0}
    return {name: replace(rule, weights={**rule.weights, **unweighed}) for name, rule in by_reason.items()}


def _train_transformer(plan: TrainingPlan, pairs: PairMaker) -> Weights:
    name, recipe = "face_transformer", plan.recipe.of(PRESETS)
    arguments = {"input_pixels": recipe.transformer_pixels, "families": 2 if pairs.reconstructions else 1}
    checkpoint = plan.workspace.path(
        name, plan.inputs(pairs.examples, name), arguments, recipe.transformer, plan.recipe.of(FORGING_PRESETS)
    )

    def teach(detector: CropDetector) -> None:
        train_detector(
            detector, pairs, face_square, FACE_PIXELS, recipe.transformer, plan.seed, checkpoint, _CLOSE_UP_SHARE
        )

    return train_transformer(plan, name, FaceTransformer, FACE_PIXELS, teach, **arguments)


def _train_in_stages(plan: TrainingPlan, pairs: PairMaker, encoder: ImageEncoder, scorer: TrackScorer) -> None:
    """The encoder on single crops, then the scorer on cached features: what a CPU can afford."""
    recipe, workspace = plan.recipe.of(PRESETS), plan.workspace
    inputs = [
        plan.inputs(pairs.examples, "face_encoder"),
        recipe.backbone,
        recipe.input_pixels,
        recipe.encoder,
        plan.recipe.of(FORGING_PRESETS),
    ]
    torch.manual_seed(plan.seed)
    heads = [head for head in (scorer.logit, scorer.decoded) if head]
    detector = CropDetector(encoder, len(heads))
    detector.verdict[1].load_state_dict(
        {name: torch.cat([getattr(head, name) for head in heads]) for name in ("weight", "bias")}
    )
    checkpoint = workspace.path("face_encoder", inputs)
    train_detector(detector, pairs, face_square, FACE_PIXELS, recipe.encoder, plan.seed, checkpoint, _CLOSE_UP_SHARE)
    inputs.append(recipe.track_pairs)
    for family, head in enumerate(heads):
        head.load_state_dict({name: values[[family]] for name, values in detector.verdict[1].state_dict().items()})
        head.requires_grad_(False)  # it has seen far more faces than the tracks hold
    blended = replace(pairs.with_poor_video(), reconstructions=())
    features = workspace.remember(
        "track_features",
        inputs,
        lambda: track_features(encoder, blended, recipe.track_pairs, plan.rng("tracks")),
    )
    train_scorer(scorer, features, recipe.scorer, plan.seed, workspace.path("face_scorer", inputs, recipe))


def _train_end_to_end(
    plan: TrainingPlan, forger: Forger, system: FaceSystem, encoder: BoostedEncoder, scorer: BoostedTrackScorer
) -> tuple[nn.Module, nn.Module]:
    recipe, seed = plan.recipe.of(PRESETS), plan.seed

    def checkpoint(stage: str) -> Path:
        return plan.workspace.path(
            stage, plan.inputs(plan.learn_from, "face_encoder"), recipe, plan.recipe.of(FORGING_PRESETS)
        )

    main, validation = (
        pair_maker(plan, side, "face", FACE_KINDS, forger)
        for side in split(plan.learn_from, _VALIDATION_SHARE, seed + 1)
    )
    warm_up(system, main, recipe.batch, recipe.warm_up, seed, checkpoint("arcface"))
    train_on_videos(system, main, recipe.batch, recipe.scorer, seed, checkpoint("end_to_end"))
    for boosted, trained in ((encoder, system.encoder), (scorer, system.scorer)):
        boosted.main.load_state_dict(trained.state_dict())
        boosted.main.requires_grad_(False)
        boosted.boost.load_state_dict(trained.state_dict())
    nn.init.zeros_(scorer.boost.verdict.weight)  # so that boosting starts from the main network's answers
    nn.init.zeros_(scorer.boost.verdict.bias)
    train_on_videos(
        FaceSystem(encoder, scorer, None), validation, recipe.batch, recipe.boosting, seed, checkpoint("boosting")
    )
    return encoder, scorer
