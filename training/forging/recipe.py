"""The sizes and schedules of what forges faces."""

from dataclasses import dataclass

from deepsift.training.loop import Schedule
from deepsift.training.recipes import AUTOENCODERS, ReconstructionRecipe


@dataclass(frozen=True)
class ForgingRecipe:
    reconstructions: ReconstructionRecipe = ReconstructionRecipe()
    regenerator: Schedule = Schedule(2000, 2e-3)
    polished_share: float = 0.5  # of pairs, which are handled as large, filtered video is


# The tiny autoencoder takes a fourteenth of the others' time.
_ON_A_CPU = ReconstructionRecipe(("sd", "tiny_flux", "sdxl", "tiny_flux"), (192, 224, 256, 256, 320), 4800)

PRESETS = {
    "starter": ForgingRecipe(_ON_A_CPU),
    "gpu": ForgingRecipe(ReconstructionRecipe(AUTOENCODERS, (128, 160, 192, 192, 256, 256, 256, 320), 16_000)),
    "paper": ForgingRecipe(polished_share=0),
}
