"""The lives of local worker processes, which commit and leave when their launcher goes.

The launcher holds a lock, and each worker waits for it: the kernel frees it however the launcher ends.
"""

import contextlib
import fcntl
import os
import shlex
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator

import psutil

FROZEN_SECONDS = 60
_LEAVING_SECONDS = 8


@contextlib.contextmanager
def scratch_file() -> Iterator[str]:
    """A path that workers can open. On Linux the file is in no folder, so even `kill -9` leaves nothing behind."""
    has_proc = os.path.isdir("/proc/self/fd")
    with tempfile.TemporaryFile() if has_proc else tempfile.NamedTemporaryFile(prefix="deepsift-") as file:
        yield f"{os.path.realpath('/proc/self/fd')}/{file.fileno()}" if has_proc else file.name


@contextlib.contextmanager
def worker_command(module: str) -> Iterator[str]:
    """The shell command that runs `module` as a worker. Leaving the block stops the workers and waits for them."""
    with scratch_file() as path, open(path, "rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            # The launcher alone answers Ctrl-C, so that no worker dies with records in hand.
            yield f"trap '' INT TERM; exec {shlex.join([sys.executable, '-P', '-m', module, path])}"
        finally:
            workers = running_workers(module)
            fcntl.flock(lock, fcntl.LOCK_UN)
            _each(workers, psutil.Process.resume)  # a frozen one may hold finished records
            _each(psutil.wait_procs(workers, _LEAVING_SECONDS)[1], psutil.Process.kill)


def running_workers(module: str) -> list[psutil.Process]:
    workers = []
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.NoSuchProcess):
            workers += [child] * (module in " ".join(child.cmdline()))
    return workers


def leave_with_launcher() -> None:
    """For a worker to call first of all."""

    def wait_and_leave() -> None:
        try:
            with open(sys.argv[1], "rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH)
            if writer := sys.modules.get("deepsift.transforms.results.writer"):
                writer.commit_all_before_exit()
            os._exit(0)
        finally:
            os._exit(1)

    threading.Thread(target=wait_and_leave, daemon=True).start()


class FrozenWorkerError(RuntimeError):
    pass


class FreezeWatch:
    """Notices a worker that stays stopped. It counts looks and not time, so a job may be suspended as a whole."""

    def __init__(self, workers: Callable[[], list[psutil.Process]], seconds: float = FROZEN_SECONDS) -> None:
        self._workers, self._seconds = workers, seconds
        self._looks: dict[tuple[int, float], int] = {}  # by process and the processor time that it has had
        self._next_look = 0.0

    def check(self) -> None:
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + min(1, self._seconds)
        earlier, self._looks = self._looks, {}
        for worker in self._workers():
            with contextlib.suppress(psutil.NoSuchProcess):
                if worker.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
                    state = worker.pid, sum(worker.cpu_times()[:2])
                    self._looks[state] = earlier.get(state, -1) + 1
                    if self._looks[state] >= self._seconds:
                        raise FrozenWorkerError(f"worker process {worker.pid} has been frozen for {self._seconds:g} s")


def _each(workers: Iterable[psutil.Process], act: Callable[[psutil.Process], None]) -> None:
    for worker in workers:
        with contextlib.suppress(psutil.NoSuchProcess):
            act(worker)
