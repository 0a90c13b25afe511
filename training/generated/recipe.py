"""The sizes and schedules of the generated detector's training."""

from dataclasses import dataclass

from deepsift.training.loop import Schedule
from deepsift.training.recipes import AUTOENCODERS, DetectorSchedules, ReconstructionRecipe


@dataclass(frozen=True)
class GeneratedRecipe:
    reconstructions: ReconstructionRecipe = ReconstructionRecipe(("sd",))
    depth: int = 12  # of DINOv2's twelve blocks
    transformer: DetectorSchedules = DetectorSchedules(Schedule(1500, 7e-4), None, Schedule(500, 4e-4))


PRESETS = {
    "starter": GeneratedRecipe(),
    "gpu": GeneratedRecipe(
        ReconstructionRecipe(AUTOENCODERS, (224, 320, 320), 12_000),
        transformer=DetectorSchedules(Schedule(2500, 1e-3), None, Schedule(1000, 4e-4), 64),
    ),
}
