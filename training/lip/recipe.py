"""The sizes and schedules of the lip detector's training."""

from dataclasses import dataclass, replace

from deepsift.training.loop import Schedule
from deepsift.training.recipes import DetectorSchedules, amount


@dataclass(frozen=True)
class LipRecipe:
    backbone: str | None = None  # None starts from the face detector's encoder
    frozen_stages: int = 2
    # Not levelled: its trust in sharp video is what offsets the suspicion of `lip_flicker`.
    encoder: DetectorSchedules = DetectorSchedules(Schedule(600, 3e-4), Schedule(1400, 1.5e-4), None)
    sequences: int = amount(1000)
    sub_models: Schedule = Schedule(600, 2e-3, weight_decay=0.1)
    affect: Schedule = Schedule(600, 2e-3, weight_decay=0.1)


PRESETS = {
    "starter": LipRecipe(),
    "gpu": LipRecipe(frozen_stages=0, encoder=DetectorSchedules(Schedule(800, 4e-4), Schedule(400, 1.5e-4), None, 48)),
    "paper": LipRecipe(
        backbone="legacy_xception",
        frozen_stages=0,
        encoder=replace(LipRecipe.encoder, learning=Schedule(20_000, 1e-3, weight_decay=0)),
        sequences=20_000,
    ),
}
