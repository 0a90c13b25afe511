"""Keeping all local workers busy to the end.

Beam's local runner deals a step's input out beforehand and never rebalances it, as Dataflow does. So the
uploads go into a file, and each worker takes the next one when it is free. The runner would also hold
every upload in memory if they went through its shuffle.
"""

import contextlib
import fcntl
import itertools
import os
import pickle
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam

from deepsift.transforms.keyed import without_copies
from deepsift.transforms.sources.upload import Upload

_GATHERED_AT_ONCE = 1000
_CURSOR_BYTES = 8  # the file begins with the position of the next upload


class ShareUploads(beam.PTransform):
    """`Distribute` for workers that can all open the file at `path`."""

    def __init__(self, path: str, workers: int) -> None:
        super().__init__()
        self._path, self._workers = path, workers

    def expand(self, uploads: beam.PCollection[Upload]) -> Any:
        path, workers = self._path, self._workers
        return (
            uploads
            | "Batch" >> beam.BatchElements(_GATHERED_AT_ONCE, _GATHERED_AT_ONCE)
            | "Gather" >> beam.Map(lambda batch: (0, _gather(batch, path))).with_output_types(tuple[int, int])
            | "Wait for all" >> beam.GroupByKey()
            | "Offer" >> beam.Map(lambda _: offer(_gathered(path), path))
            | "Each worker" >> beam.FlatMap(lambda count: [(worker, 0) for worker in range(min(count, workers))])
            | "Shuffle" >> beam.GroupByKey()
            | "Take" >> beam.FlatMap(lambda _: take(path))
        )


def offer(uploads: Iterable[Upload], path: str) -> int:
    """Write each upload once, and say how many there are. The largest go first, so that none is left for last.

    They are sorted in a temporary database, so memory does not grow with their number.
    """
    rows = ((upload.size_bytes or 0, os.fsencode(upload.uri), pickle.dumps(upload)) for upload in uploads)
    count = 0
    with contextlib.closing(sqlite3.connect("")) as database:
        database.execute("CREATE TABLE uploads (size, uri, upload)")
        database.executemany("INSERT INTO uploads VALUES (?, ?, ?)", rows)
        ordered = database.execute("SELECT uri, upload FROM uploads ORDER BY size DESC, uri, rowid")
        with open(path, "wb") as file:
            file.write(_CURSOR_BYTES.to_bytes(_CURSOR_BYTES))
            for _, copies in itertools.groupby(ordered, key=lambda row: row[0]):
                for upload in without_copies(pickle.loads(pickled) for _, pickled in copies):
                    pickle.dump(upload, file)
                    count += 1
    return count


def take(path: str) -> Iterator[Upload]:
    """The uploads that no other worker has taken, one at each request."""
    while True:
        with open(path, "r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(int.from_bytes(file.read(_CURSOR_BYTES)))
            try:
                upload, cursor = pickle.load(file), file.tell()
            except EOFError:
                return
            file.seek(0)
            file.write(cursor.to_bytes(_CURSOR_BYTES))
        yield upload


def _gather(uploads: list[Upload], path: str) -> int:
    with open(path, "ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        pickle.dump(uploads, file)
    return len(uploads)


def _gathered(path: str) -> Iterator[Upload]:
    with open(path, "rb") as file:
        while file.peek(1):
            yield from pickle.load(file)
