"""Committing records in small files while a job runs."""

import collections
import itertools
import threading
import time
import weakref
from collections.abc import Container, Iterable, Sequence
from dataclasses import replace
from datetime import datetime

from cachetools.func import ttl_cache

from deepsift.transforms.common.record import Record, Verdict, to_table
from deepsift.transforms.results import matches
from deepsift.transforms.results.delivery import Notify, sender_of_worker
from deepsift.transforms.results.files import write_file
from deepsift.transforms.results.layout import new_file, partition
from deepsift.transforms.results.outbox import keep_events
from deepsift.transforms.results.tombstones import Erasures, Pair, Subject, keys_of, obeying_erasures, read_erasures

_MAX_RECORDS = 1000

_writers: weakref.WeakSet["ResultWriter"] = weakref.WeakSet()


def write_records(
    output: str, records: Sequence[Record], notify: Notify | None = None, *, listed_at: datetime | None = None
) -> list[Record]:
    """The commit, which every new row goes through. Gives the records that no erasure covers, as they were stored.

    `listed_at` is when the uploads were asked for, if that was before their scans began.
    """
    if not (records := _admitted(records, read_erasures(output), listed_at)):  # the slow hashes hold up no erasure
        return []
    with obeying_erasures(output) as erasures:
        admitted = _admitted(records, erasures, listed_at)
        _write(output, admitted, notify, announced={record.scan_id for record in admitted})
    return admitted


def rewrite_records(
    output: str, records: Sequence[Record], notify: Notify | None, announced: Container[str]
) -> list[Record]:
    """The same for new rows that were made from stored ones. Only those with an `announced` id can cause an event."""
    subjects = [Subject(record.uri, record.source_version, _attributes(record)) for record in records]
    keys = keys_of(subjects, [record.scanned_at for record in records])
    with obeying_erasures(output) as erasures:
        kept = [_naming_none_erased(row, erasures) for row in itertools.compress(records, ~erasures.cover(keys))]
        _write(output, kept, notify, announced)
    return kept


def _admitted(records: Iterable[Record], erasures: Erasures, listed_at: datetime | None) -> list[Record]:
    admitted = []
    for record in records:
        upload = Subject(record.uri, record.source_version, _attributes(record), record.uploaded_at)
        began = record.scanned_at.timestamp() - record.processing_seconds
        if not erasures.refuse(upload, min(began, listed_at.timestamp()) if listed_at else began):
            record = _naming_none_erased(record, erasures)
            admitted.append(record if erasures.may_keep_attributes(upload) else replace(record, attributes=[]))
    return admitted


def _naming_none_erased(record: Record, erasures: Erasures) -> Record:
    is_erased = erasures.cover_match(matches.facts_of(record))
    return matches.without_facts(record, matches.OF_THE_OTHER) if is_erased else record


def _attributes(record: Record) -> list[Pair]:
    return [(attribute.key, attribute.value) for attribute in record.attributes]


def _write(output: str, records: Iterable[Record], notify: Notify | None, announced: Container[str]) -> None:
    by_day = collections.defaultdict(list)
    for record in records:
        by_day[record.scanned_at.date()].append(record)
    for day, of_day in by_day.items():
        file = new_file(partition(output, day))
        if notify:
            wanted = (row for row in of_day if notify.of_all_rows or row.verdict == Verdict.FLAGGED)
            keep_events(output, file, (row for row in wanted if row.scan_id in announced), notify.sender)
        write_file(file, to_table(of_day))
        if notify and notify.from_workers:
            sender_of_worker(output, notify.receiver).wake()


class ResultWriter:
    """Commits at most once in `commit_seconds`, and holds no record for longer than that.

    A timer does the committing, because the next record may be hours away.
    """

    def __init__(
        self, output: str, commit_seconds: float, notify: Notify | None = None, listed_at: datetime | None = None
    ) -> None:
        self._output, self._commit_seconds, self._notify, self._listed_at = output, commit_seconds, notify, listed_at
        self._recent_erasures = ttl_cache(ttl=1)(read_erasures)
        self._waiting: list[Record] = []
        self._next_commit = 0.0
        self._timer: threading.Timer | None = None
        self._failure: Exception | None = None
        self._lock = threading.RLock()
        _writers.add(self)

    def add(self, record: Record) -> bool:
        """False if its upload is already known to be erased. The commit has the last word."""
        if not _admitted([record], self._recent_erasures(self._output), self._listed_at):
            return False
        with self._lock:
            self._waiting.append(record)
            delay = self._next_commit - time.monotonic()
            if delay <= 0 or len(self._waiting) >= _MAX_RECORDS or self._failure:
                self.commit()
            elif self._timer is None:
                self._timer = threading.Timer(delay, self._commit_on_time)
                self._timer.daemon = True
                self._timer.start()
        return True

    def commit(self) -> None:
        with self._lock:
            if self._timer:
                self._timer.cancel()
            # A failed write may have landed. Writing again could double its rows; a rerun cannot.
            records, failure = self._waiting, self._failure
            self._waiting, self._timer, self._failure = [], None, None
            if records:
                write_records(self._output, records, self._notify, listed_at=self._listed_at)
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
