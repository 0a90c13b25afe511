"""The sizes and schedules of the face detector's training."""

from dataclasses import dataclass

from deepsift.training.loop import Schedule
from deepsift.training.recipes import SMALL_BACKBONE, DetectorSchedules, amount


@dataclass(frozen=True)
class FaceRecipe:
    backbone: str = SMALL_BACKBONE
    input_pixels: int = 192
    frozen_stages: int = 2
    encoder: DetectorSchedules = DetectorSchedules(Schedule(2500, 6e-4), Schedule(3500, 2e-4), Schedule(1600, 1.5e-4))
    track_pairs: int = amount(400)
    gru_hidden: int = 32
    gru_reduced: int | None = 16
    scorer: Schedule = Schedule(400, 1e-3, weight_decay=0.1)
    transformer_pixels: int = 168
    transformer: DetectorSchedules = DetectorSchedules(Schedule(2200, 7e-4), None, Schedule(1500, 4e-4))
    end_to_end: bool = False  # `warm_up` then stands in for `encoder`, and `scorer` trains everything
    warm_up: Schedule = Schedule(2000, 1e-3, weight_decay=0)
    batch: int = 64  # crops or videos in one end-to-end step
    boosting: Schedule = Schedule(200, 1e-4)


PRESETS = {
    "starter": FaceRecipe(),
    "gpu": FaceRecipe(
        frozen_stages=0,
        encoder=DetectorSchedules(Schedule(2500, 1e-3), Schedule(300, 1e-4), Schedule(1200, 2e-4), 48),
        track_pairs=800,
        transformer=DetectorSchedules(Schedule(2500, 1e-3), None, Schedule(1200, 4e-4), 48),
    ),
    "paper": FaceRecipe(
        backbone="efficientnet_b5",
        input_pixels=224,
        frozen_stages=0,
        gru_hidden=512,
        gru_reduced=None,
        scorer=Schedule(5000, 1e-3, weight_decay=0),
        end_to_end=True,
        boosting=Schedule(1500, 1e-3, weight_decay=0),
    ),
}
