"""Finding stored records by their ids, without holding the rows of a whole folder."""

import collections
import contextlib
import threading
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from deepsift.transforms.common.record import Record, from_table
from deepsift.transforms.results.current import SCAN_KEYS, is_newest
from deepsift.transforms.results.files import read_file
from deepsift.transforms.results.reader import read_files


class StoredRecords:
    """Threads may share one."""

    def __init__(self, output: str) -> None:
        self._output, self._lock = output, threading.Lock()
        self._files: dict[str, str] = {}  # that hold the newest row of each id

    def first_of_each(self, choices: Sequence[Sequence[str]]) -> list[Record]:
        """For each list of ids, the record of the first that is stored."""
        with self._lock:
            for is_stale in (False, True, True):  # files are merged while a job runs
                if is_stale:
                    self._files = self._index()
                ids = [next(filter(self._files.__contains__, scan_ids), "") for scan_ids in choices]
                if all(ids) and len(found := self._read(ids)) == len(set(ids)):
                    return [found[scan_id] for scan_id in ids]
        raise OSError(f"rows were removed from {self._output} while the job ran")

    def _index(self) -> dict[str, str]:
        files, tables = [], []
        for file, keys in read_files(self._output, SCAN_KEYS):
            files += [file] * len(keys)
            tables.append(keys)
        if not tables:
            return {}
        keys = pa.concat_tables(tables)
        rows = zip(keys["scan_id"].to_pylist(), files, is_newest(keys), strict=True)
        return {scan_id: file for scan_id, file, wins in rows if wins}

    def _read(self, ids: Iterable[str]) -> dict[str, Record]:
        by_file = collections.defaultdict(list)
        for scan_id in ids:
            by_file[self._files[scan_id]].append(scan_id)
        found: dict[str, Record] = {}
        for file, wanted in by_file.items():
            with contextlib.suppress(FileNotFoundError):
                rows = read_file(file).filter(pc.field("scan_id").isin(wanted)).sort_by("scanned_at")
                found |= {record.scan_id: record for record in from_table(rows)}
        return found
