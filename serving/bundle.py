"""A model bundle: ONNX files, a manifest with their checksums, a policy and a model card."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from deepsift.serving import storage
from deepsift.serving.errors import ModelError
from deepsift.serving.pretrained import Pretrained, converted

FORMAT_VERSION = 1
STARTER = "starter"

HUB = "hf://"
_MANIFEST, _POLICY, _CARD = "manifest.json", "policy.json", "MODEL_CARD.md"


@dataclass(frozen=True)
class Weights:
    """A trained network, and the arguments that rebuild it in torch."""

    onnx: bytes
    network: dict[str, Any]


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
        return hashlib.sha256(self.weights[name].onnx).hexdigest()

    def manifest(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "models": {name: {"sha256": self.checksum(name), "network": w.network} for name, w in self.weights.items()},
            "pretrained": {name: asdict(source) for name, source in self.pretrained.items()},
            "settings": self.settings,
        }


def load_bundle(location: str = STARTER) -> Bundle:
    """Read `starter`, a folder, a gs:// prefix or hf://OWNER/NAME, and verify its checksums."""
    try:
        folder = _folder_of(location)
        manifest = json.loads(storage.read_bytes(f"{folder}/{_MANIFEST}"))
        if manifest["format_version"] > FORMAT_VERSION:
            raise ModelError(f"the bundle {location} was written by a newer deepsift; upgrade to use it")
        models = manifest["models"]
        bundle = Bundle(
            {name: Weights(storage.read_bytes(f"{folder}/{name}.onnx"), models[name]["network"]) for name in models},
            {name: Pretrained(**source) for name, source in manifest["pretrained"].items()},
            manifest["settings"],
            json.loads(storage.read_bytes(f"{folder}/{_POLICY}")),
            storage.read_bytes(f"{folder}/{_CARD}").decode(),
        )
    except OSError as error:
        raise ModelError(f"cannot read the bundle {location}: {error}") from error
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError(f"the bundle {location} has a damaged manifest or policy: {error!r}") from error
    for name, entry in models.items():
        if bundle.checksum(name) != entry["sha256"]:
            raise ModelError(f"{name}.onnx in the bundle {location} does not match its checksum")
    return bundle


def save_bundle(bundle: Bundle, location: str) -> None:
    """The manifest goes last, so that a half-written bundle is refused."""
    files = {f"{name}.onnx": weights.onnx for name, weights in bundle.weights.items()}
    files |= {_CARD: bundle.card.encode(), _POLICY: _json(bundle.policy), _MANIFEST: _json(bundle.manifest())}
    for name, content in files.items():
        storage.write_atomically(f"{storage.absolute(location)}/{name}", content)


def short_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _folder_of(location: str) -> str:
    if location == STARTER:
        return str(Path(__file__).parent / STARTER)
    if location.startswith(HUB):
        from huggingface_hub import snapshot_download

        repository, _, revision = location.removeprefix(HUB).partition("@")
        return str(snapshot_download(repository, revision=revision or None, allow_patterns=["*.onnx", "*.json", _CARD]))
    return storage.absolute(location)


def _json(value: object) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()
