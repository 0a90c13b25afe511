"""The fingerprints of decided uploads, copied from their rows so that a worker need not read any.

A file holds the length of its head, the head as Parquet, and the fingerprints end to end. A worker reads only the
heads, which have the search keys, and then the few fingerprints that a search finds. No file is ever changed.
"""

import contextlib
import io
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from deepsift.transforms.common.output_names import FINGERPRINTS
from deepsift.transforms.common.record import SCHEMA
from deepsift.transforms.fingerprints.index import search_keys
from deepsift.transforms.results.decisions import identities, read_decisions, read_each, versions
from deepsift.transforms.results.files import ResultsError, read_file
from deepsift.transforms.results.layout import new_file
from deepsift.transforms.results.reader import read_files
from deepsift.transforms.results.standing import NAMES, Standings
from deepsift.transforms.results.tombstones import obeying_erasures
from deepsift.transforms.sources import storage

ROW_COLUMNS = [*NAMES, "scanned_at", "segments", "fingerprint"]

_SMALL, _FULL = ".small", ".full"
_FULL_BYTES = 2**24
_MOST_SMALL_FILES = 30  # then they are merged
_LENGTH_BYTES = 8


def fingerprint_files(output: str) -> list[str]:
    return [uri for uri in storage.list_names(f"{output}/{FINGERPRINTS}") if uri.endswith((_SMALL, _FULL))]


def is_small(uri: str) -> bool:
    return uri.endswith(_SMALL)


def read_head(uri: str) -> pa.Table:
    """Every column but the fingerprint, and the `start` and `end` of that in the file."""
    with _naming_damage(uri):
        start = _LENGTH_BYTES + int.from_bytes(read_range(uri, 0, _LENGTH_BYTES), "little")
        content = pa.BufferReader(read_range(uri, _LENGTH_BYTES, min(start, 2**31)))
        head = pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
        ends = start + head["length"].to_numpy().cumsum(dtype=np.int64)
        return head.append_column("start", pc.subtract(ends, head["length"])).append_column("end", pa.array(ends))


def read_range(uri: str, start: int, end: int) -> bytes:
    return bytes(storage.filesystem(uri).cat_file(uri, start=start, end=end))


def read_fingerprint_file(uri: str) -> pa.Table:
    head, content = read_head(uri), storage.read_bytes(uri)
    places = zip(head["start"].to_pylist(), head["end"].to_pylist(), strict=True)
    fingerprints = pa.array([content[start:end] for start, end in places], pa.binary())
    return head.append_column("fingerprint", fingerprints).select([*ROW_COLUMNS, "keys"])


def write_fingerprint_file(name: str, table: pa.Table) -> None:
    """Under this name, with an ending that says whether the file is worth merging."""
    head = io.BytesIO()
    described = table.drop_columns("fingerprint").append_column("length", pc.binary_length(table["fingerprint"]))
    pq.write_table(described, head, compression="zstd", store_schema=False, write_page_checksum=True)
    parts = [head.tell().to_bytes(_LENGTH_BYTES, "little"), head.getvalue(), *table["fingerprint"].to_pylist()]
    content = b"".join(parts)
    storage.write_atomically(name.rpartition(".")[0] + (_FULL if len(content) > _FULL_BYTES / 2 else _SMALL), content)


def keep_fingerprints(output: str, rows: Iterable[pa.Table]) -> None:
    """Of these rows, which have the `ROW_COLUMNS`."""
    waiting: list[pa.Table] = []
    for table in rows:
        for part in table.select(ROW_COLUMNS).filter(pc.field("fingerprint").is_valid()).to_batches(256):
            keys = pa.array(map(search_keys, part["fingerprint"].to_pylist()), pa.binary())
            waiting.append(pa.table(part).append_column("keys", keys))
            if sum(each.nbytes for each in waiting) >= _FULL_BYTES:
                _write(output, waiting)
                waiting = []
    _write(output, waiting)
    if len(small := list(filter(is_small, fingerprint_files(output)))) > _MOST_SMALL_FILES:
        _write(output, [], merged=small)


def keep_missing_fingerprints(output: str) -> None:
    """Of the decided uploads that have none here yet, from any row of the same bytes. A full scan's is preferred."""
    log = read_decisions(output)
    heads = read_each(lambda: fingerprint_files(output), lambda uri: read_head(uri).select(NAMES)).values()
    decided = Standings([log], heads).seen()
    kept = pa.chunked_array([chunk for head in heads for chunk in identities(head).chunks], pa.string())
    if missing := set(decided.filter(pc.invert(pc.is_in(decided, kept))).to_pylist()):
        keep_fingerprints(output, _rows_of(output, missing))


def _rows_of(output: str, missing: set[str]) -> Iterator[pa.Table]:
    wanted, columns = pa.array(missing, pa.string()), [*ROW_COLUMNS, "scope"]
    narrowed = [SCHEMA.empty_table().select(columns)]

    def taken(rows: pa.Table) -> pa.Table:
        places = []
        for place, names in enumerate(zip(identities(rows).to_pylist(), versions(rows).to_pylist(), strict=True)):
            if not missing.isdisjoint(names):
                missing.difference_update(names)
                places.append(place)
        return rows.take(pa.array(places, pa.int64()))

    def read_wanted(uri: str, _columns: object) -> pa.Table:
        names = read_file(uri, NAMES)
        is_wanted = pc.or_(pc.is_in(identities(names), wanted), pc.is_in(versions(names), wanted))
        return read_file(uri, columns).select(columns).filter(is_wanted) if pc.any(is_wanted).as_py() else narrowed[0]

    for _, found in read_files(output, None, read=read_wanted):
        if len(rows := found.filter(pc.field("fingerprint").is_valid())):
            narrowed.append(rows.filter(pc.field("scope").is_valid()))
            yield taken(rows.filter(pc.field("scope").is_null()))
    yield taken(pa.concat_tables(narrowed))


def _write(output: str, tables: list[pa.Table], merged: Iterable[str] = ()) -> None:
    """The files that are `merged` go once their rows are in the new one."""
    if not (tables or merged):
        return
    with obeying_erasures(output) as erasures:
        parts = read_each(lambda: list(merged), read_fingerprint_file)
        if tables := [*tables, *parts.values()]:
            table = erasures.spared(pa.concat_tables(tables))
            of_row = identities(table).combine_chunks().dictionary_encode().indices.to_numpy()
            if len(table):
                once = np.unique(of_row, return_index=True)[1]
                write_fingerprint_file(new_file(f"{output}/{FINGERPRINTS}"), table.take(once))
        for uri in parts:
            storage.delete(uri)


@contextlib.contextmanager
def _naming_damage(uri: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError) as error:
        raise ResultsError(f"{uri} is damaged ({error}); delete it, and run `deepsift rescore`") from error
