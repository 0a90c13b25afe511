"""General pretrained encoders, which a bundle names instead of holding."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from deepsift.serving.cache import cached_file
from deepsift.serving.errors import ModelError

_CHECKPOINT = "model.safetensors"


@dataclass(frozen=True)
class Pretrained:
    repository: str  # on Hugging Face
    sha256: str  # of its checkpoint
    conversion: str  # what is made of it; a changed conversion gets a new name

    @property
    def identity(self) -> str:
        return hashlib.sha256(f"{self.sha256} {self.conversion}".encode()).hexdigest()


WHISPER_BASE = Pretrained(
    "openai/whisper-base", "07cadb9f25677c8d50df603e66a98fbd842cce45047139baeb16e6219a1e807b", "whisper-features-1"
)
DINO_SMALL = Pretrained(
    "facebook/dinov2-small", "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1", "face-transformer"
)


def converted(source: Pretrained) -> Path:
    """The encoder as an ONNX file: fetched, verified and converted on first use."""
    if source.conversion != WHISPER_BASE.conversion:
        raise ModelError(f"this release does not know the conversion {source.conversion}; upgrade deepsift")
    name = f"{source.conversion}-{source.identity[:16]}.onnx"
    return cached_file(name, lambda path: _convert_whisper(download(source), path))


def download(source: Pretrained, name: str = _CHECKPOINT) -> Path:
    """The verified checkpoint. Hugging Face is not asked about one that is cached."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(source.repository, name)
    try:
        checkpoint = Path(cached if isinstance(cached, str) else hf_hub_download(source.repository, name))
    except Exception as error:  # the client's errors share no base class
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"cannot fetch {source.repository} from Hugging Face ({reason}); "
            "run `deepsift prepare` with network access, and keep the folder that DEEPSIFT_CACHE names"
        ) from error
    with checkpoint.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != source.sha256:
            raise ModelError(f"{checkpoint} does not match the checksum expected of {source.repository}")
    return checkpoint


def _convert_whisper(checkpoint: Path, path: Path) -> None:
    import torch

    from deepsift.serving.export import export_onnx
    from deepsift.serving.networks.whisper import WhisperFeatures

    example, varying = {"samples": torch.zeros(1, 16_000)}, {"samples": [1], "frames": [1]}
    export_onnx(
        WhisperFeatures(checkpoint), example, ["statistics", "frames", "english", "speech"], path, varying=varying
    )
