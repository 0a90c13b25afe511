"""Committing records in small files while a job runs."""

import collections
import threading
import time
import weakref

from deepsift.transforms.results.delivery import Notify, sender_of_worker
from deepsift.transforms.results.files import write_file
from deepsift.transforms.results.layout import new_file, partition
from deepsift.transforms.results.outbox import keep_events
from deepsift.transforms.results.record import Record, to_table

_MAX_RECORDS = 1000

_writers: weakref.WeakSet["ResultWriter"] = weakref.WeakSet()


def write_records(output: str, records: list[Record], notify: Notify | None = None) -> None:
    by_day = collections.defaultdict(list)
    for record in records:
        by_day[record.scanned_at.date()].append(record)
    for day, of_day in by_day.items():
        file = new_file(partition(output, day))
        notes = keep_events(output, file, of_day) if notify else []
        write_file(file, to_table(of_day))
        if notify and notify.from_workers:
            sender_of_worker(output, notify.receiver).take(notes)


class ResultWriter:
    """Commits at most once in `commit_seconds`, and holds no record for longer than that.

    A timer does the committing, because the next record may be hours away.
    """

    def __init__(self, output: str, commit_seconds: float, notify: Notify | None = None) -> None:
        self._output, self._commit_seconds, self._notify = output, commit_seconds, notify
        self._waiting: list[Record] = []
        self._next_commit = 0.0
        self._timer: threading.Timer | None = None
        self._failure: Exception | None = None
        self._lock = threading.RLock()
        _writers.add(self)

    def add(self, record: Record) -> None:
        with self._lock:
            self._waiting.append(record)
            delay = self._next_commit - time.monotonic()
            if delay <= 0 or len(self._waiting) >= _MAX_RECORDS or self._failure:
                self.commit()
            elif self._timer is None:
                self._timer = threading.Timer(delay, self._commit_on_time)
                self._timer.daemon = True
                self._timer.start()

    def commit(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            # A failed write may have landed. Writing again could double its rows; a rerun cannot.
            records, failure = self._waiting, self._failure
            self._waiting, self._timer, self._failure = [], None, None
            if records:
                write_records(self._output, records, self._notify)
                self._next_commit = time.monotonic() + self._commit_seconds
            if failure:
                raise failure

    def _commit_on_time(self) -> None:
        with self._lock:
            try:
                self.commit()
            except Exception as error:
                self._failure = error


def commit_all_before_exit() -> None:
    """Commit what this process has finished, and block its writers so that none is cut off mid-write."""
    for writer in list(_writers):
        writer._lock.acquire()
        writer.commit()
