"""Handing a local stream's uploads to the pool, each version once."""

import concurrent.futures
import contextlib
import functools
import itertools
import queue
import threading
from concurrent.futures import Future
from typing import NamedTuple

from deepsift.pipelines.exits import cause_of
from deepsift.pipelines.job import Job
from deepsift.pipelines.streaming.task import scan_and_commit
from deepsift.pipelines.supervise import Start
from deepsift.pipelines.terminal import warn
from deepsift.transforms.attempts import Deferred, Outcome, Scan, scan_in_pool
from deepsift.transforms.pool import Pool
from deepsift.transforms.results.later_attributes import LaterAttributes
from deepsift.transforms.results.reader import finished_ids
from deepsift.transforms.results.record import Record
from deepsift.transforms.sources.upload import Upload

RETRY_SECONDS = 30  # between tries of a deferred upload

_FAR_LARGER = 8  # times the bytes
_COMPARED_UPLOADS = 256


class _Task(NamedTuple):
    upload: Upload
    outcome: Future[Outcome | None]


class Dispatcher:
    """`job.workers` processes, and a spare one for an upload that would wait behind far larger ones."""

    def __init__(self, job: Job, *, newest_first: bool) -> None:
        scan = Scan(job.settings, job.work, outlast_outages=True)
        self._job, self._scan = job, functools.partial(scan_and_commit, scan, job.output, job.notify)
        self._finished = finished_ids(job.output)
        self._later = LaterAttributes(job.output)
        self._unfinished: dict[str, _Task] = {}
        self._begun: set[Future[Outcome | None]] = set()
        self._waiting: queue.Queue[_Task] = queue.LifoQueue() if newest_first else queue.Queue()
        self._waiting_small: queue.Queue[_Task] = type(self._waiting)()
        self._lock = threading.Lock()
        self._is_closed = False
        self._pool = Pool(job.workers + 1, scan.warm_up)
        self._pool.wait_until_ready()

    def start(self, start: Start) -> None:
        for waiting in [self._waiting_small, *[self._waiting] * self._job.workers]:
            start(functools.partial(self._serve, waiting))

    def count_rows(self) -> int:
        return len(self._finished)

    def submit(self, upload: Upload) -> Future[Outcome | None]:
        """The outcome is None if the upload has a row already, or was erased. After `close`, it is cancelled."""
        task = _Task(upload, Future())
        with self._lock:
            if upload.key in self._unfinished:
                return self._unfinished[upload.key].outcome
            if self._is_closed:
                task.outcome.cancel()
                return task.outcome
            if not self._job.work.is_settled(upload, self._finished):
                (self._waiting_small if self._is_behind_larger(upload) else self._waiting).put(task)
                self._unfinished[upload.key] = task
                return task.outcome
        task.outcome.set_result(self._skip(upload))
        return task.outcome

    def close(self, seconds: float) -> None:
        """Wait this long for the uploads that have begun, and cancel the rest."""
        with self._lock:
            self._is_closed = True
            begun, unfinished = list(self._begun), list(self._unfinished.values())
        concurrent.futures.wait(begun, seconds)
        for task in unfinished:
            task.outcome.cancel()
        self._pool.close()

    def _skip(self, upload: Upload) -> Deferred | None:
        try:
            self._later.add(upload)
            self._later.commit()
        except Exception as error:
            return Deferred(upload, f"its attributes cannot be stored: {cause_of(error)}")
        return None

    def _is_behind_larger(self, upload: Upload) -> bool:
        latest = itertools.islice(reversed(self._unfinished.values()), _COMPARED_UPLOADS)
        sizes = (task.upload.size_bytes or 0 for task in latest)
        return sum(size > _FAR_LARGER * (upload.size_bytes or 0) for size in sizes) >= self._job.workers

    def _serve(self, waiting: queue.Queue[_Task]) -> None:
        while True:
            upload, future = waiting.get()
            with self._lock:
                if self._is_closed:
                    continue
                self._begun.add(future)
            outcome = scan_in_pool(self._pool, self._scan, upload, warn)
            with self._lock:
                self._begun.remove(future)
                del self._unfinished[upload.key]
                if isinstance(outcome, Record):
                    self._finished.add(outcome.scan_id)
            with contextlib.suppress(concurrent.futures.InvalidStateError):  # it was cancelled
                future.set_result(outcome)
