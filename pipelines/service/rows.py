"""Finding a row by an id while other processes add, merge and erase rows. It holds 16 bytes for each."""

import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from deepsift.transforms.common.record import Record, from_table
from deepsift.transforms.results.files import read_file
from deepsift.transforms.results.layout import partition, result_files, written_ns
from deepsift.transforms.results.reader import read_files
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload

_ID_BYTES = 8
_COMMIT_SECONDS = 600  # after midnight, rows may still arrive in yesterday's partition


class Rows:
    """An id is a row's `scan_id` or its upload's key. Threads may share one."""

    def __init__(self, output: str) -> None:
        self._output, self._lock = output, threading.Lock()
        self._ids: dict[str, bytes] = {}  # by file: the start of both ids of each row
        self.refresh()

    def find(self, wanted: str) -> list[Record]:
        """The newest first."""
        with self._lock:
            self._ids |= self._read_new(_latest_files)
        while True:
            try:
                records = [from_table(read_file(file, row=row))[0] for file, row in self._places(wanted)]
            except FileNotFoundError:  # merged, or erased
                self.refresh()
            else:
                found = (each for each in records if wanted in _ids_of(each.scan_id, each.uri, each.source_version))
                return sorted(found, key=lambda record: record.scanned_at, reverse=True)

    def refresh(self) -> None:
        """Also the earlier days, which only a rewrite changes."""
        known, listed = set(self._ids), set()

        def list_files(output: str) -> list[str]:
            listed.update(files := result_files(output))
            return files

        new = self._read_new(list_files)
        with self._lock:
            self._ids = {file: ids for file, ids in self._ids.items() if file in listed or file not in known} | new

    def _read_new(self, list_files: Callable[[str], list[str]]) -> dict[str, bytes]:
        def new_files(output: str) -> list[str]:
            return [file for file in list_files(output) if file not in self._ids]

        return {
            file: b"".join(
                _start(each) for row in zip(*rows.to_pydict().values(), strict=True) for each in _ids_of(*row)
            )
            for file, rows in read_files(self._output, ["scan_id", "uri", "source_version"], list_files=new_files)
        }

    def _places(self, wanted: str) -> Iterator[tuple[str, int]]:
        start = _start(wanted)
        for file, ids in self._ids.copy().items():
            at = -1
            while (at := ids.find(start, at + 1)) >= 0:
                yield file, at // (2 * _ID_BYTES)


def _latest_files(output: str) -> list[str]:
    days = {datetime.fromtimestamp(time.time() - ago, UTC).date() for ago in (0, _COMMIT_SECONDS)}
    return [file for day in days for file in storage.list_names(partition(output, day), ".parquet") if written_ns(file)]


def _ids_of(scan_id: str, uri: str, version: str) -> tuple[str, str]:
    return scan_id, Upload(uri, version).key


def _start(full_id: str) -> bytes:
    return bytes.fromhex(full_id[: 2 * _ID_BYTES])
