"""Reading and writing bundles."""

import functools
import json
from collections.abc import Mapping
from typing import Any

from deepsift.serving.bundle import FORMAT_VERSION, HUB, STARTER, STARTER_FOLDER, Bundle, Weights
from deepsift.serving.errors import ModelError
from deepsift.serving.pretrained import Pretrained
from deepsift.transforms.sources import storage

_MANIFEST, _POLICY, _CARD = "manifest.json", "policy.json", "MODEL_CARD.md"
# Since format 2, a rule's name is the reason that a record gives.
_REASONS_OF_FORMAT_1 = {
    "face": "face_manipulated",
    "neural": "neural_speech",
    "vocoder": "classical_vocoder",
    "look": "mouth_regenerated",
    "timing": "sound_misfits_lips",
}


def load_bundle(location: str = STARTER) -> Bundle:
    """Read `starter`, a folder, a gs:// prefix or hf://OWNER/NAME, and verify its checksums."""
    try:
        folder = _folder_of(location)
        listing = storage.read_bytes(f"{folder}/{_MANIFEST}")
        manifest = json.loads(listing)
        if manifest["format_version"] > FORMAT_VERSION:
            raise ModelError(f"the bundle {location} was written by a newer deepsift; upgrade to use it")
        policy = json.loads(storage.read_bytes(f"{folder}/{_POLICY}"))
        return Bundle(
            _weights(location, folder, listing),
            {name: Pretrained(**source) for name, source in manifest["pretrained"].items()},
            manifest["settings"],
            _with_edit_rule(_policy_of_format_1(policy) if manifest["format_version"] == 1 else policy),
            storage.read_bytes(f"{folder}/{_CARD}").decode(),
        )
    except OSError as error:
        raise ModelError(f"cannot read the bundle {location}: {error}") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ModelError(f"the bundle {location} has a damaged manifest or policy: {error!r}") from error


@functools.lru_cache(maxsize=1)
def _weights(location: str, folder: str, manifest: bytes) -> dict[str, Weights]:
    """Read once for as long as the manifest, and with it every checksum, stays the same."""
    weights = {}
    for name, entry in json.loads(manifest)["models"].items():
        weights[name] = Weights(storage.read_bytes(f"{folder}/{name}.onnx"), entry["network"])
        if weights[name].sha256 != entry["sha256"]:
            raise ModelError(f"{name}.onnx in the bundle {location} does not match its checksum")
    return weights


def _policy_of_format_1(policy: Mapping[str, Any]) -> dict[str, Any]:
    return {
        detector: rules | {"cues": {_REASONS_OF_FORMAT_1.get(name, name): rule for name, rule in rules["cues"].items()}}
        for detector, rules in policy.items()
    }


def _with_edit_rule(policy: Mapping[str, Any]) -> dict[str, Any]:
    """Before 0.3.0, an edit with AI was flagged by the rule for wholly generated files."""

    def completed(rules: Mapping[str, Any]) -> dict[str, Any]:
        by_reason = dict(rules["cues"])
        if "declares_ai" in by_reason:
            by_reason.setdefault("declares_ai_edit", by_reason["declares_ai"] | {"weights": {"provenance_edited": 1.0}})
        return {**rules, "cues": by_reason, "image": rules.get("image") and completed(rules["image"])}

    return {name: completed(rules) if name == "provenance" else rules for name, rules in policy.items()}


def save_bundle(bundle: Bundle, location: str) -> None:
    """The manifest goes last, so that a half-written bundle is refused."""
    files = {f"{name}.onnx": weights.onnx for name, weights in bundle.weights.items()}
    files |= {_CARD: bundle.card.encode(), _POLICY: _json(bundle.policy), _MANIFEST: _json(bundle.manifest())}
    for name, content in files.items():
        storage.write_atomically(f"{storage.absolute(location)}/{name}", content)


def _folder_of(location: str) -> str:
    if location == STARTER:
        return str(STARTER_FOLDER)
    if location.startswith(HUB):
        from huggingface_hub import snapshot_download

        repository, _, revision = location.removeprefix(HUB).partition("@")
        return str(snapshot_download(repository, revision=revision or None, allow_patterns=["*.onnx", "*.json", _CARD]))
    return storage.absolute(location)


def _json(value: object) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()
