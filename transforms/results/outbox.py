"""Events that are still to be sent, as a file for each beside the results.

An event is kept before its row is written, and sent only once that row is there. So no kill can part the two.
The name of its file says which process is to send it, so that jobs which share a folder do not each send it.
"""

import contextlib
import json
import os
import uuid
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from deepsift.transforms.common.output_names import OUTBOX
from deepsift.transforms.common.record import Record, Status, Verdict, to_json
from deepsift.transforms.results.layout import written_ns
from deepsift.transforms.results.matches import OF_THE_OTHER, stored_facts
from deepsift.transforms.results.notes import event_subject
from deepsift.transforms.results.reader import read_scans
from deepsift.transforms.results.tombstones import Erasures, keys_of, obeying_erasures
from deepsift.transforms.sources import storage

THIS_PROCESS = uuid.uuid4().hex[:12]

_LONG_COLUMNS = {"spans", "face_positions"}


@dataclass(frozen=True)
class Event:
    note: str  # the file that keeps it
    result_file: str  # relative to the results folder; compaction may have merged it since
    row: dict[str, Any]

    @property
    def id(self) -> str:
        return os.path.basename(self.note).partition(".")[0]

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

    def row_after(self, erasures: Erasures) -> dict[str, Any]:
        """Without what it says of another upload, if that is erased."""
        if not erasures.cover_match(stored_facts(self.row.get("facts", ()))):
            return self.row
        return self.row | {"facts": [fact for fact in self.row["facts"] if fact["name"] not in OF_THE_OTHER]}


class Outbox(NamedTuple):
    """A folder of events, and how to tell which of them are about something that was stored."""

    folder: str
    with_stored: Callable[[str, Sequence[Event]], list[Event]]


def keep_event(
    output: str, folder: str, event_id: str, result_file: str, row: dict[str, Any], sender: str = THIS_PROCESS
) -> None:
    content = {"result_file": result_file.removeprefix(f"{output}/"), "row": row}
    storage.write_atomically(f"{output}/{folder}/{event_id}.{sender}.json", json.dumps(content).encode())


def keep_events(output: str, result_file: str, records: Iterable[Record], sender: str) -> None:
    """A note for each record, without the columns that can run to megabytes."""
    for record in records:
        row = {name: value for name, value in json.loads(to_json(record)).items() if name not in _LONG_COLUMNS}
        keep_event(output, OUTBOX, _event_id(row), result_file, row, sender)


def is_for_this_process(note: str) -> bool:
    return note.endswith(f".{THIS_PROCESS}.json")


def event_notes(output: str, folder: str = OUTBOX) -> list[str]:
    return storage.list_names(f"{output}/{folder}", ".json")


def read_event(note: str) -> Event:
    try:
        return Event(note, **json.loads(storage.read_bytes(note)))
    except (ValueError, TypeError) as error:
        raise OSError(f"{note} is damaged ({error}); delete it") from None


def remove_erased_names(output: str, erasures: Erasures) -> None:
    """From the events of other uploads. One that is being sent may come back, and is then sent twice."""
    for note in event_notes(output):
        with contextlib.suppress(FileNotFoundError):
            event = read_event(note)
            if event.row_after(erasures) != event.row:
                with obeying_erasures(output) as others:
                    if not others.cover(event.keys).any():
                        content = {"result_file": event.result_file, "row": event.row_after(erasures)}
                        storage.write_atomically(note, json.dumps(content).encode())


def with_stored_rows(output: str, events: Sequence[Event]) -> list[Event]:
    """Those that agree with the newest stored row of their scan. This reads the whole folder."""
    rows = read_scans(output, ["scan_id", "verdict"])
    rows = rows.filter(pc.field("scan_id").isin([event.row["scan_id"] for event in events]))
    stored = set(map(_event_id, rows.to_pylist()))
    return [event for event in events if event.id in stored]


ROW_EVENTS = Outbox(OUTBOX, with_stored_rows)


def _event_id(row: dict[str, Any]) -> str:
    """A retry or a new policy can give a scan another outcome, which a receiver must not take for a repeat."""
    outcome = row["verdict"] or Status.FAILED
    return str(row["scan_id"]) if outcome == Verdict.FLAGGED else f"{row['scan_id']}-{outcome}"
