"""Keeping all local workers busy to the end.

Beam's local runner deals a step's input out beforehand and never rebalances it, as Dataflow does. So the
uploads go into a file, and each worker takes the next one when it is free.
"""

import fcntl
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam

from deepsift.transforms.keyed import without_copies
from deepsift.transforms.sources.upload import Upload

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
            | "One key" >> beam.Map(lambda upload: (0, upload)).with_output_types(tuple[int, Upload])
            | "Gather" >> beam.GroupByKey()
            | "Offer" >> beam.MapTuple(lambda _, gathered: offer(gathered, path))
            | "Each worker" >> beam.FlatMap(lambda count: [(worker, 0) for worker in range(min(count, workers))])
            | "Shuffle" >> beam.GroupByKey()
            | "Take" >> beam.FlatMap(lambda _: take(path))
        )


def offer(uploads: Iterable[Upload], path: str) -> int:
    """Write each upload once, and say how many there are. The largest go first, so that none is left for last."""
    distinct = without_copies(uploads)
    with open(path, "wb") as file:
        file.write(_CURSOR_BYTES.to_bytes(_CURSOR_BYTES))
        for upload in sorted(distinct, key=lambda upload: -(upload.size_bytes or 0)):
            pickle.dump(upload, file)
    return len(distinct)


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
