"""Which upload each of the JSON files beside the results is about."""

import base64
import contextlib
import json
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from deepsift.transforms.output_names import DEFERRED, OUTBOX, REJECTED
from deepsift.transforms.results.files import ResultsError
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import as_text


class Note(NamedTuple):
    file: str
    kind: str
    uri: str
    attributes: Mapping[str, str]
    made_at: datetime


def read_notes(output: str) -> Iterator[Note]:
    for folder, (kind, subject) in _KINDS.items():
        for file in storage.list_names(f"{output}/{folder}", ".json"):
            try:
                uri, attributes, made_at = subject(json.loads(storage.read_bytes(file)))
                note = Note(file, kind, as_text(uri), attributes, datetime.fromisoformat(made_at))
            except FileNotFoundError:  # just dealt with
                continue
            except (ValueError, KeyError, TypeError) as error:
                raise ResultsError(f"{file} is damaged ({error!r}); delete it") from None
            yield note


def _of_event(note: Mapping[str, Any]) -> tuple[str, Mapping[str, str], str]:
    row = note["row"]
    return row["uri"], {pair["key"]: pair["value"] for pair in row["attributes"]}, row["scanned_at"]


def _of_deferred(note: Mapping[str, Any]) -> tuple[str, Mapping[str, str], str]:
    return note["upload"]["uri"], note["upload"]["attributes"], note["kept_at"]


def _of_rejected(note: Mapping[str, Any]) -> tuple[str, Mapping[str, str], str]:
    """As much as a malformed notice lets on."""
    bucket, name, metadata = note["attributes"].get("bucketId"), note["attributes"].get("objectId"), {}
    with contextlib.suppress(ValueError, AttributeError, RecursionError):
        described = json.loads(base64.b64decode(note["data_base64"]))
        bucket, name = bucket or described.get("bucket"), name or described.get("name")
        metadata = {key: str(value) for key, value in described.get("metadata", {}).items()}
    uri = f"{storage.GCS}{bucket}/{name}".encode(errors="replace").decode()
    return uri if bucket and name else "", metadata, note["kept_at"]


_KINDS = {
    OUTBOX: ("unsent event", _of_event),
    DEFERRED: ("deferred upload", _of_deferred),
    REJECTED: ("rejected notice", _of_rejected),
}
