"""Erasing uploads from every file of a results folder.

A compaction or a rescoring may hold rows that are being erased, and write them back. So an erasure first leaves a
tombstone, and whatever rewrites rows obeys the tombstones before and after its work. A tombstone holds only hashes,
and is deleted after a day.
"""

import collections
import contextlib
import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.transforms.arrays import Array
from deepsift.transforms.output_names import DECISIONS, DEFERRED, ERASURES, OUTBOX, REJECTED
from deepsift.transforms.results.decisions import decision_files, read_decision_file, write_decision_file
from deepsift.transforms.results.files import read_file, write_file
from deepsift.transforms.results.layout import new_file, partitions
from deepsift.transforms.results.notes import read_notes
from deepsift.transforms.results.reader import read_files
from deepsift.transforms.sources import storage

_KEPT = timedelta(days=1)
_NEVER, _ALWAYS = -np.inf, np.inf


@dataclass
class _Tombstones:
    """Up to which time, in seconds since 1970, things are erased."""

    by_digest: dict[str, float] = field(default_factory=dict)  # of a URI or an attribute
    everything: float = _NEVER

    def add(self, digests: Iterable[str], until: float) -> None:
        self.by_digest |= {digest: max(until, self.by_digest.get(digest, _NEVER)) for digest in digests}

    def until(self, *name: str) -> float:
        return self.by_digest.get(_digest(*name), _NEVER)

    def cover(self, table: pa.Table, time_column: str) -> Array:
        until = np.full(len(table), self.everything)
        if self.by_digest:
            until = np.maximum(until, [self.until(uri) for uri in table["uri"].to_pylist()])
        if self.by_digest and "attributes" in table.column_names:
            rows, keys, values = _attributes(table)
            np.maximum.at(until, rows, list(map(self.until, keys.to_pylist(), values.to_pylist())))
        return np.asarray(table[time_column].cast(pa.int64()).to_numpy() / 1e6 <= until)


def forget(
    output: str,
    uris: Iterable[str] = (),
    attributes: Sequence[tuple[str, str]] = (),
    before: datetime | None = None,
) -> collections.Counter[str]:
    """Erase the uploads at these URIs or with one of these attributes, and whatever was made `before` a time.

    Gives the number of things that were removed, by their kind.
    """
    digests = {*map(_digest, uris), *(_digest(*pair) for pair in attributes)}
    digests.update(map(_digest, _uris_with(output, attributes) if attributes else ()))
    own = f"{output}/{ERASURES}/{uuid.uuid4().hex}.json"
    tombstone = {"made_at": _now(), "before": before and before.timestamp(), "digests": sorted(digests)}
    storage.write_atomically(own, json.dumps(tombstone).encode())
    return _obey(output, regardless_of_time=lambda uri: uri == own)


@contextlib.contextmanager
def obeying_erasures(output: str) -> Iterator[None]:
    """Around work that reads rows and writes them anew. It also completes an erasure that was killed."""
    earlier = set(_tombstone_files(output))
    if earlier:
        _obey(output, regardless_of_time=lambda _: False)
    try:
        yield
    finally:
        if set(_tombstone_files(output)) - earlier:
            _obey(output, regardless_of_time=lambda uri: uri not in earlier)


def _obey(output: str, regardless_of_time: Callable[[str], bool]) -> collections.Counter[str]:
    """Repeats until a pass finds nothing, since two erasures of one file each write back the other's rows."""
    removed: collections.Counter[str] = collections.Counter()
    while True:
        tombstones, expired = _read_tombstones(output, regardless_of_time)
        found = (
            _erase_notes(output, tombstones) + _erase_decisions(output, tombstones) + _erase_rows(output, tombstones)
        )
        removed += found
        if not found:
            break
    for folder in [*partitions(output), *(f"{output}/{name}" for name in (DECISIONS, DEFERRED, OUTBOX, REJECTED))]:
        storage.delete_abandoned_writes(folder)
    for uri in expired:
        storage.delete(uri)
    return removed


def _erase_rows(output: str, tombstones: _Tombstones) -> collections.Counter[str]:
    rows = 0
    for uri, keys in read_files(output, ["uri", "attributes", "scanned_at"]):
        rows += _rewrite(uri, tombstones.cover(keys, "scanned_at"), read_file, write_file)
    return collections.Counter({"row": rows})


def _erase_decisions(output: str, tombstones: _Tombstones) -> collections.Counter[str]:
    rows = 0
    for uri in decision_files(output):
        try:
            is_erased = tombstones.cover(read_decision_file(uri), "decided_at")
        except FileNotFoundError:  # merged into a file that this listing lacks
            return collections.Counter({"decision": rows}) + _erase_decisions(output, tombstones)
        rows += _rewrite(uri, is_erased, read_decision_file, write_decision_file)
    return collections.Counter({"decision": rows})


def _erase_notes(output: str, tombstones: _Tombstones) -> collections.Counter[str]:
    removed: collections.Counter[str] = collections.Counter()
    for note in read_notes(output):
        names = [(note.uri,), *note.attributes.items()]
        if note.made_at.timestamp() <= max(tombstones.everything, *(tombstones.until(*name) for name in names)):
            storage.delete(note.file)
            removed[note.kind] += 1
    return removed


def _rewrite(
    uri: str, is_erased: Array, read: Callable[[str], pa.Table], write: Callable[[str, pa.Table], None]
) -> int:
    """As in compaction, the rows that stay are stored under a later name before their file goes."""
    if not is_erased.any():
        return 0
    try:
        kept = read(uri).filter(~is_erased)
    except FileNotFoundError:  # just merged; that they are counted makes for another pass, which finds them
        return int(is_erased.sum())
    if len(kept):
        write(new_file(os.path.dirname(uri), after=uri), kept)
    storage.delete(uri)
    return int(is_erased.sum())


def _uris_with(output: str, attributes: Sequence[tuple[str, str]]) -> Iterator[str]:
    """Decisions and earlier rows of an upload may lack its attributes."""
    yield from (note.uri for note in read_notes(output) if note.uri and note.attributes.items() & attributes)
    for _, table in read_files(output, ["uri", "attributes"]):
        rows, keys, values = _attributes(table)
        for key, value in attributes:
            is_match = pc.and_(pc.equal(keys, key), pc.equal(values, value))
            yield from table["uri"].take(rows[is_match.to_numpy(zero_copy_only=False)]).to_pylist()


def _attributes(table: pa.Table) -> tuple[Array, pa.Array, pa.Array]:
    """The row, key and value of each."""
    lists = table["attributes"].combine_chunks()
    return pc.list_parent_indices(lists).to_numpy(), *lists.flatten().flatten()


def _read_tombstones(output: str, regardless_of_time: Callable[[str], bool]) -> tuple[_Tombstones, list[str]]:
    """An earlier tombstone spares what was scanned after it. Also gives the files of those that have expired."""
    tombstones, expired = _Tombstones(), []
    for uri in _tombstone_files(output):
        with contextlib.suppress(FileNotFoundError):
            stored = json.loads(storage.read_bytes(uri))
            tombstones.add(stored["digests"], _ALWAYS if regardless_of_time(uri) else stored["made_at"])
            tombstones.everything = max(tombstones.everything, stored["before"] or _NEVER)
            expired += [uri] * (stored["made_at"] < _now() - _KEPT.total_seconds())
    return tombstones, expired


def _tombstone_files(output: str) -> list[str]:
    return storage.list_names(f"{output}/{ERASURES}", ".json")


def _digest(*name: str) -> str:
    return hashlib.sha256("\0".join(name).encode(errors="backslashreplace")).hexdigest()[:24]


def _now() -> float:
    return datetime.now(UTC).timestamp()
