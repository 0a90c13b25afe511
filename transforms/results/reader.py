"""Reading a results folder, also while it is being written or compacted."""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import SCHEMA, Status
from deepsift.transforms.results.current import SCAN_KEYS, UPLOAD_KEYS, is_current, is_newest, is_of_newest_version
from deepsift.transforms.results.files import read_file
from deepsift.transforms.results.layout import result_files, written_ns
from deepsift.transforms.sources import storage

_FILES_AT_ONCE = 512
_REMOTE_THREADS = 16


def read_results(output: str | os.PathLike[str], columns: Sequence[str] | None = None) -> pa.Table:
    """The current row of each upload under `output`."""
    return _read(storage.absolute(output), columns, UPLOAD_KEYS, is_current)


def read_scans(output: str, columns: Sequence[str] | None = None) -> pa.Table:
    """The newest row of each `scan_id`, so also those of earlier versions, other weights and narrowed scans."""
    return _read(output, columns, SCAN_KEYS, is_newest)


def finished_ids(output: str, *, retry_failed: bool = False, before: datetime | None = None) -> set[str]:
    table = read_scans(output, ["scan_id", "status", "scanned_at", "uri", "source_version", "uploaded_at"])
    if before:
        table = table.filter(pc.field("scanned_at") < before)
    # In S3 the same bytes are the same version. If they come back after others, only a new row makes them current.
    if (is_in_s3 := pc.starts_with(table["uri"], storage.S3).to_numpy()).any():
        table = table.filter(~is_in_s3 | is_of_newest_version(table))
    if retry_failed:
        table = table.filter(pc.field("status") != Status.FAILED.value)
    return set(table["scan_id"].to_pylist())


def read_files(
    output: str,
    columns: Sequence[str] | None,
    since_ns: int = 0,
    list_files: Callable[[str], list[str]] = result_files,
    read: Callable[[str, Sequence[str] | None], pa.Table] = read_file,
) -> Iterator[tuple[str, pa.Table]]:
    """Each file that was written since a time, with its rows. These include every row stored before the call.

    A rewrite stores its new file before it deletes the old ones, so a later listing has the rows of any file that
    vanished. Files that merely arrive are no reason to go on, or reading beside a busy stream would never end.
    """
    seen: set[str] = set()

    def read_if_there(uri: str) -> pa.Table | None:
        try:
            return read(uri, columns)
        except FileNotFoundError:
            return None

    with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
        each = pool.map if storage.is_remote(output) else map
        listings_due = 2  # a listing that overlaps a rewrite can miss both the old files and the new one
        while listings_due:
            listings_due -= 1
            new = [uri for uri in list_files(output) if uri not in seen and written_ns(uri) >= since_ns]
            seen.update(new)
            for start in range(0, len(new), _FILES_AT_ONCE):
                uris = new[start : start + _FILES_AT_ONCE]
                for uri, table in zip(uris, each(read_if_there, uris), strict=True):
                    if table is None:
                        listings_due = 1
                    else:
                        yield uri, table


def _read(output: str, columns: Sequence[str] | None, keys: list[str], wins: Callable[[pa.Table], Array]) -> pa.Table:
    wanted = list(columns or SCHEMA.names)
    needed = list(dict.fromkeys([*wanted, *keys]))
    chunks, files = [SCHEMA.empty_table().select(needed)], read_files(output, needed)
    while tables := [table for _, table in itertools.islice(files, _FILES_AT_ONCE)]:
        chunks.append(pa.concat_tables(tables).select(needed).combine_chunks())
    table = pa.concat_tables(chunks)
    is_kept = wins(table)
    return table.select(wanted) if is_kept.all() else table.select(wanted).filter(is_kept)
