"""Adding decisions that were made elsewhere to the log. What it holds already is not stored again."""

import collections
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from deepsift.transforms.results.current import UPLOAD_KEYS, is_current
from deepsift.transforms.results.decided_fingerprints import keep_missing_fingerprints
from deepsift.transforms.results.decisions import Decision, add_decisions, holding, identity, once_each, read_decisions
from deepsift.transforms.results.reader import read_scans
from deepsift.transforms.sources import links

_TICK = timedelta(microseconds=1)


class Scanned(NamedTuple):
    uri: str
    source_version: str
    content_sha256: str | None
    scanned_at: datetime

    @property
    def identity(self) -> str:
        return identity(self.uri, self.source_version, self.content_sha256)


class Ruling(NamedTuple):
    decision: str | None  # None withdraws one
    untouched: tuple[str, ...]
    note: str
    reviewer: str
    names_bytes: bool  # and not only a URI, which may hold others by now


@dataclass
class Imported:
    decisions: int = 0
    notes: int = 0
    unchanged: int = 0
    replaced: list[str] = field(default_factory=list)  # URIs whose decision was made on an earlier version


class Importer:
    def __init__(self, output: str) -> None:
        self._output = output
        scans = read_scans(output, [*UPLOAD_KEYS, "content_sha256"])
        self._scans = scans.take(np.argsort(~is_current(scans), kind="stable")).select(Scanned._fields).combine_chunks()
        self._rows: dict[str, list[int]] = collections.defaultdict(list)
        for row, uri in enumerate(self._scans["uri"].to_pylist()):
            for name in {uri, links.without_version(uri)}:
                self._rows[name].append(row)
        self._log: dict[str, list[Decision]] = collections.defaultdict(list)  # by URI and by hash
        for entry in (Decision(**row) for row in read_decisions(output).to_pylist()):
            for name in filter(None, (entry.uri, entry.content_sha256)):
                self._log[name].append(entry)

    def rows_named(self, name: str) -> list[Scanned]:
        """The current one first."""
        columns = self._scans.columns
        return [Scanned(*(column[row].as_py() for column in columns)) for row in self._rows.get(name, ())]

    def store(self, rulings: Sequence[tuple[Scanned, Ruling]]) -> Imported:
        done, entries, scanned_at = Imported(), [], []
        now = datetime.now(UTC) - len(rulings) * _TICK
        for row, ruling in rulings:
            history = self._history(row)
            held = holding(history)
            is_new = (ruling.decision, ruling.untouched) != _said(held)
            note = "" if ruling.note in "\n".join(dict.fromkeys(e.note for e in history if e.note)) else ruling.note
            if is_new and not ruling.names_bytes and self._was_for_other_bytes(row, ruling, history):
                done.replaced.append(row.uri)
            elif is_new or note:
                now += _TICK  # its time tells one entry from another
                entry = Decision(
                    uri=row.uri,
                    source_version=row.source_version,
                    content_sha256=row.content_sha256,
                    decision=ruling.decision,
                    note=note,
                    untouched=list(ruling.untouched),
                    in_sample=bool(held and held.in_sample and ruling.decision),
                    decided_at=max(now, history[-1].decided_at + _TICK) if history else now,
                    reviewer=ruling.reviewer,
                    is_note=not is_new,
                )
                self._log[row.content_sha256 or row.uri].append(entry)
                entries.append(entry)
                scanned_at.append(row.scanned_at)
            else:
                done.unchanged += 1
        stored = add_decisions(self._output, entries, scanned_at) if entries else []
        done.decisions, done.notes = sum(not entry.is_note for entry in stored), sum(bool(e.note) for e in stored)
        keep_missing_fingerprints(self._output)
        return done

    def _history(self, row: Scanned) -> list[Decision]:
        own = (entry for entry in self._log.get(row.uri, ()) if entry.source_version == row.source_version)
        return once_each([*own, *self._log.get(row.content_sha256 or "", ())])

    def _was_for_other_bytes(self, row: Scanned, ruling: Ruling, history: list[Decision]) -> bool:
        """A table that is imported again must not pass a decision on to whatever has replaced its upload."""
        own = {entry.decided_at for entry in history}
        earlier = (entry for entry in self._log.get(row.uri, ()) if entry.decided_at not in own)
        return any(entry.decision == ruling.decision for entry in earlier)


def _said(entry: Decision | None) -> tuple[str | None, tuple[str, ...]]:
    return (entry.decision, tuple(sorted(entry.untouched))) if entry else (None, ())
