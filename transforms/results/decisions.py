"""Moderators' decisions, kept beside the results as a log of Parquet files. No row is ever replaced."""

import contextlib
import io
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from deepsift.transforms.common.output_names import DECISIONS
from deepsift.transforms.common.record import Record
from deepsift.transforms.results.files import ResultsError
from deepsift.transforms.results.layout import new_file
from deepsift.transforms.results.tombstones import Erasures, obeying_erasures
from deepsift.transforms.sources import storage

T = TypeVar("T")

LONGEST_NOTE = 2000

_MOST_FILES = 50  # then they are merged, so that reading stays quick


class Choice(StrEnum):
    FORGED = "forged"
    GENUINE = "genuine"
    UNSURE = "unsure"


@dataclass(frozen=True, kw_only=True)
class Decision:
    """It names the upload and not a scan of it, so it outlives compaction, rescoring and other weights."""

    uri: str
    source_version: str
    content_sha256: str | None = None
    decision: str | None  # None withdraws the one before
    note: str = ""
    untouched: list[str] = field(default_factory=list)  # the detectors for which a forgery is genuine
    in_sample: bool = False  # whether it was drawn at random, and not for its score
    decided_at: datetime
    reviewer: str | None = None  # release 0.2.0 did not store it
    is_note: bool = False  # whether it only adds a note, and repeats the decision that holds
    is_along: bool = False  # whether the moderator saw a near copy of it, whose row has the same time


DECISION_SCHEMA = pa.schema(
    {
        "uri": pa.string(),
        "source_version": pa.string(),
        "content_sha256": pa.string(),
        "decision": pa.string(),
        "note": pa.string(),
        "untouched": pa.list_(pa.field("element", pa.string())),
        "in_sample": pa.bool_(),
        "decided_at": pa.timestamp("us", "UTC"),
        "reviewer": pa.string(),
        "is_note": pa.bool_(),
        "is_along": pa.bool_(),
    }
)


def identity(uri: str, source_version: str, content_sha256: str | None) -> str:
    """What a decision holds for: the bytes, or the version where their hash is unknown."""
    return content_sha256 or f"{uri}\0{source_version}"


def identities(table: pa.Table) -> pa.ChunkedArray:
    return pc.coalesce(table["content_sha256"], versions(table))


def versions(table: pa.Table) -> pa.ChunkedArray:
    return pc.binary_join_element_wise(table["uri"], table["source_version"], "\0")


def decision_files(output: str) -> list[str]:
    return storage.list_names(f"{output}/{DECISIONS}", ".parquet")


def read_decision_file(uri: str) -> pa.Table:
    try:
        log = pq.ParquetFile(pa.BufferReader(storage.read_bytes(uri))).read(use_threads=False)
        if "reviewer" not in log.column_names:
            log = log.append_column("reviewer", pa.nulls(len(log))).append_column("is_note", pa.repeat(False, len(log)))
        if "is_along" not in log.column_names:
            log = log.append_column("is_along", pa.repeat(False, len(log)))
        return log.cast(DECISION_SCHEMA)
    except ValueError as error:
        raise ResultsError(f"{uri} is damaged or holds no decisions ({error}); move it out of the folder") from error


def write_decision_file(uri: str, table: pa.Table) -> None:
    content = io.BytesIO()
    pq.write_table(table, content, compression="zstd", store_schema=False)
    storage.write_atomically(uri, content.getvalue())


def read_decisions(output: str) -> pa.Table:
    """The whole log, oldest first."""
    parts = read_decision_files(output, read_decision_file).values()
    return pa.concat_tables([DECISION_SCHEMA.empty_table(), *parts]).sort_by("decided_at")


def history_of(output: str, record: Record) -> list[Decision]:
    """What was said of this version of an upload, or of the same bytes under any name."""
    is_about = (pc.field("uri") == record.uri) & (pc.field("source_version") == record.source_version)
    if record.content_sha256:
        is_about |= pc.field("content_sha256") == record.content_sha256
    rows = [Decision(**row) for row in read_decisions(output).filter(is_about).to_pylist()]
    return once_each(sorted(rows, key=lambda row: row.uri == record.uri))


def once_each(rows: Iterable[Decision]) -> list[Decision]:
    """Oldest first. An entry has a row for each copy, and the last of those that kept its note stands for them."""
    entries = {row.decided_at: row for row in sorted(rows, key=lambda row: (row.decided_at, bool(row.note)))}
    return list(entries.values())


def holding(history: Sequence[Decision]) -> Decision | None:
    """The latest decision or withdrawal."""
    return next((entry for entry in reversed(history) if not entry.is_note), None)


def add_decisions(
    output: str,
    decisions: Sequence[Decision],
    scanned_at: Sequence[datetime],
    announce: Callable[[str, Sequence[Decision]], object] | None = None,
) -> list[Decision]:
    """Store those whose upload is not erased, and give them. Each was made on a row that was `scanned_at` some time.

    Each call writes a file of its own, so no writer overwrites another. `announce` is told of it beforehand.
    """
    folder, table = f"{output}/{DECISIONS}", pa.Table.from_pylist(list(map(vars, decisions)), DECISION_SCHEMA)
    with obeying_erasures(output) as erasures:
        is_kept = ~erasures.cover(table.append_column("scanned_at", pa.array(scanned_at)))
        if len(decision_files(output)) >= _MOST_FILES:
            _merge(output, new_file(folder), erasures)
        if kept := list(itertools.compress(decisions, is_kept)):
            file = new_file(folder)
            if announce:
                announce(file, kept)
            write_decision_file(file, table.filter(is_kept))
    return kept


def _merge(output: str, merged: str, erasures: Erasures) -> None:
    parts = read_decision_files(output, read_decision_file)
    log = pa.concat_tables([DECISION_SCHEMA.empty_table(), *parts.values()])
    write_decision_file(merged, erasures.spared(log, "decided_at"))
    # If a part has gone meanwhile, rows of it may have been erased, and the merged file would bring them back.
    for uri in parts if parts.keys() <= set(decision_files(output)) else [merged]:
        storage.delete(uri)


def read_decision_files(output: str, read: Callable[[str], T]) -> dict[str, T]:
    return read_each(lambda: decision_files(output), read)


def read_each(list_files: Callable[[], list[str]], read: Callable[[str], T]) -> dict[str, T]:
    """A merge writes before it deletes, so listing again finds the rows of a file that vanished."""
    seen: set[str] = set()
    tables = {}
    while new := [uri for uri in list_files() if uri not in seen]:
        seen.update(new)
        for uri in new:
            with contextlib.suppress(FileNotFoundError):
                tables[uri] = read(uri)
    return tables
