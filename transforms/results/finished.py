"""Which scans have a row, in a folder that other machines add to."""

import threading
import time
from datetime import UTC, datetime, timedelta

import pyarrow as pa

from deepsift.transforms.results.current import SCAN_KEYS
from deepsift.transforms.results.layout import files_in, partition
from deepsift.transforms.results.reader import read_files

_LATE = timedelta(hours=1)  # from the end of a scan to its commit, with the difference between two clocks


class FinishedScans:
    """It begins with all rows, or with those from a time on. Threads may share one."""

    def __init__(self, output: str, since: datetime | None = None) -> None:
        self._output, self._lock = output, threading.Lock()
        self._scanned_at: dict[str, float] = {}
        self._read: set[str] = set()
        self._known_until, self._looked_at = since or datetime.now(UTC), float("-inf")
        for uri, table in () if since else read_files(output, SCAN_KEYS):
            self._add_file(uri, table)

    def __len__(self) -> int:
        return len(self._scanned_at)

    def has(self, scan_id: str, since: datetime | None = None) -> bool:
        at = self._scanned_at.get(scan_id)
        return at is not None and (since is None or at >= since.timestamp())

    def add(self, scan_id: str, scanned_at: float) -> None:
        self._scanned_at[scan_id] = max(scanned_at, self._scanned_at.get(scan_id, scanned_at))

    def catch_up(self) -> None:
        """Learn of every row that was stored before the call. It lists the latest days, and reads no file twice."""
        asked_at = time.monotonic()
        with self._lock:
            if self._looked_at > asked_at:
                return
            began, now, first = time.monotonic(), datetime.now(UTC), (self._known_until - _LATE).date()
            days = [first + timedelta(number) for number in range(((now + _LATE).date() - first).days + 1)]
            listed: set[str] = set()

            def unread_files(output: str) -> list[str]:
                files = [uri for day in days for uri in files_in(partition(output, day))]
                listed.update(files)
                return [uri for uri in files if uri not in self._read]

            for uri, table in read_files(self._output, SCAN_KEYS, list_files=unread_files):
                self._add_file(uri, table)
            self._read &= listed
            self._known_until, self._looked_at = now, began

    def _add_file(self, uri: str, table: pa.Table) -> None:
        microseconds = table["scanned_at"].cast(pa.int64()).to_pylist()
        for scan_id, at in zip(table["scan_id"].to_pylist(), microseconds, strict=True):
            self.add(scan_id, at / 1e6)
        self._read.add(uri)
