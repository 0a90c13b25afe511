"""Reading a results folder, also while it is being written or compacted."""

import itertools
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.transforms.arrays import Array
from deepsift.transforms.results.files import read_file
from deepsift.transforms.results.layout import result_files
from deepsift.transforms.results.record import SCHEMA, Status
from deepsift.transforms.sources import storage

KEY_COLUMNS = ["scan_id", "scanned_at"]

_FILES_AT_ONCE = 512
_GCS_THREADS = 16


def read_results(output: str | os.PathLike[str], columns: Sequence[str] | None = None) -> pa.Table:
    """The results under `output`, with the newest row of each `scan_id`."""
    wanted = list(columns or SCHEMA.names)
    needed = list(dict.fromkeys([*wanted, *KEY_COLUMNS]))
    chunks, files = [SCHEMA.empty_table().select(needed)], read_files(storage.absolute(output), needed)
    while tables := [table for _, table in itertools.islice(files, _FILES_AT_ONCE)]:
        chunks.append(pa.concat_tables(tables).select(needed).combine_chunks())
    table = pa.concat_tables(chunks)
    return table.filter(is_newest(table)).select(wanted)


def finished_ids(output: str, *, retry_failed: bool = False) -> set[str]:
    table = read_results(output, ["scan_id", "status"])
    if retry_failed:
        table = table.filter(pc.field("status") != Status.FAILED.value)
    return set(table["scan_id"].to_pylist())


def read_files(output: str, columns: Sequence[str] | None) -> Iterator[tuple[str, pa.Table]]:
    """Each file with its rows.

    Compaction writes a merged file before it deletes the parts. Listing again until nothing is new
    therefore finds the rows of any file that vanished.
    """
    seen: set[str] = set()

    def read_if_there(uri: str) -> pa.Table | None:
        try:
            return read_file(uri, columns)
        except FileNotFoundError:
            return None

    with ThreadPoolExecutor(_GCS_THREADS) as pool:
        each = pool.map if output.startswith(storage.GCS) else map
        while new := [uri for uri in result_files(output) if uri not in seen]:
            seen.update(new)
            for start in range(0, len(new), _FILES_AT_ONCE):
                uris = new[start : start + _FILES_AT_ONCE]
                yield from (
                    found for found in zip(uris, each(read_if_there, uris), strict=True) if found[1] is not None
                )


def is_newest(table: pa.Table, key: str = "scan_id") -> Array:
    """Which rows win. Of identical copies, the last in the table does."""
    order = pc.sort_indices(table, [(key, "ascending"), ("scanned_at", "ascending")])  # a stable sort
    keys = table[key].take(order)
    newest = np.ones(len(table), bool)
    if len(table) > 1:
        newest[order.to_numpy()[:-1]] = pc.not_equal(keys[:-1], keys[1:]).to_numpy()
    return newest
