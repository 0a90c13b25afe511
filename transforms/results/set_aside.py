"""What a stream keeps beside its results: notices that made no sense, and uploads still to be done."""

import base64
import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime

from deepsift.transforms.output_names import DEFERRED, REJECTED
from deepsift.transforms.results.reader import finished_ids
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.work import Work


def keep_rejected(output: str, attributes: Mapping[str, str], data: bytes, reason: str) -> None:
    notice = {"attributes": dict(sorted(attributes.items())), "data_base64": base64.b64encode(data).decode()}
    name = hashlib.sha256(json.dumps(notice).encode()).hexdigest()[:32]  # a redelivery overwrites it
    _keep(f"{output}/{REJECTED}/{name}.json", notice, reason)


def keep_deferred(output: str, upload: Upload, reason: str) -> None:
    _keep(f"{output}/{DEFERRED}/{upload.key}.json", {"upload": asdict(replace(upload, link=None))}, reason)


def read_deferred(output: str) -> dict[str, Upload]:
    """The deferred uploads, by the file that keeps each."""
    notes = storage.list_names(f"{output}/{DEFERRED}", ".json")
    return {uri: _upload_of(storage.read_bytes(uri)) for uri in notes}


def forget_finished(output: str, deferred: Mapping[str, Upload], work: Work) -> None:
    finished = finished_ids(output) if deferred else set()
    for uri, upload in deferred.items():
        if work.is_settled(upload, finished):
            storage.delete(uri)


def _keep(uri: str, content: Mapping[str, object], reason: str) -> None:
    note = {"reason": reason, "kept_at": datetime.now(UTC), **content}
    storage.write_atomically(uri, json.dumps(note, indent=2, default=datetime.isoformat).encode())


def _upload_of(note: bytes) -> Upload:
    fields = json.loads(note)["upload"]
    return Upload(**fields | {"uploaded_at": fields["uploaded_at"] and datetime.fromisoformat(fields["uploaded_at"])})
