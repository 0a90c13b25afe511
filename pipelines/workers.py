"""Handing the uploads of a local stream or of the service to the pool, so that small ones do not wait for large."""

import concurrent.futures
import contextlib
import functools
import itertools
import queue
import threading
import time
from concurrent.futures import Future
from typing import NamedTuple

from deepsift.pipelines import metrics
from deepsift.pipelines.exits import cause_of
from deepsift.pipelines.job import Job
from deepsift.pipelines.supervise import Start
from deepsift.pipelines.task import ScanAndCommit
from deepsift.pipelines.terminal import warn
from deepsift.transforms.jobs.attempts import Outcome, Scan, scan_in_pool
from deepsift.transforms.jobs.pool import Pool
from deepsift.transforms.sources.upload import Upload

RETRY_SECONDS = 30  # between tries of a deferred upload

_FAR_LARGER = 8  # times the bytes
_COMPARED_UPLOADS = 256


class _Task(NamedTuple):
    upload: Upload
    outcome: Future[Outcome | None]
    since: float


class Workers:
    """`job.workers` processes, and a spare one for quick uploads. `by_size`, one behind far larger ones is quick."""

    def __init__(
        self, job: Job, *, newest_first: bool = False, by_size: bool = True, keep_in: str | None = None
    ) -> None:
        self._by_size = by_size
        self._job, self._scan = job, Scan(job.settings, job.work, job.output, outlast_outages=True)
        self._task = ScanAndCommit(self._scan, job.output, job.notify, keep_in)
        self._unfinished: dict[str, _Task] = {}
        self._begun: set[str] = set()
        # Keys. That of a quick upload is in both queues, and the first worker to be free takes it.
        self._waiting: queue.Queue[str] = queue.LifoQueue() if newest_first else queue.Queue()
        self._waiting_quick: queue.Queue[str] = type(self._waiting)()
        self._lock = threading.RLock()
        self._is_closed = False
        self._pool = Pool(job.workers + 1, self._scan.warm_up)
        metrics.follow_backlog(self._waiting_since)

    @property
    def are_busy(self) -> bool:
        return len(self._unfinished) >= self._job.workers

    def wait_until_ready(self) -> None:
        self._pool.wait_until_ready()

    def start(self, start: Start) -> None:
        for waiting in [self._waiting_quick, *[self._waiting] * self._job.workers]:
            start(functools.partial(self._serve, waiting))
        start(self._show_readiness)

    def submit(self, upload: Upload, *, is_quick: bool = False) -> Future[Outcome | None]:
        """The outcome is None if the upload was erased. After `close`, it is cancelled."""
        task = _Task(upload, Future(), time.monotonic())
        with self._lock:
            if upload.key in self._unfinished:
                return self._unfinished[upload.key].outcome
            if self._is_closed:
                task.outcome.cancel()
                return task.outcome
            if is_quick or (self._by_size and self._is_behind_larger(upload)):
                self._waiting_quick.put(upload.key)
            self._waiting.put(upload.key)
            self._unfinished[upload.key] = task
        return task.outcome

    def close(self, seconds: float) -> None:
        """Wait this long for the uploads that have begun, and cancel the rest."""
        with self._lock:
            self._is_closed = True
            metrics.READY.clear()
            begun, unfinished = [self._unfinished[key].outcome for key in self._begun], list(self._unfinished.values())
        concurrent.futures.wait(begun, seconds)
        for task in unfinished:
            task.outcome.cancel()
        self._pool.close()

    def _on_finished(self, outcome: Outcome | None) -> None:
        """Called in one step with the upload's leaving the unfinished ones."""

    def _show_readiness(self) -> None:
        """A worker starts even if its models do not load, so one of them is asked."""
        while True:
            try:
                self._pool.run(self._scan.load)
                break
            except Exception as error:
                if not self._is_closed:
                    warn(f"the models do not load: {cause_of(error)}")
                time.sleep(RETRY_SECONDS)
        with self._lock:
            if not self._is_closed:
                metrics.READY.set()
        threading.Event().wait()  # a thread that ends would end the job

    def _waiting_since(self) -> list[float]:
        with self._lock:
            return [task.since for task in self._unfinished.values()]

    def _is_behind_larger(self, upload: Upload) -> bool:
        latest = itertools.islice(reversed(self._unfinished.values()), _COMPARED_UPLOADS)
        sizes = (task.upload.size_bytes or 0 for task in latest)
        return sum(size > _FAR_LARGER * (upload.size_bytes or 0) for size in sizes) >= self._job.workers

    def _serve(self, waiting: queue.Queue[str]) -> None:
        while True:
            key = waiting.get()
            with self._lock:
                if self._is_closed or key in self._begun or key not in self._unfinished:
                    continue
                self._begun.add(key)
                upload, future, since = self._unfinished[key]
            waited = {"queue": time.monotonic() - since}
            outcome, seconds = scan_in_pool(self._pool, self._task, upload, warn)
            metrics.count(outcome, waited | seconds)
            with self._lock:
                self._begun.remove(key)
                del self._unfinished[key]
                self._on_finished(outcome)
            with contextlib.suppress(concurrent.futures.InvalidStateError):  # it was cancelled
                future.set_result(outcome)
