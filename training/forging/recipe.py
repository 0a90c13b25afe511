"""The sizes and schedules of what forges faces."""

from dataclasses import dataclass

from deepsift.training.loop import Schedule
from deepsift.training.recipes import AUTOENCODERS, ReconstructionRecipe


@dataclass(frozen=True)
class ForgingRecipe:
    reconstructions: ReconstructionRecipe = ReconstructionRecipe()
    regenerator: Schedule = Schedule(2000, 2e-3)


PRESETS = {
    "starter": ForgingRecipe(),
    "gpu": ForgingRecipe(ReconstructionRecipe(AUTOENCODERS, (128, 160, 192, 192, 256, 256, 256, 320), 16_000)),
}
