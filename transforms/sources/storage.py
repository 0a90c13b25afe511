"""Local paths, gs:// and s3:// names behind one interface. A name is always literal, never a pattern."""

import contextlib
import fcntl
import os
import re
import time
import uuid
from pathlib import Path

from fsspec import AbstractFileSystem
from fsspec.implementations.local import LocalFileSystem

from deepsift.transforms.sources import links

GCS, S3 = "gs://", "s3://"

_SCHEME = re.compile(r"[\w+.-]+://")
_UNFINISHED = ".unfinished"
_ABANDONED_SECONDS = 3600


class InputError(ValueError):
    """A name leads to nothing that can be used."""


def is_remote(uri: str) -> bool:
    return uri.startswith((GCS, S3))


def is_supported(name: str) -> bool:
    return (is_remote(name) and links.redacted(name) == name) or name.startswith("file://") or not _SCHEME.match(name)


def unsupported(name: str, *, also_links: bool = False) -> str:
    if is_remote(name):
        return f"{links.redacted(name)}: credentials go in the environment, not in the name"
    return f"{links.redacted(name)}: use a local path, or a gs://{', https://' * also_links} or s3:// name"


def absolute(location: str | os.PathLike[str]) -> str:
    name = os.fspath(location)
    if not is_supported(name):
        raise InputError(unsupported(name))
    return name.rstrip("/") if is_remote(name) else os.path.abspath(name.removeprefix("file://"))


def bucket_and_key(uri: str) -> tuple[str, str]:
    bucket, _, key = uri.partition("://")[2].partition("/")
    return bucket, key


def is_folder(uri: str) -> bool:
    """In a bucket, a prefix is one before it has any object."""
    is_directory = filesystem(uri).isdir
    return bool(is_directory(uri) or (is_remote(uri) and is_directory(bucket_and_key(uri)[0])))


def filesystem(uri: str) -> AbstractFileSystem:
    if not is_remote(uri):
        return LocalFileSystem()
    if uri.startswith(S3):
        from s3fs import S3FileSystem

        return S3FileSystem(use_listings_cache=False)
    from gcsfs.core import GCSFileSystem

    token = "anon" if "STORAGE_EMULATOR_HOST" in os.environ else None
    return GCSFileSystem(token=token, use_listings_cache=False)  # a cached listing misses new objects


def read_bytes(uri: str) -> bytes:
    return bytes(filesystem(uri).cat_file(uri))


def write_atomically(uri: str, content: bytes) -> None:
    """Readers see all of `content` or no file, and once this returns it survives a power cut."""
    if is_remote(uri):
        filesystem(uri).pipe_file(uri, content)
        return
    path = Path(uri)
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f".{uuid.uuid4().hex}{_UNFINISHED}")
    try:
        with unfinished.open("wb") as file:
            with contextlib.suppress(OSError):  # not every mount has locks
                fcntl.flock(file, fcntl.LOCK_EX)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
            unfinished.replace(path)
    except OSError as error:  # a failed write names no file, and users must know which disk is full
        error.filename = error.filename or str(path.parent)
        raise
    finally:
        unfinished.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def list_names(folder: str, suffix: str = "") -> list[str]:
    """The entries of a folder that may not exist yet."""
    scheme = "".join(folder.partition("://")[:2]) if is_remote(folder) else ""
    try:
        return sorted(scheme + name for name in filesystem(folder).ls(folder, detail=False) if name.endswith(suffix))
    except FileNotFoundError:
        return []


def delete_abandoned_writes(folder: str) -> None:
    """What killed writers left in a local folder. A living one locks its file before the first byte."""
    for path in [] if is_remote(folder) else Path(folder).glob(f".*{_UNFINISHED}"):
        with contextlib.suppress(OSError), path.open("r+b") as file:  # locked, or just committed
            if time.time() - path.stat().st_mtime < _ABANDONED_SECONDS:
                if not path.stat().st_size:
                    continue
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path.unlink()


def delete(uri: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        filesystem(uri).rm_file(uri)
