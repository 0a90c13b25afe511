"""A batch on one machine.

Beam's local runner deals a step's input out beforehand and never rebalances it, as Dataflow does. So one step hands
the uploads to the pool as its workers come free.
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
from apache_beam.utils.shared import Shared

from deepsift.pipelines.batch.totals import Totals
from deepsift.pipelines.terminal import warn
from deepsift.transforms.jobs.attempts import Attempt, Scan, scan_in_pool
from deepsift.transforms.jobs.keyed import without_copies
from deepsift.transforms.jobs.pool import Pool
from deepsift.transforms.sources.upload import Upload


class Backlog:
    """Uploads in a temporary database, since the runner's shuffle would hold them all in memory."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("CREATE TABLE uploads (size, uri, upload)")

    def add(self, upload: Upload) -> None:
        row = upload.size_bytes or 0, os.fsencode(upload.uri), pickle.dumps(upload)
        self._database.execute("INSERT INTO uploads VALUES (?, ?, ?)", row)

    def largest_first(self) -> Iterator[Upload]:
        """Each upload once."""
        ordered = self._database.execute("SELECT uri, upload FROM uploads ORDER BY size DESC, uri, rowid")
        for _, copies in itertools.groupby(ordered, key=lambda row: row[0]):
            yield from without_copies(pickle.loads(pickled) for _, pickled in copies)


class LocalSteps:
    """The runner pickles them, so they reach the backlog and the totals through handles. Keep this alive meanwhile."""

    def __init__(self) -> None:
        self._backlog, self._totals = Shared(), Shared()
        self.backlog, self.totals = self._backlog.acquire(Backlog), self._totals.acquire(Totals)

    def scan(self, uploads: beam.PCollection[Upload], scan: Scan, workers: int) -> Any:
        """Uploads to `Attempt`s."""
        backlog = self._backlog

        def scan_backlog(due: int) -> Iterator[Attempt]:
            return scan_all(backlog.acquire(Backlog).largest_first(), scan, min(workers, due))

        return (
            uploads
            | "Gather" >> beam.Map(lambda upload: backlog.acquire(Backlog).add(upload))
            | "Wait for all" >> beam.combiners.Count.Globally().without_defaults()
            | "Scan" >> beam.FlatMap(scan_backlog)
        )

    def tally(self, name: str = "") -> beam.PTransform:
        totals = self._totals
        return beam.Map(lambda element: totals.acquire(Totals).add(element, name))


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
