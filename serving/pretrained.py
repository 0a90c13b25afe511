"""General pretrained encoders, which a bundle names instead of holding."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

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


def converted(source: Pretrained) -> Path:
    """The encoder as an ONNX file: fetched, verified and converted on first use."""

    def convert(path: Path) -> None:
        from deepsift.serving.networks.catalogue import conversion_named

        conversion_named(source.conversion)(download(source), path)

    return cached_file(f"{quote(source.conversion, safe='')}-{source.identity[:16]}.onnx", convert)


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
