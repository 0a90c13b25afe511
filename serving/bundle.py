"""A model bundle: ONNX files, a manifest with their checksums, a policy and a model card."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from deepsift.serving.pretrained import Pretrained, converted

FORMAT_VERSION = 3
STARTER = "starter"
STARTER_FOLDER = Path(__file__).parent / STARTER
HUB = "hf://"


@dataclass(frozen=True)
class Weights:
    """A trained network, and the arguments that rebuild it in torch."""

    onnx: bytes
    network: dict[str, Any]

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.onnx).hexdigest()


@dataclass(frozen=True)
class Bundle:
    weights: Mapping[str, Weights] = field(default_factory=dict)
    pretrained: Mapping[str, Pretrained] = field(default_factory=dict)
    settings: Mapping[str, Any] = field(default_factory=dict)  # whatever else changes a signal
    policy: Mapping[str, Any] = field(default_factory=dict)
    card: str = ""

    @property
    def model_names(self) -> list[str]:
        return [*self.weights, *self.pretrained]

    def onnx(self, name: str) -> bytes:
        if name in self.pretrained:
            return converted(self.pretrained[name]).read_bytes()
        return self.weights[name].onnx

    def checksum(self, name: str) -> str:
        if name in self.pretrained:
            return self.pretrained[name].identity
        return self.weights[name].sha256

    def manifest(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "models": {name: {"sha256": self.checksum(name), "network": w.network} for name, w in self.weights.items()},
            "pretrained": {name: asdict(source) for name, source in self.pretrained.items()},
            "settings": self.settings,
        }


def short_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
