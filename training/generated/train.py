"""The generated detector, from labelled files to an exported network."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from deepsift.serving.backend import Backend
from deepsift.serving.networks.generated.siglip import SIGLIP_BASE
from deepsift.serving.networks.generated.transformer import PatchTransformer
from deepsift.training.crops import CropDetector, train_on_pairs, train_transformer
from deepsift.training.generated.appearance import train_probe
from deepsift.training.generated.pairs import PatchPairs
from deepsift.training.generated.pictures import PictureCorpus, as_made
from deepsift.training.generated.recipe import PRESETS
from deepsift.training.labels import Example, LabelsError
from deepsift.training.loop import Random
from deepsift.training.plan import HeldOutExample, TrainedDetector, TrainingPlan, starter_rules
from deepsift.training.reconstruction import reconstructions
from deepsift.transforms.common.arrays import Image
from deepsift.transforms.common.record import MediaType, Signal
from deepsift.transforms.common.signals import signals_from
from deepsift.transforms.detectors.generated.appearance import ENCODER, PROBE, appearance_logits, view_of
from deepsift.transforms.detectors.generated.framing import inner_picture
from deepsift.transforms.detectors.generated.patches import PATCH_PIXELS, patch_logits, patches_of

_MODEL = "generated_transformer"


def train(plan: TrainingPlan) -> TrainedDetector:
    recipe, (genuine, fakes) = plan.recipe.of(PRESETS), _corpora(plan, plan.learn_from)
    if not len(genuine):
        raise LabelsError("the generated detector needs real pictures or videos, in more groups than are listed")

    def tile(side: int, rng: Random) -> tuple[Image, None]:
        return as_made(genuine.tile(side, rng), rng), None

    made = reconstructions(plan, "decoded_tiles", plan.inputs(genuine.examples), recipe.reconstructions, tile)
    pairs = PatchPairs(made, genuine, fakes)
    checkpoint = plan.workspace.path(_MODEL, plan.inputs(plan.learn_from, _MODEL), recipe)

    def teach(detector: CropDetector) -> None:
        train_on_pairs(detector, pairs.draw, pairs.with_poor_video().draw, recipe.transformer, plan.seed, checkpoint)

    arguments = {"input_pixels": PATCH_PIXELS, "depth": recipe.depth}
    weights = {_MODEL: train_transformer(plan, _MODEL, PatchTransformer, PATCH_PIXELS, teach, **arguments)}
    by_reason = starter_rules("generated", MediaType.IMAGE)
    if not (probe := train_probe(plan, genuine, fakes)):
        return TrainedDetector(weights, {}, _held_out(plan), settings={"generated": {}}, image_rules=by_reason)
    settings = {"generated": {"appearance": True}}
    return TrainedDetector(weights | {PROBE: probe}, {}, _held_out(plan), {ENCODER: SIGLIP_BASE}, settings, by_reason)


def _corpora(plan: TrainingPlan, examples: Sequence[Example]) -> tuple[PictureCorpus, PictureCorpus]:
    """A forged face or voice does not make a picture generated, so only fakes that say so count."""
    genuine = [example for example in examples if not example.is_fake]
    fakes = [example for example in examples if example.is_fake_in("generated") and "generated" in example.method]
    return PictureCorpus(genuine, plan.workspace), PictureCorpus(fakes, plan.workspace)


def _held_out(plan: TrainingPlan) -> list[HeldOutExample]:
    """The held-out pictures as they are, one of each file."""
    examples = {
        example.path: _held_out_example(example, picture)
        for corpus in _corpora(plan, plan.held_out)
        for example, picture in zip(corpus.examples, corpus.pictures, strict=True)
    }
    return list(examples.values())


def _held_out_example(example: Example, picture: Image) -> HeldOutExample:
    def signals(models: Backend, settings: Mapping[str, Any]) -> list[Signal]:
        logits = {}
        if "generated" in settings and (patches := patches_of(picture)):
            logits["generated_texture"] = float(np.mean(patch_logits(patches, models)))
        if settings.get("generated", {}).get("appearance"):
            logits |= appearance_logits(view_of(picture, inner_picture(picture)), models)
        return signals_from(**logits)

    return HeldOutExample(example.is_fake, example.group, signals)
