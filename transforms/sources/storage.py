"""Local paths and gs:// names behind one interface. A name is always literal, never a pattern."""

import contextlib
import os
import uuid
from pathlib import Path

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

GCS = "gs://"
UNFINISHED_SUFFIX = ".unfinished"


def absolute(location: str | os.PathLike[str]) -> str:
    name = os.fspath(location)
    return name.rstrip("/") if name.startswith(GCS) else os.path.abspath(name.removeprefix("file://"))


def filesystem(uri: str) -> AbstractFileSystem:
    if not uri.startswith(GCS):
        return LocalFileSystem()
    from gcsfs.core import GCSFileSystem

    token = "anon" if "STORAGE_EMULATOR_HOST" in os.environ else None
    return GCSFileSystem(token=token, use_listings_cache=False)  # a cached listing misses new objects


def uri_in(folder: str, name: str) -> str:
    """The full form of a `name` that a listing of `folder` gave."""
    return GCS + name if folder.startswith(GCS) else name


def read_bytes(uri: str) -> bytes:
    return bytes(filesystem(uri).cat_file(uri))


def write_atomically(uri: str, content: bytes) -> None:
    """Readers see all of `content` or no file, and once this returns it survives a power cut."""
    if uri.startswith(GCS):
        filesystem(uri).pipe_file(uri, content)
        return
    path = Path(uri)
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{uuid.uuid4().hex}{UNFINISHED_SUFFIX}")
    try:
        with unfinished.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def list_names(folder: str) -> list[str]:
    """The entries of a folder that may not exist yet."""
    try:
        return sorted(uri_in(folder, name) for name in filesystem(folder).ls(folder, detail=False))
    except FileNotFoundError:
        return []


def delete(uri: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        filesystem(uri).rm_file(uri)
