"""Which upload each of the JSON files beside the results is about."""

import base64
import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

import pyarrow as pa

from deepsift.transforms.common.output_names import DECISION_OUTBOX, DEFERRED, KEPT, OUTBOX, REJECTED, REQUESTS
from deepsift.transforms.results.files import ResultsError
from deepsift.transforms.results.tombstones import Subject, keys_of
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload


class Note(NamedTuple):
    file: str
    kind: str
    keys: pa.Table  # of one row
    media: str | None  # a file with the upload's bytes, which goes with it


def read_notes(output: str) -> Iterator[Note]:
    for folder, (kind, subject_of) in _KINDS.items():
        for file in storage.list_names(f"{output}/{folder}", ".json"):
            try:
                content = json.loads(storage.read_bytes(file))
                made_at = content["row"]["scanned_at"] if folder in (OUTBOX, DECISION_OUTBOX) else content["kept_at"]
                keys = keys_of([subject_of(content)], [datetime.fromisoformat(made_at)])
                note = Note(file, kind, keys, media_of(file, content))
            except FileNotFoundError:  # just dealt with
                continue
            except (ValueError, KeyError, TypeError) as error:
                raise ResultsError(f"{file} is damaged ({error!r}); delete it") from None
            yield note


def media_of(file: str, note: Mapping[str, Any]) -> str | None:
    """A bare name is that of a file beside the note."""
    media: str | None = note.get("media")
    return f"{file.rpartition('/')[0]}/{media}" if media and "/" not in media else media


def event_subject(row: Mapping[str, Any]) -> Subject:
    return Subject(row["uri"], row["source_version"], [(pair["key"], pair["value"]) for pair in row["attributes"]])


def deferred_upload(note: Mapping[str, Any]) -> Upload:
    fields = note["upload"]
    uploaded_at = fields["uploaded_at"] and datetime.fromisoformat(fields["uploaded_at"])
    others = tuple(map(tuple, fields.get("other_attributes", ())))
    return Upload(**fields | {"uploaded_at": uploaded_at, "other_attributes": others})


def rejected_subject(note: Mapping[str, Any]) -> Subject:
    """As much as a malformed notice lets on. Its payload stands in for a version."""
    bucket, name, metadata = note["attributes"].get("bucketId"), note["attributes"].get("objectId"), []
    with contextlib.suppress(ValueError, AttributeError, RecursionError):
        described = json.loads(base64.b64decode(note["data_base64"]))
        bucket, name = bucket or described.get("bucket"), name or described.get("name")
        metadata = [(_text(key), _text(value)) for key, value in described.get("metadata", {}).items()]
    return Subject(_text(f"{storage.GCS}{bucket}/{name}") if bucket and name else "", note["data_base64"], metadata)


def _text(value: object) -> str:
    return str(value).encode(errors="replace").decode()


_KINDS: dict[str, tuple[str, Callable[[Mapping[str, Any]], Subject]]] = {
    OUTBOX: ("unsent event", lambda note: event_subject(note["row"])),
    DECISION_OUTBOX: ("unsent event", lambda note: event_subject(note["row"])),
    DEFERRED: ("deferred upload", lambda note: Subject.of(deferred_upload(note))),
    REQUESTS: ("pending request", lambda note: Subject.of(deferred_upload(note))),
    KEPT: ("kept upload", lambda note: Subject.of(deferred_upload(note))),
    REJECTED: ("rejected notice", rejected_subject),
}
