"""What the training of each detector is given, and what it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from deepsift.serving.backend import Backend
from deepsift.serving.bundle import Bundle, Weights
from deepsift.serving.export import Network
from deepsift.serving.networks.catalogue import to_network
from deepsift.serving.pretrained import Pretrained
from deepsift.training.labels import Example
from deepsift.training.loop import Random
from deepsift.training.recipes import Recipe
from deepsift.training.workspace import Workspace
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.record import MediaType, Signal
from deepsift.transforms.verdicts.policy import Policy, Rule


@dataclass(frozen=True)
class TrainingPlan:
    learn_from: Sequence[Example]
    held_out: Sequence[Example]
    recipe: Recipe
    base: Bundle | None  # to fine-tune
    workspace: Workspace
    seed: int
    trained: Mapping[str, Weights] = field(default_factory=dict)  # by the detectors before this one, or else the base's

    def rng(self, purpose: str) -> Random:
        return np.random.default_rng([self.seed, *purpose.encode()])

    def base_weights(self, name: str) -> Weights | None:
        return self.base.weights.get(name) if self.base else None

    def start(self, name: str, kind: type[Network], **arguments: Any) -> tuple[Network, dict[str, Any]]:
        """The base's network of this name or else a new one, and the arguments that rebuild it."""
        torch.manual_seed(self.seed)
        base = self.base_weights(name)
        return (to_network(base), base.network["arguments"]) if base else (kind(**arguments), arguments)

    def inputs(self, examples: Sequence[Example], *base_models: str) -> list[object]:
        """What a stage depends on besides its recipe, for naming its checkpoint."""
        files = [(example, example.path.stat().st_mtime_ns) for example in examples]
        start = [self.base.checksum(name) for name in base_models if self.base and name in self.base.weights]
        return [self.seed, files, start]


@dataclass(frozen=True)
class HeldOutExample:
    """A held-out example, ready to be scored by any bundle's models."""

    is_fake: bool
    group: str
    signals: Callable[[Backend, Mapping[str, Any]], list[Signal]]


@dataclass(frozen=True)
class TrainedDetector:
    weights: Mapping[str, Weights]
    rules: Mapping[str, Rule]  # none, if its weights judge only stills
    held_out: Sequence[HeldOutExample]
    pretrained: Mapping[str, Pretrained] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)
    image_rules: Mapping[str, Rule] = field(default_factory=dict)  # without any, stills are not judged


def starter_policy() -> Policy:
    """The one place that says how our detectors' signals are weighed."""
    return Policy.from_json(load_bundle().policy)


def starter_rules(detector: str, medium: MediaType = MediaType.VIDEO) -> dict[str, Rule]:
    rules = starter_policy().detectors[detector].for_media(medium)
    return dict(rules.by_reason) if rules else {}
