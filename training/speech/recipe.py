"""The sizes and schedules of the speech detector's training."""

from collections.abc import Mapping
from dataclasses import dataclass

from deepsift.training.loop import Schedule
from deepsift.training.recipes import amount


@dataclass(frozen=True)
class SpeechRecipe:
    genuine: int = amount(2000)
    labelled_fakes: int = amount(2000)  # at most four for each file
    synthetic: Mapping[str, int] = amount(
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


PRESETS = {
    "starter": SpeechRecipe(),
    "paper": SpeechRecipe(
        genuine=20_000, labelled_fakes=20_000, texture_augmentations=1, cnn_channels=32, cnn_hidden=128
    ),
}
