"""What a stream keeps beside its results: notices that made no sense, and uploads still to be done."""

import base64
import contextlib
import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime

from deepsift.transforms.common.output_names import DEFERRED, REJECTED
from deepsift.transforms.results.notes import deferred_upload, rejected_subject
from deepsift.transforms.results.reader import finished_ids
from deepsift.transforms.results.tombstones import Subject, obeying_erasures
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.work import Work


def keep_rejected(output: str, attributes: Mapping[str, str], data: bytes, reason: str) -> None:
    notice = {"attributes": dict(sorted(attributes.items())), "data_base64": base64.b64encode(data).decode()}
    name = hashlib.sha256(json.dumps(notice).encode()).hexdigest()[:32]  # a redelivery overwrites it
    _keep(output, f"{REJECTED}/{name}", rejected_subject(notice), notice, reason)


def keep_deferred(output: str, upload: Upload, reason: str) -> None:
    _keep(
        output, f"{DEFERRED}/{upload.key}", Subject.of(upload), {"upload": asdict(replace(upload, link=None))}, reason
    )


def read_deferred(output: str) -> dict[str, Upload]:
    """The deferred uploads, by the file that keeps each."""
    deferred = {}
    for uri in storage.list_names(f"{output}/{DEFERRED}", ".json"):
        with contextlib.suppress(FileNotFoundError):  # just finished, or erased
            deferred[uri] = deferred_upload(json.loads(storage.read_bytes(uri)))
    return deferred


def forget_finished(output: str, deferred: Mapping[str, Upload], work: Work) -> None:
    finished = finished_ids(output) if deferred else set()
    for uri, upload in deferred.items():
        if work.is_settled(upload, finished):
            storage.delete(uri)


def _keep(output: str, name: str, subject: Subject, content: Mapping[str, object], reason: str) -> None:
    now = datetime.now(UTC)
    note = json.dumps({"reason": reason, "kept_at": now, **content}, indent=2, default=datetime.isoformat)
    with obeying_erasures(output) as erasures:
        # Without a date, nothing says that it is a new upload.
        if not erasures.refuse(subject, now.timestamp() if subject.uploaded_at else 0):
            storage.write_atomically(f"{output}/{name}.json", note.encode())
