"""The decision that holds for each item, and changing it."""

import threading
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.pipelines.review.index import Snapshot
from deepsift.transforms.results.decisions import Decision, add_decisions, decision_files, read_decisions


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


class DecisionLog:
    def __init__(self, output: str) -> None:
        self._output, self._lock = output, threading.RLock()
        self._files: list[str] | None = None
        self._decisions: list[Decision] = []
        self._snapshot: Snapshot | None = None
        self._by_item: dict[int, Decision] = {}

    def by_item(self, snapshot: Snapshot) -> dict[int, Decision]:
        """The newest decision on each item that has one. Other processes' decisions are seen too."""
        with self._lock:
            if (files := decision_files(self._output)) != self._files:
                self._decisions = [Decision(**row) for row in read_decisions(self._output).to_pylist()]
                self._files, self._snapshot = files, None
            if snapshot is not self._snapshot:
                self._snapshot, self._by_item = snapshot, _by_item(snapshot, self._decisions)
            return self._by_item

    def decide(self, snapshot: Snapshot, rows: list[int], entry: Entry, seen: str) -> Decision:
        """Store a row for each of an item's copies, unless its decision is no longer the one that was `seen`."""
        with self._lock:
            earlier = self.by_item(snapshot).get(snapshot.items[rows[0]])
            if stamp(earlier) != seen:
                raise ConflictError
            now = datetime.now(UTC)
            if earlier:  # the new rows must win even where another machine's clock ran ahead
                now = max(now, earlier.decided_at + timedelta(microseconds=1))
            said: dict[str, Any] = vars(entry) | {"untouched": list(entry.untouched), "decided_at": now}
            copies = snapshot.rows.select(["uri", "source_version", "content_sha256"]).take(rows).to_pylist()
            scanned_at = snapshot.rows["scanned_at"].take(rows).to_pylist()
            stored = add_decisions(self._output, [Decision(**copy, **said) for copy in copies], scanned_at)
            if not stored:
                raise ErasedError
            return stored[0]


def stamp(decision: Decision | None) -> str:
    """Tells one decision on an item from the next."""
    return decision.decided_at.isoformat() if decision else ""


def _by_item(snapshot: Snapshot, oldest_first: list[Decision]) -> dict[int, Decision]:
    """A decision holds for the version that it names, and for the same bytes under any name."""
    if not oldest_first:
        return {}
    uris, hashes = (pa.array({getattr(d, name) or "" for d in oldest_first}) for name in ("uri", "content_sha256"))
    rows = np.flatnonzero(pc.is_in(snapshot.rows["uri"], uris).to_numpy())
    versions = zip(*(snapshot.rows[name].take(rows).to_pylist() for name in ("uri", "source_version")), strict=True)
    of_version = dict(zip(versions, snapshot.items[rows].tolist(), strict=True))
    items = np.flatnonzero(pc.is_in(snapshot.keys, hashes).to_numpy(zero_copy_only=False))
    of_content = dict(zip(snapshot.keys.take(items).to_pylist(), items.tolist(), strict=True))
    return {
        item: decision
        for decision in oldest_first
        for item in (of_version.get((decision.uri, decision.source_version)), of_content.get(decision.content_sha256))
        if item is not None
    }
