"""The files behind labels that name a `uri`, for training."""

import hashlib
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from deepsift.training.labels import Example
from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.sources.upload import Upload


def with_originals(examples: Sequence[Example], downloads: Path) -> tuple[list[Example], list[Example]]:
    """The examples with a local file each, and those whose upload is gone or is no longer the one that was labelled."""
    paths = [(example, _original(example, downloads) if example.uri else example.path) for example in examples]
    return [replace(e, path=path) for e, path in paths if path], [e for e, path in paths if path is None]


def _original(example: Example, downloads: Path) -> Path | None:
    upload = Upload.at(example.uri)
    path = downloads / f"{upload.key}{example.path.suffix}" if "://" in upload.uri else example.path
    if "://" in upload.uri and not path.exists():
        downloads.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(f".{path.name}")
        try:
            with upload.open() as source, unfinished.open("wb") as target:
                shutil.copyfileobj(source, target)
        except UploadError:
            return None
        unfinished.replace(path)
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return path if example.may_be(hashlib.file_digest(file, "sha256").hexdigest()) else None
