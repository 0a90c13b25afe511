"""Reading and writing bundles."""

import json

from deepsift.serving.bundle import FORMAT_VERSION, HUB, STARTER, STARTER_FOLDER, Bundle, Weights
from deepsift.serving.errors import ModelError
from deepsift.serving.pretrained import Pretrained
from deepsift.transforms.sources import storage

_MANIFEST, _POLICY, _CARD = "manifest.json", "policy.json", "MODEL_CARD.md"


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
