"""What moderators have said of each item, and adding to it."""

import collections
import functools
import threading
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.pipelines.review.index import Snapshot
from deepsift.transforms.results.claims import turn_to_decide
from deepsift.transforms.results.decision_events import EVENT_COLUMNS, keep_decision_events
from deepsift.transforms.results.decisions import (
    Decision,
    add_decisions,
    decision_files,
    holding,
    once_each,
    read_decision_file,
    read_decision_files,
)


class ConflictError(Exception):
    """Another window has decided since this one looked."""


class ErasedError(Exception):
    """Every copy of the item has been erased since the snapshot."""


@dataclass(frozen=True)
class Entry:
    """What a moderator says of an item."""

    decision: str | None = None
    note: str = ""
    untouched: tuple[str, ...] = ()
    in_sample: bool = False
    reviewer: str = ""
    is_note: bool = False


class Decided:
    """The log at one moment, by the items of a snapshot."""

    def __init__(self, snapshot: Snapshot, rows: list[Decision]) -> None:
        self.snapshot, self.histories = snapshot, _histories(snapshot, rows)
        latest = ((item, holding(history)) for item, history in self.histories.items())
        self.decisions = {item: found for item, found in latest if found and found.decision}

    def stamp(self, item: int) -> str:
        """Tells one decision on an item from the next. A note does not change it."""
        found = holding(self.histories.get(item, []))
        return found.decided_at.isoformat() if found else ""


class DecisionLog:
    def __init__(self, output: str, *, notifies: bool = False) -> None:
        self._output, self._notifies, self._lock = output, notifies, threading.Lock()
        self._files: dict[str, list[Decision]] = {}
        self._decided: Decided | None = None

    def read(self, snapshot: Snapshot) -> Decided:
        """Other servers' decisions are seen too."""
        listed = set(decision_files(self._output))
        with self._lock:
            if listed != self._files.keys():
                self._files, self._decided = read_decision_files(self._output, self._rows_in), None
            if self._decided is None or self._decided.snapshot is not snapshot:
                self._decided = Decided(snapshot, [row for rows in self._files.values() for row in rows])
            return self._decided

    def add(self, snapshot: Snapshot, rows: list[int], entry: Entry, seen: str = "") -> Decided:
        """Store a row for each of an item's copies. A decision is refused unless it follows the one that was `seen`."""
        item = snapshot.items[rows[0]]
        with turn_to_decide(self._output, snapshot.keys[item].as_py()):
            before = self.read(snapshot)
            history = before.histories.get(item, [])
            if not entry.is_note and before.stamp(item) != seen:
                raise ConflictError
            if any((earlier.note, earlier.reviewer) == (entry.note, entry.reviewer) for earlier in history[-1:]):
                entry = replace(entry, note="")  # sent again, because its answer was lost
            if entry.is_note and not entry.note:
                return before
            now = datetime.now(UTC)
            if history:  # the new rows must be the newest even where another machine's clock ran ahead
                now = max(now, history[-1].decided_at + timedelta(microseconds=1))
            said: dict[str, Any] = vars(entry) | {"untouched": list(entry.untouched), "decided_at": now}
            if entry.is_note and (held := holding(history)):
                said |= {"decision": held.decision, "untouched": held.untouched, "in_sample": held.in_sample}
            copies = snapshot.rows.take(rows)
            names = copies.select(["uri", "source_version", "content_sha256"]).to_pylist()
            announce = None
            if self._notifies and not entry.is_note:
                announce = functools.partial(keep_decision_events, self._output, copies.select(EVENT_COLUMNS))
            new = [Decision(**name, **said) for name in names]
            if not add_decisions(self._output, new, copies["scanned_at"].to_pylist(), announce):
                raise ErasedError
            return self.read(snapshot)

    def _rows_in(self, uri: str) -> list[Decision]:
        return self._files.get(uri) or [Decision(**row) for row in read_decision_file(uri).to_pylist()]


def _histories(snapshot: Snapshot, log: list[Decision]) -> dict[int, list[Decision]]:
    """An entry is about the version that it names, and about the same bytes under any name."""
    if not log:
        return {}
    uris, hashes = (pa.array({getattr(d, name) or "" for d in log}) for name in ("uri", "content_sha256"))
    rows = np.flatnonzero(pc.is_in(snapshot.rows["uri"], uris).to_numpy())
    versions = zip(*(snapshot.rows[name].take(rows).to_pylist() for name in ("uri", "source_version")), strict=True)
    of_version = dict(zip(versions, snapshot.items[rows].tolist(), strict=True))
    items = np.flatnonzero(pc.is_in(snapshot.keys, hashes).to_numpy(zero_copy_only=False))
    of_content = dict(zip(snapshot.keys.take(items).to_pylist(), items.tolist(), strict=True))
    by_item = collections.defaultdict(list)
    for row in log:
        for item in {of_version.get((row.uri, row.source_version)), of_content.get(row.content_sha256)}:
            by_item[item].append(row)
    return {item: once_each(entries) for item, entries in by_item.items() if item is not None}
