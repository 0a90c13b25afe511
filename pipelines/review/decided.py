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

from deepsift.pipelines.review.grouping import Grouping
from deepsift.pipelines.review.index import Snapshot
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.results.claims import turn_to_decide
from deepsift.transforms.results.decided_fingerprints import (
    ROW_COLUMNS,
    keep_fingerprints,
    keep_missing_fingerprints,
)
from deepsift.transforms.results.decision_events import EVENT_COLUMNS, keep_decision_events
from deepsift.transforms.results.decisions import (
    Choice,
    Decision,
    add_decisions,
    decision_files,
    holding,
    once_each,
    read_decision_file,
    read_decision_files,
)
from deepsift.transforms.results.standing import NAMES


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
        self.is_undecided = np.ones(len(snapshot.keys), bool)
        self.is_undecided[list(self.decisions)] = False
        self.is_new_copy = _new_copies(snapshot, rows, self.decisions)  # of each row
        self.leaders = np.arange(len(snapshot.keys))  # of each item, which may be itself
        self.is_grouped = False  # whether the undecided items have their leaders yet
        seen = {found.decided_at: item for item, found in self.decisions.items() if not found.is_along}
        for item, found in self.decisions.items():
            self.leaders[item] = seen.get(found.decided_at, item) if found.is_along else item

    def rows_following(self, item: int) -> Array:
        items = self.snapshot.items
        return np.flatnonzero((self.leaders[items] == item) & (items != item))

    def stamp(self, item: int) -> str:
        """Tells one decision on an item from the next. A note does not change it."""
        found = holding(self.histories.get(item, []))
        return found.decided_at.isoformat() if found else ""


class DecisionLog:
    def __init__(self, output: str, *, notifies: bool = False) -> None:
        self._output, self._notifies, self._lock = output, notifies, threading.Lock()
        self._files: dict[str, list[Decision]] = {}
        self._decided: Decided | None = None
        self._grouping = Grouping()

    def read(self, snapshot: Snapshot) -> Decided:
        """Other servers' decisions are seen too."""
        listed = set(decision_files(self._output))
        with self._lock:
            if listed != self._files.keys():
                self._files, self._decided = read_decision_files(self._output, self._rows_in), None
            if self._decided is None or self._decided.snapshot is not snapshot:
                self._decided = Decided(snapshot, [row for rows in self._files.values() for row in rows])
            return self._decided

    def grouped(self, snapshot: Snapshot) -> Decided:
        """The same, with near copies under their leaders."""
        decided = self.read(snapshot)
        if not decided.is_grouped:
            decided.is_grouped = self._grouping.follow(snapshot, decided.is_undecided, decided.leaders)
        return decided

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
            saying = dict.fromkeys(rows, said)
            if not entry.is_note and (not entry.in_sample or item in before.decisions):  # the sample shows no copies
                saying |= _said_along(self.grouped(snapshot), item, said)
            copies, announce = snapshot.rows.take(list(saying)), None
            names = copies.select(NAMES).to_pylist()
            new = [Decision(**name, **values) for name, values in zip(names, saying.values(), strict=True)]
            if self._notifies and not entry.is_note:
                announce = functools.partial(keep_decision_events, self._output, copies.select(EVENT_COLUMNS))
            is_ready = entry.decision not in (Choice.FORGED, Choice.GENUINE) or self._keep_fingerprint(
                snapshot, rows[0]
            )
            if not add_decisions(self._output, new, copies["scanned_at"].to_pylist(), announce):
                raise ErasedError
            if not is_ready:
                keep_missing_fingerprints(self._output)
            return self.read(snapshot)

    def _keep_fingerprint(self, snapshot: Snapshot, row: int) -> bool:
        """Before the decision, so that no kill leaves one that matches nothing. False if its file was compacted."""
        try:
            keep_fingerprints(self._output, [snapshot.read(np.array([row]), ROW_COLUMNS)])
        except FileNotFoundError:
            return False
        return True

    def _rows_in(self, uri: str) -> list[Decision]:
        return self._files.get(uri) or [Decision(**row) for row in read_decision_file(uri).to_pylist()]


def _new_copies(snapshot: Snapshot, log: list[Decision], decisions: dict[int, Decision]) -> Array:
    """The rows that were flagged for having the bytes of a confirmed forgery, and that no moderator has seen since."""
    is_new = snapshot.is_known.copy()
    if rows := np.flatnonzero(is_new).tolist():
        named = {(entry.uri, entry.source_version) for entry in log if not entry.is_note}
        forged = {item for item, found in decisions.items() if found.decision == Choice.FORGED}
        versions = zip(*snapshot.rows.select(["uri", "source_version"]).take(rows).to_pydict().values(), strict=True)
        is_new[rows] = [
            snapshot.items[row] in forged and name not in named for row, name in zip(rows, versions, strict=True)
        ]
    return is_new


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


def _said_along(decided: Decided, item: int, said: dict[str, Any]) -> dict[int, dict[str, Any]]:
    """By row. Copies of a known forgery may differ in all else, so they follow no other decision than `forged`."""
    snapshot, saying = decided.snapshot, {}
    said = said | {"note": "", "in_sample": False, "is_along": True}
    for row in decided.rows_following(item).tolist():
        if said["decision"] == Choice.FORGED or (said["decision"] and not snapshot.is_known[row]):
            saying[row] = said
        elif snapshot.items[row] in decided.decisions:
            saying[row] = said | {"decision": None, "untouched": []}
    return saying
