"""The few columns of every row that a queue needs, held in memory and kept up with the results folder."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from deepsift.pipelines.report.near_copies import with_ranks
from deepsift.transforms.common.arrays import Array
from deepsift.transforms.common.record import SCHEMA, Record, from_table
from deepsift.transforms.results.current import UPLOAD_KEYS, is_current
from deepsift.transforms.results.files import ResultsError, read_file
from deepsift.transforms.results.layout import result_files
from deepsift.transforms.results.matches import are_known_forgeries

_COLUMNS = [*UPLOAD_KEYS, "status", "score", "reasons", "media_type", "attributes", "content_sha256", "facts"]
_READERS = 4
_FIRST_ROUND_SECONDS = 1.0
_POLL_SECONDS = 2.0


class Snapshot:
    """The current row of each upload at one moment. Uploads with the same bytes are one item."""

    def __init__(self, stored: pa.Table, files: Sequence[str]) -> None:
        self.rows, self._files = _current(stored), files
        encoded = pc.coalesce(self.rows["content_sha256"], self.rows["scan_id"]).combine_chunks().dictionary_encode()
        self.keys: pa.Array = encoded.dictionary  # of each item
        self.items: Array = encoded.indices.to_numpy()  # of each row
        self.copies: Array = np.bincount(self.items)  # of each item
        self.scores: Array = self.rows["score"].fill_null(-1).to_numpy()  # of each row
        self.is_known: Array = are_known_forgeries(self.rows)  # of each row
        self._ranks = self.rows["rank"].to_numpy()
        self._most_suspect_first = np.argsort(-self._ranks, kind="stable")

    def leading_rows(self, is_wanted: Array) -> Array:
        """The most suspect wanted row of each item that has one, the most suspect first."""
        rows = self._most_suspect_first[is_wanted[self._most_suspect_first]]
        places, first = np.arange(len(rows)), np.full(len(self.keys), len(rows))
        np.minimum.at(first, self.items[rows], places)
        return np.asarray(rows[first[self.items[rows]] == places])

    def rows_of(self, key: str) -> Array:
        """An item's copies, the most suspect first."""
        rows = np.flatnonzero(self.items == pc.index(self.keys, key).as_py())
        return rows[np.argsort(-self._ranks[rows], kind="stable")]

    def key_of(self, uri: str, version: str) -> str | None:
        row = pc.index(self.rows["uri"], uri).as_py()
        is_there = row >= 0 and self.rows["source_version"][row].as_py() == version
        return str(self.keys[self.items[row]].as_py()) if is_there else None

    def read(self, rows: Array, columns: list[str]) -> pa.Table:
        """More columns of these rows, in their order."""
        files, positions = (self.rows[name].take(rows).to_numpy() for name in ("file", "position"))
        tables = [SCHEMA.empty_table().select(columns)]
        for file in np.unique(files):
            tables.append(read_file(self._files[file], columns).select(columns).take(positions[files == file]))
        return pa.concat_tables(tables).take(np.argsort(np.argsort(files, kind="stable")))

    def record(self, row: int) -> Record:
        file, position = (self.rows[name][row].as_py() for name in ("file", "position"))
        return from_table(read_file(self._files[file], row=position))[0]

    @cached_property
    def item_scores(self) -> Array:
        """The highest of each item's copies."""
        scores = np.full(len(self.keys), -1.0)
        np.maximum.at(scores, self.items, self.scores)
        return scores

    @cached_property
    def reasons(self) -> list[str]:
        return sorted(pc.list_flatten(self.rows["reasons"]).unique().to_pylist())


class Index:
    def __init__(self, output: str) -> None:
        self._output, self._lock = output, threading.Lock()
        self._files: list[str] = []  # every one that was ever read, by the number that its rows carry
        self._read: dict[str, int] = {}
        self._stored = _numbered(with_ranks(SCHEMA.empty_table().select(_COLUMNS)), 0)
        self.snapshot = Snapshot(self._stored, self._files)
        self.problem: str | None = None
        self.is_reading = True  # whether the snapshot lacks files that there was no time for

    def refresh(self, seconds: float = np.inf) -> None:
        """Drop the rows of files that were rewritten, and read new files for about so long, the newest first."""
        with self._lock, ThreadPoolExecutor(_READERS) as pool:
            listed, deadline = result_files(self._output), time.monotonic() + seconds
            gone = [self._read.pop(uri) for uri in self._read.keys() - set(listed)]
            unread, self.problem = [uri for uri in listed if uri not in self._read], None
            tables: list[pa.Table] = []
            while unread and (not tables or time.monotonic() < deadline):
                batch = [unread.pop() for _ in range(min(_READERS, len(unread)))]
                for uri, table in zip(batch, pool.map(self._read_file, batch), strict=True):
                    if table is not None:
                        self._read[uri] = len(self._files)
                        self._files.append(uri)
                        tables.append(_numbered(table, self._read[uri]))
            if gone:
                self._stored = self._stored.filter(~pc.field("file").isin(gone))
            if gone or tables:
                self._stored = pa.concat_tables([self._stored, *tables]).combine_chunks()
                self.snapshot = Snapshot(self._stored, self._files)
            self.is_reading = bool(unread)

    def follow(self, stop: threading.Event) -> None:
        """A large folder is read in ever longer rounds, so that the page has rows to show at once."""
        seconds, pause = _FIRST_ROUND_SECONDS, 0.0
        while not stop.wait(pause):
            started = time.monotonic()
            try:
                self.refresh(seconds)
            except OSError as error:
                self.problem = f"The results cannot be listed: {error}"
            seconds = min(4 * seconds, 60)
            is_behind = self.is_reading and not self.problem
            pause = 0 if is_behind else max(_POLL_SECONDS, 3 * min(time.monotonic() - started, 3))

    def _read_file(self, uri: str) -> pa.Table | None:
        try:
            return with_ranks(read_file(uri, _COLUMNS).select(_COLUMNS))
        except FileNotFoundError:  # rewritten, so the next listing has its rows
            return None
        except (ResultsError, OSError) as error:
            self.problem = f"Some rows are missing: {error}"
            return None


def _numbered(table: pa.Table, file: int) -> pa.Table:
    table = table.append_column("file", pa.array(np.full(len(table), file, np.int32)))
    return table.append_column("position", pa.array(np.arange(len(table), dtype=np.int32)))


def _current(stored: pa.Table) -> pa.Table:
    """Most uploads have one row, and only the others need sorting out."""
    uploads = stored["uri"].combine_chunks().dictionary_encode().indices.to_numpy()
    is_kept = np.bincount(uploads)[uploads] == 1
    if is_kept.all():
        return stored
    is_kept[~is_kept] = is_current(stored.select(UPLOAD_KEYS).filter(~is_kept))
    return stored.filter(is_kept)
