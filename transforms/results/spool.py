"""What the service keeps beside its results: the requests that it has accepted, their bytes, and flagged uploads.

Bytes are stored before the note that names them, and belong to a replica for as long as that shows its presence.
So any replica can take over the requests of one that was killed, and `forget` reaches them all.
"""

import contextlib
import fcntl
import json
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Container, Iterator
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime
from typing import IO

from deepsift.transforms.common.output_names import KEPT, REQUESTS
from deepsift.transforms.common.record import Fact, Record
from deepsift.transforms.results.notes import deferred_upload, media_of
from deepsift.transforms.results.tombstones import Subject, obeying_erasures
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.received import ReceivedUpload
from deepsift.transforms.sources.upload import Upload

KEPT_COPY = "kept_copy"  # the fact that says where

_PRESENCE, _MEDIA = ".replica", ".upload"
_PART_BYTES = 8 * 2**20
_ABSENT_SECONDS = 60  # where there are no locks, a replica that was silent for so long counts as dead


@dataclass(frozen=True)
class Request:
    upload: Upload
    media: str | None = None  # the file with its bytes, if it brought any
    replica: str = ""


class Spool:
    """One replica's view of it."""

    def __init__(self, output: str) -> None:
        self._output, self._folder, self._replica = output, f"{output}/{REQUESTS}", uuid.uuid4().hex
        self._presence = f"{self._folder}/{self._replica}{_PRESENCE}"
        if not storage.is_remote(output):
            os.makedirs(self._folder, exist_ok=True)
            self._held = open(self._presence, "wb")  # noqa: SIM115
            with contextlib.suppress(OSError):  # not every mount has locks
                fcntl.flock(self._held, fcntl.LOCK_EX)
                self._held.write(b"locked")
                self._held.flush()
        self.show_presence()

    def show_presence(self) -> None:
        if storage.is_remote(self._output):
            storage.write_atomically(self._presence, b"")
        else:
            with open(self._presence, "ab"):
                os.utime(self._presence)

    def leave(self) -> None:
        storage.delete(self._presence)

    def new_media(self) -> str:
        return f"{self._folder}/{self._replica}-{uuid.uuid4().hex}{_MEDIA}"

    @contextlib.contextmanager
    def exclusively(self) -> Iterator[None]:
        """Among the replicas of a local folder. In a bucket, two may take one request at the same moment."""
        with contextlib.ExitStack() as stack:
            if not storage.is_remote(self._output):
                folder = os.open(self._folder, os.O_RDONLY)
                stack.callback(os.close, folder)
                with contextlib.suppress(OSError):
                    fcntl.flock(folder, fcntl.LOCK_EX)
            yield

    def add(self, request: Request) -> bool:
        """Make it this replica's. False if it is erased."""
        with obeying_erasures(self._output) as erasures:
            if erasures.refuse(Subject.of(request.upload), time.time()):
                return False
            _write_note(self._note(request.upload.key), replace(request, replica=self._replica), datetime.now(UTC))
        return True

    def get(self, key: str) -> Request | None:
        return _read_note(self._note(key))

    def remove(self, request: Request) -> None:
        storage.delete(self._note(request.upload.key))
        if request.media:
            storage.delete(request.media)

    def release(self, request: Request) -> Request | None:
        """Delete its bytes unless the note of its upload names them, and give what that note says."""
        noted = self.get(request.upload.key)
        if request.media and not (noted and noted.media == request.media):
            storage.delete(request.media)
        return noted

    def adopt(self, taken: Container[str]) -> Iterator[Request]:
        """The requests that nobody works on: those of replicas that are gone, and this one's that are not `taken`."""
        others = _present_replicas(self._folder) - {self._replica}
        for note in storage.list_names(self._folder, ".json"):
            if os.path.basename(note).removesuffix(".json") in taken:
                continue
            with self.exclusively():
                if not (request := _read_note(note)) or request.replica in others:
                    continue
                is_own = request.replica == self._replica
                if not is_own and _is_present(self._folder, request.replica):  # it has just started
                    continue
                is_added = is_own or self.add(request)
            if is_added:
                yield request
            else:
                self.remove(request)
        delete_leftovers(self._output)

    def _note(self, key: str) -> str:
        return f"{self._folder}/{key}.json"


def keep_copy(output: str, folder: str, upload: ReceivedUpload, record: Record) -> Record:
    """Copy the upload to `folder`, and give its record with the fact that says so. The note lets `forget` find it."""
    copy = f"{folder}/{upload.key}"
    with obeying_erasures(output) as erasures:
        if erasures.refuse(Subject.of(upload), time.time()):
            return record
        _write_note(f"{output}/{KEPT}/{upload.key}.json", Request(upload, copy), record.scanned_at)
    with upload.open() as source, writing(copy) as target:
        shutil.copyfileobj(source, target)
    return replace(record, facts=[*record.facts, Fact(KEPT_COPY, copy)])


def discard_copy(output: str, folder: str, upload: Upload) -> None:
    storage.delete(f"{folder}/{upload.key}")
    storage.delete(f"{output}/{KEPT}/{upload.key}.json")


@contextlib.contextmanager
def writing(uri: str) -> Iterator[IO[bytes]]:
    """For a file too large for memory. It survives a power cut once the block has ended."""
    with tempfile.TemporaryFile() if storage.is_remote(uri) else open(uri, "wb") as file:
        yield file
        if storage.is_remote(uri):
            file.seek(0)
            with storage.filesystem(uri).open(uri, "wb", block_size=_PART_BYTES) as target:
                shutil.copyfileobj(file, target)
        else:
            file.flush()
            os.fsync(file.fileno())


def delete_leftovers(output: str) -> None:
    """The presence of dead replicas, and those of their bytes that no request names."""
    folder = f"{output}/{REQUESTS}"
    files = [uri for uri in storage.list_names(folder) if uri.endswith((_PRESENCE, _MEDIA))]
    present = _present_replicas(folder) if files else set()
    if of_the_dead := {uri for uri in files if _replica_of(uri) not in present}:
        requests = filter(None, map(_read_note, storage.list_names(folder, ".json")))
        for uri in of_the_dead - {request.media for request in requests}:
            if not uri.endswith(_PRESENCE) or _age(uri) > _ABSENT_SECONDS:  # a new one may be about to be locked
                storage.delete(uri)


def _present_replicas(folder: str) -> set[str]:
    return {name for name in map(_replica_of, storage.list_names(folder, _PRESENCE)) if _is_present(folder, name)}


def _replica_of(uri: str) -> str:
    return os.path.basename(uri).partition(".")[0].partition("-")[0]


def _is_present(folder: str, replica: str) -> bool:
    uri = f"{folder}/{replica}{_PRESENCE}"
    if not storage.is_remote(uri):
        with contextlib.suppress(OSError), open(uri, "rb") as file:
            if file.read():
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    return True
                return False
    return _age(uri) <= _ABSENT_SECONDS


def _age(uri: str) -> float:
    written_at = Upload.at(uri).uploaded_at
    return time.time() - written_at.timestamp() if written_at else float("inf")


def _write_note(note: str, request: Request, kept_at: datetime) -> None:
    """It names a spooled file relative to itself, since replicas may mount the folder in different places."""
    upload = {name: value for name, value in asdict(request.upload).items() if name != "media"}
    media = request.media and request.media.removeprefix(f"{os.path.dirname(note)}/")
    content = {"kept_at": kept_at, "upload": upload, "media": media, "replica": request.replica}
    storage.write_atomically(note, json.dumps(content, default=datetime.isoformat).encode())


def _read_note(note: str) -> Request | None:
    try:
        content = json.loads(storage.read_bytes(note))
    except FileNotFoundError:
        return None
    return Request(deferred_upload(content), media_of(note, content), content["replica"])
