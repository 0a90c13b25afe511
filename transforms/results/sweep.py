"""One pass over a results folder that removes whatever its tombstones cover."""

import collections
import os
from collections.abc import Callable, Iterable

import pyarrow as pa

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.output_names import BESIDE_ROWS
from deepsift.transforms.results.decided_fingerprints import (
    fingerprint_files,
    read_fingerprint_file,
    read_head,
    write_fingerprint_file,
)
from deepsift.transforms.results.decisions import (
    read_decision_file,
    read_decision_files,
    read_each,
    write_decision_file,
)
from deepsift.transforms.results.files import read_file, write_file
from deepsift.transforms.results.later_attributes import attribute_files
from deepsift.transforms.results.layout import new_file, partitions
from deepsift.transforms.results.leases import delete_abandoned_leases
from deepsift.transforms.results.matches import rows_naming, without_names
from deepsift.transforms.results.notes import read_notes
from deepsift.transforms.results.outbox import remove_erased_names
from deepsift.transforms.results.reader import read_files
from deepsift.transforms.results.spool import delete_leftovers
from deepsift.transforms.results.tombstones import (
    KEYS,
    Erasures,
    Tombstone,
    delete_expired,
    obeying_erasures,
    read_erasures,
)
from deepsift.transforms.sources import storage


def sweep(output: str, own: Iterable[Tombstone] = ()) -> collections.Counter[str]:
    """Gives what it removed, by kind. It also finishes an erasure that was killed, or one by release 0.2.0."""
    erasures = Erasures([*read_erasures(output).tombstones, *own])
    removed: collections.Counter[str] = collections.Counter()
    if erasures.tombstones:
        for note in read_notes(output):
            if erasures.cover(note.keys).any():
                for file in filter(None, [note.media, note.file]):
                    storage.delete(file)
                removed[note.kind] += 1
        removed["decision"] = remove_decisions(output, lambda log: erasures.cover(log, "decided_at"))
        remove_erased_names(output, erasures)
        for uri, head in read_each(lambda: fingerprint_files(output), _fingerprint_keys).items():
            _rewrite(output, uri, erasures.cover(head), "scanned_at", read_fingerprint_file, write_fingerprint_file)
        for uri, keys in read_files(output, KEYS, list_files=attribute_files):
            removed["attribute set"] += _rewrite(output, uri, erasures.cover(keys), "scanned_at", read_file, write_file)
        for uri, keys in read_files(output, [*KEYS, "facts"]):
            named = rows_naming(keys, erasures.cover_match)
            removed["row"] += _rewrite(output, uri, erasures.cover(keys), "scanned_at", read_file, write_file, named)
        delete_expired(output, unsalted_too=True)
    beside = (f"{output}/{name}" for name in BESIDE_ROWS)
    for folder in [*partitions(output), *beside]:
        storage.delete_abandoned_writes(folder)
    delete_abandoned_leases(output)
    delete_leftovers(output)
    return +removed


def remove_decisions(output: str, is_erased: Callable[[pa.Table], Array]) -> int:
    return sum(
        _rewrite(output, uri, is_erased(log), "decided_at", read_decision_file, write_decision_file)
        for uri, log in read_decision_files(output, read_decision_file).items()
    )


def _fingerprint_keys(uri: str) -> pa.Table:
    return read_head(uri).select(["uri", "source_version", "scanned_at"])


def _rewrite(
    output: str,
    uri: str,
    is_erased: Array,
    time_column: str,
    read: Callable[[str], pa.Table],
    write: Callable[[str, pa.Table], None],
    names_erased: Array | None = None,
) -> int:
    """As in compaction, the rows that stay are stored under a later name before their file goes."""
    if is_erased.any() or (names_erased is not None and names_erased.any()):
        try:
            rest = (read(uri) if names_erased is None else without_names(read(uri), names_erased)).filter(~is_erased)
        except FileNotFoundError:  # just merged, and the merge obeyed the tombstones
            return int(is_erased.sum())
        with obeying_erasures(output) as others:
            if len(kept := others.spared(rest, time_column)):
                write(new_file(os.path.dirname(uri), after=uri), kept)
        storage.delete(uri)
    return int(is_erased.sum())
