"""Noticing the files in a folder that are new and no longer being written."""

import fcntl
import os
import signal
import sys
from collections.abc import Iterable

import psutil

from deepsift.transforms.sources.upload import Upload


class Arrivals:
    """Compares listings. A file's own time says nothing: copies and moves keep an old one."""

    def __init__(self, settle_seconds: float) -> None:
        self._settle_seconds = settle_seconds
        self._due: dict[tuple[str, str], float | None] = {}  # None once handed out

    def ready(self, listing: Iterable[Upload], now: float) -> list[Upload]:
        """The uploads that have just stayed the same for long enough. Each version comes once."""
        due, ready = {}, []
        for upload in listing:
            version = (upload.uri, upload.version)
            at = self._due.get(version, now + self._settle_seconds)
            if at is not None and at <= now and not is_open_for_writing(upload.uri):
                ready.append(upload)
                at = None
            due[version] = at
        self._due = due
        return ready

    def again_at(self, upload: Upload, when: float) -> None:
        self._due[upload.uri, upload.version] = when


def is_open_for_writing(path: str) -> bool:
    """Linux refuses a read lease on such a file. Where leases cannot be had, this says no."""
    if sys.platform != "linux" or not os.path.isfile(path):
        return False
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # a broken lease sends SIGIO, which kills
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        finally:
            os.close(descriptor)
    except BlockingIOError:
        return _is_on_local_disk(path)
    except OSError:
        return False
    return False


def _is_on_local_disk(path: str) -> bool:
    """NFS and SMB refuse a lease in the same words whenever their server has not delegated the file."""
    mounts = [
        mount
        for mount in psutil.disk_partitions(all=True)
        if (os.path.realpath(path) + "/").startswith(mount.mountpoint.rstrip("/") + "/")
    ]
    nearest = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is None or not nearest.fstype.startswith(("nfs", "cifs", "smb"))
