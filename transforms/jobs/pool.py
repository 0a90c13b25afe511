"""Worker processes that do one task at a time, so that a crash or a freeze has only one suspect."""

import atexit
import contextlib
import logging
import multiprocessing
import os
import pickle
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, wait
from multiprocessing.context import SpawnContext, SpawnProcess
from multiprocessing.synchronize import Semaphore
from typing import Any, TypeVar, cast

import pebble
import psutil

Result = TypeVar("Result")

_STOPPED_SECONDS = 60
_LOOK_SECONDS = 1.0
_STARTS = 3
_DOES_NOT_START = "the worker processes end as they start"

_log = logging.getLogger(__name__)


class WorkerLostError(Exception):
    """The process that had a task died, or froze and was killed."""


class _Worker(SpawnProcess):
    @property
    def exitcode(self) -> int | None:
        """Never 0, after which Pebble would leave the worker's task waiting for ever."""
        return 1 if (status := super().exitcode) == 0 else status


class _Context(SpawnContext):
    Process = _Worker


class Pool:
    """Its workers are replaced when they are lost, and leave with this process. A process has one at a time.

    Each worker begins with `prepare`, and imports the main module again.
    """

    def __init__(self, size: int, prepare: Callable[[], object] | None = None) -> None:
        os.environ["PYTHONSAFEPATH"] = "1"  # or a worker would import from the current folder, which may hold uploads
        self._size, self._context = size, _Context()
        self._ready = self._context.Semaphore(0)
        self._start_with = prepare and pickle.dumps((prepare, ())), self._ready, _log.isEnabledFor(logging.WARNING)
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._pool = self._new_pool()
        threading.Thread(target=self._kill_frozen, daemon=True).start()
        atexit.register(self.close)  # Pebble's own hook would wait seconds for each worker

    def wait_until_ready(self) -> None:
        for _ in range(self._size):
            while self._pool.active and not self._ready.acquire(timeout=_LOOK_SECONDS):
                pass
        if not self._pool.active:
            raise RuntimeError(_DOES_NOT_START)

    def run(self, task: Callable[..., Result], *arguments: object) -> Result:
        """What a worker makes of the task. Any number of threads may wait here; `close` cancels their tasks."""
        for _ in range(_STARTS):
            with self._lock:
                pool = self._working_pool()
                future = pool.schedule(_call, [pickle.dumps((task, arguments))])
            while pool.active and not future.done():
                wait([future], _LOOK_SECONDS)
            error = future.exception() if future.done() else BrokenExecutor()
            if isinstance(error, pebble.ProcessExpired) and not self._closed.is_set():
                status = error.exitcode
                raise WorkerLostError(signal.strsignal(-status) if status < 0 else f"exit status {status}")
            if not isinstance(error, BrokenExecutor | pebble.ProcessExpired):
                return cast(Result, future.result())
        raise RuntimeError(_DOES_NOT_START)

    def close(self) -> None:
        atexit.unregister(self.close)
        with self._lock:
            self._closed.set()
            self._end_pool()

    def _working_pool(self) -> pebble.ProcessPool:
        if self._closed.is_set():
            raise CancelledError
        if not self._pool.active:  # Pebble gives up if a worker dies while none has a task
            self._end_pool()
            self._pool = self._new_pool()
        return self._pool

    def _new_pool(self) -> pebble.ProcessPool:
        return pebble.ProcessPool(self._size, 0, _start_worker, self._start_with, self._context)

    def _end_pool(self) -> None:
        self._pool.stop()
        for worker in _workers():
            worker.kill()  # it would ignore the SIGTERM that `join` sends
        self._pool.join()

    def _kill_frozen(self) -> None:
        """It counts looks and not time, so a job may be suspended as a whole."""
        looks: dict[tuple[psutil.Process, float], int] = {}
        while not self._closed.wait(_LOOK_SECONDS):
            looks = {state: looks.get(state, 0) + 1 for state in _stopped_workers()}
            for (worker, _), count in looks.items():
                if count * _LOOK_SECONDS >= _STOPPED_SECONDS:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        worker.kill()


def _workers() -> list[_Worker]:
    return [child for child in multiprocessing.active_children() if isinstance(child, _Worker)]


def _stopped_workers() -> Iterator[tuple[psutil.Process, float]]:
    """Each with the processor time that it has had."""
    for child in _workers():
        with contextlib.suppress(psutil.NoSuchProcess):
            worker = psutil.Process(child.pid)
            if worker.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
                yield worker, sum(worker.cpu_times()[:2])


def _start_worker(prepare: bytes | None, ready: Semaphore, logs: bool) -> None:
    def leave_with(parent: Any) -> None:
        parent.join()
        os._exit(0)

    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # like Ctrl-C, it is for the parent to answer
    threading.Thread(target=leave_with, args=[multiprocessing.parent_process()], daemon=True).start()
    if not logs:
        logging.disable()
    if prepare:
        _call(prepare)
    ready.release()


def _call(pickled: bytes) -> Any:
    """Unpickling imports for seconds. Pebble would do it before it ignores Ctrl-C, or under its workers' one lock."""
    function, arguments = pickle.loads(pickled)
    return function(*arguments)
