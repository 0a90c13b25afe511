"""The sizes and schedules of training: the shipped starter's, and the papers' at full size."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

from deepsift.training.loop import Schedule

_FINE_TUNING_RATE = 0.3
_FEWEST = 8
_PAIRS = 8


def _amount(default: Any) -> Any:
    """A number of examples, which grows and shrinks with the effort."""
    return field(default_factory=lambda: default, metadata={"scales": True})


@dataclass(frozen=True)
class DetectorSchedules:
    learning: Schedule
    settling: Schedule | None  # for a network with batch normalisation
    ranking: Schedule | None
    pairs: int = _PAIRS  # in a step


@dataclass(frozen=True)
class ReconstructionRecipe:
    autoencoders: tuple[str, ...] = ()  # in turn; with none, nothing is reconstructed
    sides: tuple[int, ...] = (192,)  # in pixels
    count: int = _amount(600)


@dataclass(frozen=True)
class FaceRecipe:
    backbone: str = "efficientnet_b0.ra_in1k"
    input_pixels: int = 192
    frozen_stages: int = 2
    regenerator: Schedule = Schedule(2000, 2e-3)
    encoder: DetectorSchedules = DetectorSchedules(Schedule(2500, 6e-4), Schedule(3500, 2e-4), Schedule(1600, 1.5e-4))
    track_pairs: int = _amount(400)
    gru_hidden: int = 32
    gru_reduced: int | None = 16
    scorer: Schedule = Schedule(400, 1e-3, weight_decay=0.1)
    transformer_pixels: int = 168
    transformer: DetectorSchedules = DetectorSchedules(Schedule(2200, 7e-4), None, Schedule(1500, 4e-4))
    end_to_end: bool = False  # `warm_up` then stands in for `encoder`, and `scorer` trains everything
    warm_up: Schedule = Schedule(2000, 1e-3, weight_decay=0)
    batch: int = 64  # crops or videos in one end-to-end step
    boosting: Schedule = Schedule(200, 1e-4)
    reconstructions: ReconstructionRecipe = ReconstructionRecipe()


@dataclass(frozen=True)
class GeneratedRecipe:
    reconstructions: ReconstructionRecipe = ReconstructionRecipe(("sd",))
    depth: int = 12  # of DINOv2's twelve blocks
    transformer: DetectorSchedules = DetectorSchedules(Schedule(1500, 7e-4), None, Schedule(500, 4e-4))


@dataclass(frozen=True)
class SpeechRecipe:
    genuine: int = _amount(2000)
    labelled_fakes: int = _amount(2000)  # at most four for each file
    synthetic: Mapping[str, int] = _amount(
        {
            "neural_codec": 600,
            "text_to_speech": 300,
            "world": 300,
            "griffin_lim": 150,
            "linear_prediction": 80,
            "stretched_codec": 600,
        }
    )
    texture_augmentations: int = 3  # of each sound, in different surroundings
    texture_channels: tuple[int, ...] = (16, 32, 48, 64, 64)
    texture: Schedule = Schedule(7000, 3e-3, weight_decay=0.05)
    cnn_channels: int = 16
    cnn_hidden: int = 32
    cnn_epochs: int = 10


@dataclass(frozen=True)
class LipRecipe:
    backbone: str | None = None  # None starts from the face branch's encoder
    frozen_stages: int = 2
    # Not levelled: its trust in sharp video is what offsets the suspicion of `lip_flicker`.
    encoder: DetectorSchedules = DetectorSchedules(Schedule(600, 3e-4), Schedule(1400, 1.5e-4), None)
    sequences: int = _amount(1000)
    sub_models: Schedule = Schedule(600, 2e-3, weight_decay=0.1)
    affect: Schedule = Schedule(600, 2e-3, weight_decay=0.1)


@dataclass(frozen=True)
class Recipe:
    faces: FaceRecipe = FaceRecipe()
    speech: SpeechRecipe = SpeechRecipe()
    lips: LipRecipe = LipRecipe()
    generated: GeneratedRecipe = GeneratedRecipe()
    rank: int = 8  # of the updates to a transformer's matrices
    pretrained: bool = True  # start image encoders from their ImageNet weights
    held_out: int = _amount(150)  # of each label, where held-out fakes must be synthesised

    def scaled(self, effort: float, *, fine_tuning: bool = False) -> "Recipe":
        scaled: Recipe = _scaled(self, effort, _FINE_TUNING_RATE if fine_tuning else 1.0)
        return scaled


_AUTOENCODERS = ("sd", "sdxl", "tiny_flux")

PRESETS = {
    "starter": Recipe(),
    "gpu": Recipe(
        FaceRecipe(
            frozen_stages=0,
            encoder=DetectorSchedules(Schedule(2500, 1e-3), Schedule(300, 1e-4), Schedule(1200, 2e-4), 48),
            track_pairs=800,
            transformer=DetectorSchedules(Schedule(2500, 1e-3), None, Schedule(1200, 4e-4), 48),
            reconstructions=ReconstructionRecipe(_AUTOENCODERS, (128, 160, 192, 192, 256, 256, 256, 320), 16_000),
        ),
        lips=LipRecipe(
            frozen_stages=0, encoder=DetectorSchedules(Schedule(800, 4e-4), Schedule(400, 1.5e-4), None, 48)
        ),
        generated=GeneratedRecipe(
            ReconstructionRecipe(_AUTOENCODERS, (224, 320, 320), 12_000),
            transformer=DetectorSchedules(Schedule(2500, 1e-3), None, Schedule(1000, 4e-4), 64),
        ),
        rank=32,
    ),
    "paper": Recipe(
        FaceRecipe(
            backbone="efficientnet_b5",
            input_pixels=224,
            frozen_stages=0,
            gru_hidden=512,
            gru_reduced=None,
            scorer=Schedule(5000, 1e-3, weight_decay=0),
            end_to_end=True,
            boosting=Schedule(1500, 1e-3, weight_decay=0),
        ),
        SpeechRecipe(genuine=20_000, labelled_fakes=20_000, texture_augmentations=1, cnn_channels=32, cnn_hidden=128),
        LipRecipe(
            backbone="legacy_xception",
            frozen_stages=0,
            encoder=replace(LipRecipe.encoder, learning=Schedule(20_000, 1e-3, weight_decay=0)),
            sequences=20_000,
        ),
    ),
}


def _scaled(value: Any, effort: float, rate: float, *, is_amount: bool = False) -> Any:
    if isinstance(value, Schedule):
        return replace(value, steps=max(1, round(value.steps * effort)), learning_rate=value.learning_rate * rate)
    if isinstance(value, DetectorSchedules):  # a run that is cut to a few steps is a check, and needs no full ones
        value = replace(value, pairs=max(2, min(value.pairs, round(value.pairs * effort * 100))))
    if is_dataclass(value) and not isinstance(value, type):
        parts = {
            f.name: _scaled(getattr(value, f.name), effort, rate, is_amount="scales" in f.metadata)
            for f in fields(value)
        }
        return replace(value, **parts)
    if is_amount and isinstance(value, Mapping):
        return {name: max(_FEWEST, round(count * effort)) for name, count in value.items()}
    return max(_FEWEST, round(value * effort)) if is_amount else value
