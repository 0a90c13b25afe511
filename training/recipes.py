"""The sizes and schedules of training: the shipped starter's, and the papers' at full size."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

from deepsift.training.loop import Schedule

_FINE_TUNING_RATE = 0.3
_FEWEST = 8


def _amount(default: Any) -> Any:
    """A number of examples, which grows and shrinks with the effort."""
    return field(default_factory=lambda: default, metadata={"scales": True})


@dataclass(frozen=True)
class FaceRecipe:
    backbone: str = "efficientnet_b0.ra_in1k"
    input_pixels: int = 192
    frozen_stages: int = 2
    regenerator: Schedule = Schedule(2000, 2e-3)
    encoder: Schedule = Schedule(4000, 6e-4)
    settling: Schedule = Schedule(2500, 1.5e-4)
    read_out_pairs: int = _amount(4000)
    probe_pairs: int = _amount(8000)
    track_pairs: int = _amount(400)
    gru_hidden: int = 32
    gru_reduced: int | None = 16
    scorer: Schedule = Schedule(400, 1e-3, weight_decay=0.1)
    end_to_end: bool = False  # `encoder` is then the ArcFace warm-up, and `scorer` trains everything
    batch: int = 64  # crops or videos in one end-to-end step
    boosting: Schedule = Schedule(200, 1e-4)


@dataclass(frozen=True)
class SpeechRecipe:
    genuine: int = _amount(2000)
    labelled_fakes: int = _amount(2000)  # at most four for each file
    synthetic: Mapping[str, int] = _amount(
        {"neural_codec": 600, "text_to_speech": 300, "world": 300, "griffin_lim": 150, "linear_prediction": 80}
    )
    cnn_channels: int = 16
    cnn_hidden: int = 32
    cnn_epochs: int = 10


@dataclass(frozen=True)
class LipRecipe:
    backbone: str | None = None  # None starts from the face branch's encoder
    frozen_stages: int = 2
    encoder: Schedule = Schedule(1000, 3e-4)
    settling: Schedule = Schedule(2500, 1.5e-4)
    sequences: int = _amount(1200)
    sub_models: Schedule = Schedule(600, 2e-3, weight_decay=0.1)
    affect: Schedule = Schedule(600, 2e-3, weight_decay=0.1)


@dataclass(frozen=True)
class Recipe:
    faces: FaceRecipe = FaceRecipe()
    speech: SpeechRecipe = SpeechRecipe()
    lips: LipRecipe = LipRecipe()
    pretrained: bool = True  # start image encoders from their ImageNet weights
    trials: int = _amount(150)  # of each label, where held-out fakes must be synthesised

    def scaled(self, effort: float, *, fine_tuning: bool = False) -> "Recipe":
        scaled: Recipe = _scaled(self, effort, _FINE_TUNING_RATE if fine_tuning else 1.0)
        return scaled


PRESETS = {
    "starter": Recipe(),
    "paper": Recipe(
        FaceRecipe(
            backbone="efficientnet_b5",
            input_pixels=224,
            frozen_stages=0,
            encoder=Schedule(2000, 1e-3, weight_decay=0),
            gru_hidden=512,
            gru_reduced=None,
            scorer=Schedule(5000, 1e-3, weight_decay=0),
            end_to_end=True,
            boosting=Schedule(1500, 1e-3, weight_decay=0),
        ),
        SpeechRecipe(genuine=20_000, labelled_fakes=20_000, cnn_channels=32, cnn_hidden=128),
        LipRecipe(
            backbone="legacy_xception",
            frozen_stages=0,
            encoder=Schedule(20_000, 1e-3, weight_decay=0),
            sequences=20_000,
        ),
    ),
}


def _scaled(value: Any, effort: float, rate: float, *, is_amount: bool = False) -> Any:
    if isinstance(value, Schedule):
        return replace(value, steps=max(1, round(value.steps * effort)), learning_rate=value.learning_rate * rate)
    if is_dataclass(value) and not isinstance(value, type):
        parts = {
            f.name: _scaled(getattr(value, f.name), effort, rate, is_amount="scales" in f.metadata)
            for f in fields(value)
        }
        return replace(value, **parts)
    if is_amount and isinstance(value, Mapping):
        return {name: max(_FEWEST, round(count * effort)) for name, count in value.items()}
    return max(_FEWEST, round(value * effort)) if is_amount else value
