"""Letting an erasure wait for the writes and deliveries that began before it.

A lease is an empty file. Its holder makes it and then reads the tombstones, while an erasure writes its tombstone and
then lists the leases. Listings are consistent, so at least one of the two sees the other. Holders never wait.
"""

import contextlib
import fcntl
import os
import time
import uuid
from collections.abc import Iterator

from deepsift.transforms.common.output_names import ERASURES
from deepsift.transforms.sources import storage

_SUFFIX = ".lease"
_LONGEST_SECONDS = 120  # where there are no locks, the holder of an older lease counts as dead
_POLL_SECONDS = 0.05


@contextlib.contextmanager
def lease(output: str) -> Iterator[None]:
    uri = f"{output}/{ERASURES}-{uuid.uuid4().hex}-{int(time.time())}{_SUFFIX}"
    with contextlib.ExitStack() as stack:
        if storage.is_remote(output):
            storage.write_atomically(uri, b"")
        else:
            os.makedirs(output, exist_ok=True)
            file = stack.enter_context(open(uri, "wb"))
            with contextlib.suppress(OSError):  # not every mount has locks
                fcntl.flock(file, fcntl.LOCK_EX)
        stack.callback(storage.delete, uri)
        yield


def wait_for_leases(output: str) -> bool:
    """Whether all that are held now have ended in time."""
    held, deadline = storage.list_names(output, _SUFFIX), time.monotonic() + _LONGEST_SECONDS
    while (held := list(filter(_is_held, held))) and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
    return not held


def delete_abandoned_leases(output: str) -> None:
    for uri in storage.list_names(output, _SUFFIX):
        if _is_old(uri) and not _is_held(uri):
            storage.delete(uri)


def _is_held(uri: str) -> bool:
    if not storage.is_remote(uri):
        with contextlib.suppress(OSError), open(uri, "rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
            return False
    return not _is_old(uri) and bool(storage.filesystem(uri).exists(uri))


def _is_old(uri: str) -> bool:
    return int(uri.removesuffix(_SUFFIX).rpartition("-")[2]) < time.time() - _LONGEST_SECONDS
