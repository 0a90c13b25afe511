"""What detectors' recipes are made of, and how they grow and shrink with the effort."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, TypeVar, cast

from deepsift.training.loop import Schedule

Own = TypeVar("Own")

SMALL_BACKBONE = "efficientnet_b0.ra_in1k"
AUTOENCODERS = ("sd", "sdxl", "tiny_flux")

_HELD_OUT = 150
_FINE_TUNING_RATE = 0.3
_FEWEST = 8
_PAIRS = 8


def amount(default: Any) -> Any:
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
    count: int = amount(600)


@dataclass(frozen=True)
class Recipe:
    """What holds for all detectors. Each keeps its own sizes and schedules, by the names of the presets."""

    preset: str = "starter"
    rank: int = 8  # of the updates to a transformer's matrices
    pretrained: bool = True  # start image encoders from their ImageNet weights
    effort: float = 1.0
    fine_tuning: bool = False

    @property
    def held_out(self) -> int:
        """Examples of each label, where held-out fakes must be synthesised."""
        return max(_FEWEST, round(_HELD_OUT * self.effort))

    def of(self, presets: Mapping[str, Own]) -> Own:
        """A detector's own recipe at this effort. Its `starter` stands in for a preset that it lacks."""
        chosen = presets.get(self.preset, presets["starter"])
        return cast(Own, _scaled(chosen, self.effort, _FINE_TUNING_RATE if self.fine_tuning else 1.0))


PRESETS = {"starter": Recipe(), "gpu": Recipe("gpu", rank=32), "paper": Recipe("paper")}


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
