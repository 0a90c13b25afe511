"""Keeping all local workers busy to the end.

Beam's local runner deals a step's input out beforehand and never rebalances it, as Dataflow does. So one step hands
the uploads to the pool as its workers come free. They reach that step through a file, since the runner's shuffle
would hold them all in memory.
"""

import contextlib
import itertools
import os
import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from typing import Any

import apache_beam as beam

from deepsift.pipelines.terminal import warn
from deepsift.transforms.attempts import Attempt, Scan, scan_in_pool
from deepsift.transforms.keyed import without_copies
from deepsift.transforms.pool import Pool
from deepsift.transforms.sources.upload import Upload

_GATHERED_AT_ONCE = 1000


class ScanLocally(beam.PTransform):
    """`Distribute` and `ScanUploads` on one machine, by way of the empty file at `path`."""

    def __init__(self, scan: Scan, workers: int, path: str) -> None:
        super().__init__()
        self._scan, self._workers, self._path = scan, workers, path

    def expand(self, uploads: beam.PCollection[Upload]) -> Any:
        scan, workers, path = self._scan, self._workers, self._path
        return (
            uploads
            | "Batch" >> beam.BatchElements(_GATHERED_AT_ONCE, _GATHERED_AT_ONCE)
            | "Gather" >> beam.Map(_gather, path)
            | "Wait for all" >> beam.CombineGlobally(sum).without_defaults()
            | "Scan" >> beam.FlatMap(lambda due: scan_all(largest_first(_gathered(path)), scan, min(workers, due)))
        )


def scan_all(uploads: Iterable[Upload], scan: Scan, workers: int) -> Iterator[Attempt]:
    """In the order in which they finish. One more than the workers have is on offer, so that none stands idle."""
    running: set[Future[Attempt]] = set()
    with ThreadPoolExecutor(workers + 1) as threads, contextlib.closing(Pool(workers)) as pool:
        for upload in uploads:
            running.add(threads.submit(scan_in_pool, pool, scan, upload, warn))
            if len(running) > 2 * workers:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                yield from (future.result() for future in done)
        yield from (future.result() for future in as_completed(running))


def largest_first(uploads: Iterable[Upload]) -> Iterator[Upload]:
    """Each upload once. They are sorted in a temporary database, so memory does not grow with their number."""
    rows = ((upload.size_bytes or 0, os.fsencode(upload.uri), pickle.dumps(upload)) for upload in uploads)
    with contextlib.closing(sqlite3.connect("", check_same_thread=False)) as database:
        database.execute("CREATE TABLE uploads (size, uri, upload)")
        database.executemany("INSERT INTO uploads VALUES (?, ?, ?)", rows)
        ordered = database.execute("SELECT uri, upload FROM uploads ORDER BY size DESC, uri, rowid")
        for _, copies in itertools.groupby(ordered, key=lambda row: row[0]):
            yield from without_copies(pickle.loads(pickled) for _, pickled in copies)


def _gather(uploads: list[Upload], path: str) -> int:
    with open(path, "ab") as file:
        pickle.dump(uploads, file)
    return len(uploads)


def _gathered(path: str) -> Iterator[Upload]:
    with open(path, "rb") as file:
        while file.peek(1):
            yield from pickle.load(file)
