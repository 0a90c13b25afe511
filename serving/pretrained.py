"""General pretrained encoders, which a bundle names instead of holding."""

import gc
import hashlib
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from urllib.parse import quote

from deepsift.serving.cache import cached_file
from deepsift.serving.errors import ModelError

_CHECKPOINT = "model.safetensors"
_LENGTH_BYTES = 8  # with which such a file starts, before its header and its tensors
_CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class Pretrained:
    repository: str  # on Hugging Face
    sha256: str  # of its checkpoint, or of the part that is fetched
    conversion: str  # what is made of it; a changed conversion gets a new name
    part: str = ""  # if set, only the tensors whose names start with it are fetched

    @property
    def identity(self) -> str:
        return hashlib.sha256(f"{self.sha256} {self.conversion}".encode()).hexdigest()


def converted(source: Pretrained) -> Path:
    """The encoder as an ONNX file: fetched, verified and converted on first use."""

    def convert(path: Path) -> None:
        from deepsift.serving.networks.catalogue import conversion_named

        conversion = conversion_named(source.conversion)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            conversion(_download_part(source, Path(folder, _CHECKPOINT)) if source.part else download(source), path)
        gc.collect()  # the torch network lies in cycles, and the quantiser needs its memory next

    return cached_file(f"{quote(source.conversion, safe='')}-{source.identity[:16]}.onnx", convert)


def download(source: Pretrained, name: str = _CHECKPOINT) -> Path:
    """The verified checkpoint. Hugging Face is not asked about one that is cached."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(source.repository, name)
    with _fetching(source):
        checkpoint = Path(cached if isinstance(cached, str) else hf_hub_download(source.repository, name))
    return _verified(checkpoint, source)


def _download_part(source: Pretrained, checkpoint: Path) -> Path:
    """Writes a checkpoint of those tensors alone. They lie side by side, since tensors are stored by name."""
    with _fetching(source), checkpoint.open("wb") as file:
        data_start = _LENGTH_BYTES + int.from_bytes(b"".join(_read(source, 0, _LENGTH_BYTES)), "little")
        listed = json.loads(b"".join(_read(source, _LENGTH_BYTES, data_start)))
        tensors = {name: tensor for name, tensor in listed.items() if name.startswith(source.part)}
        start, *_, end = sorted(offset for tensor in tensors.values() for offset in tensor["data_offsets"])
        for tensor in tensors.values():
            tensor["data_offsets"] = [offset - start for offset in tensor["data_offsets"]]
        header = json.dumps(tensors, sort_keys=True).encode()
        header += b" " * (-len(header) % _LENGTH_BYTES)
        file.write(len(header).to_bytes(_LENGTH_BYTES, "little") + header)
        file.writelines(_read(source, data_start + start, data_start + end))
    return _verified(checkpoint, source)


def _read(source: Pretrained, start: int, end: int) -> Iterator[bytes]:
    """From the whole checkpoint if that is cached, or else from Hugging Face."""
    from huggingface_hub import constants, get_session, hf_hub_url, try_to_load_from_cache
    from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

    if isinstance(cached := try_to_load_from_cache(source.repository, _CHECKPOINT), str):
        with Path(cached).open("rb") as file:
            file.seek(start)
            yield from (file.read(min(_CHUNK_BYTES, end - at)) for at in range(start, end, _CHUNK_BYTES))
        return
    url, headers = (
        hf_hub_url(source.repository, _CHECKPOINT),
        build_hf_headers() | {"Range": f"bytes={start}-{end - 1}"},
    )
    with get_session().stream("GET", url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT) as response:
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:
            raise ModelError(f"status {response.status_code} for a part of the file")
        yield from response.iter_bytes(_CHUNK_BYTES)


@contextmanager
def _fetching(source: Pretrained) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client's errors share no base class
        reason = str(error).strip().partition("\n")[0]
        raise ModelError(
            f"cannot fetch {source.repository} from Hugging Face ({reason}); "
            "run `deepsift prepare` with network access, and keep the folder that DEEPSIFT_CACHE names"
        ) from error


def _verified(checkpoint: Path, source: Pretrained) -> Path:
    with checkpoint.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != source.sha256:
            raise ModelError(f"{checkpoint} does not match the checksum expected of {source.repository}")
    return checkpoint
