"""Moderators' decisions, kept beside the results as a log of Parquet files. The newest row of an upload holds."""

import contextlib
import io
import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from datetime import datetime
from enum import StrEnum

import pyarrow as pa
import pyarrow.parquet as pq

from deepsift.transforms.output_names import DECISIONS
from deepsift.transforms.results.files import ResultsError
from deepsift.transforms.results.layout import new_file
from deepsift.transforms.results.tombstones import Erasures, obeying_erasures
from deepsift.transforms.sources import storage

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
    untouched: list[str] = field(default_factory=list)  # the branches in which a forgery is genuine
    in_sample: bool = False  # whether it was drawn at random, and not for its score
    decided_at: datetime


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
    }
)


def decision_files(output: str) -> list[str]:
    return storage.list_names(f"{output}/{DECISIONS}", ".parquet")


def read_decision_file(uri: str) -> pa.Table:
    try:
        return pq.ParquetFile(pa.BufferReader(storage.read_bytes(uri))).read(use_threads=False).cast(DECISION_SCHEMA)
    except ValueError as error:
        raise ResultsError(f"{uri} is damaged or holds no decisions ({error}); move it out of the folder") from error


def write_decision_file(uri: str, table: pa.Table) -> None:
    content = io.BytesIO()
    pq.write_table(table, content, compression="zstd", store_schema=False)
    storage.write_atomically(uri, content.getvalue())


def read_decisions(output: str) -> pa.Table:
    """The whole log, oldest first."""
    return pa.concat_tables([DECISION_SCHEMA.empty_table(), *read_decision_files(output).values()]).sort_by(
        "decided_at"
    )


def add_decisions(output: str, decisions: Sequence[Decision], scanned_at: Sequence[datetime]) -> list[Decision]:
    """Store those whose upload is not erased, and give them. Each was made on a row that was `scanned_at` some time.

    Each call writes a file of its own, so no writer overwrites another.
    """
    folder, table = f"{output}/{DECISIONS}", pa.Table.from_pylist([asdict(row) for row in decisions], DECISION_SCHEMA)
    with obeying_erasures(output) as erasures:
        is_kept = ~erasures.cover(table.append_column("scanned_at", pa.array(scanned_at)))
        if is_kept.any():
            write_decision_file(new_file(folder), table.filter(is_kept))
        if len(decision_files(output)) > _MOST_FILES:
            _merge(output, new_file(folder), erasures)
    return list(itertools.compress(decisions, is_kept))


def _merge(output: str, merged: str, erasures: Erasures) -> None:
    parts = read_decision_files(output)
    log = pa.concat_tables([DECISION_SCHEMA.empty_table(), *parts.values()])
    write_decision_file(merged, erasures.spared(log, "decided_at"))
    # If a part has gone meanwhile, rows of it may have been erased, and the merged file would bring them back.
    for uri in parts if parts.keys() <= set(decision_files(output)) else [merged]:
        storage.delete(uri)


def read_decision_files(output: str) -> dict[str, pa.Table]:
    """A merge writes before it deletes, so listing again finds the rows of a file that vanished."""
    seen: set[str] = set()
    tables = {}
    while new := [uri for uri in decision_files(output) if uri not in seen]:
        seen.update(new)
        for uri in new:
            with contextlib.suppress(FileNotFoundError):
                tables[uri] = read_decision_file(uri)
    return tables
