"""Events that are still to be sent, as a file for each beside the results.

An event is kept before its row is written, and sent only once that row is there. So no kill can part the two.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from deepsift.transforms.output_names import OUTBOX
from deepsift.transforms.results.layout import written_ns
from deepsift.transforms.results.notes import event_subject
from deepsift.transforms.results.reader import read_scans
from deepsift.transforms.results.record import Record, Verdict, to_json
from deepsift.transforms.results.tombstones import keys_of
from deepsift.transforms.sources import storage


@dataclass(frozen=True)
class Event:
    note: str  # the file that keeps it
    result_file: str  # relative to the results folder; compaction may have merged it since
    row: dict[str, Any]

    @property
    def scanned_at(self) -> datetime:
        return datetime.fromisoformat(self.row["scanned_at"])

    @property
    def kept_at(self) -> datetime:
        """A rescored row keeps the time of its scan, so this can be much later."""
        return datetime.fromtimestamp(written_ns(self.result_file) / 1e9, UTC)

    @property
    def keys(self) -> pa.Table:
        return keys_of([event_subject(self.row)], [self.scanned_at])


def keep_events(output: str, result_file: str, records: Iterable[Record]) -> list[str]:
    """A note for each flagged record, without the spans, which can run to megabytes."""
    notes = {f"{output}/{OUTBOX}/{row.scan_id}.json": row for row in records if row.verdict == Verdict.FLAGGED}
    for note, record in notes.items():
        row = {name: value for name, value in json.loads(to_json(record)).items() if name != "spans"}
        content = {"result_file": result_file.removeprefix(f"{output}/"), "row": row}
        storage.write_atomically(note, json.dumps(content).encode())
    return list(notes)


def event_notes(output: str) -> list[str]:
    return storage.list_names(f"{output}/{OUTBOX}", ".json")


def read_event(note: str) -> Event:
    try:
        return Event(note, **json.loads(storage.read_bytes(note)))
    except (ValueError, TypeError) as error:
        raise OSError(f"{note} is damaged ({error}); delete it") from None


def with_stored_rows(output: str, events: Sequence[Event]) -> list[Event]:
    """Those whose row, or a later one of the same scan, is in any file. This reads the whole folder."""
    rows = read_scans(output, ["scan_id", "scanned_at"])
    rows = rows.filter(pc.field("scan_id").isin([event.row["scan_id"] for event in events]))
    stored = {row["scan_id"]: row["scanned_at"] for row in rows.to_pylist()}
    return [event for event in events if (at := stored.get(event.row["scan_id"])) and at >= event.scanned_at]
