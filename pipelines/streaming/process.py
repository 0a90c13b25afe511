"""The launcher's end of a stream's worker process."""

import logging
import subprocess
from multiprocessing import Pipe
from typing import Any

import psutil

from deepsift.pipelines.job import Job
from deepsift.pipelines.streaming.single import Outcome
from deepsift.pipelines.workers import FreezeWatch, FrozenWorkerError
from deepsift.serving.errors import ModelError
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.steps import Deferred

_POLL_SECONDS = 1.0


class WorkerProcess:
    """One that dies or freezes costs its upload a delay, and is replaced."""

    def __init__(self, job: Job, command: str) -> None:
        self._job, self._command = job, command
        self._start()

    def wait_until_ready(self) -> None:
        try:
            self._connection.send((self._job, logging.getLogger("deepsift").isEnabledFor(logging.DEBUG)))
            self._receive()
        except (EOFError, OSError):
            raise RuntimeError(f"a worker process does not start (status {self._process.wait()})") from None

    def scan(self, upload: Upload) -> Outcome:
        if self._process.poll() is not None:
            self._connection.close()
            self._start()
            self.wait_until_ready()
        try:
            self._connection.send(upload)
            outcome: Outcome | ModelError = self._receive()
        except (EOFError, OSError, FrozenWorkerError) as error:
            self._process.kill()
            died = f"its worker process died (status {self._process.wait()})"
            return Deferred(upload, str(error) if isinstance(error, FrozenWorkerError) else died)
        if isinstance(outcome, ModelError):
            raise outcome
        return outcome

    def _start(self) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                f"{self._command} {theirs.fileno()}", shell=True, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()]
            )
        self._watched = [psutil.Process(self._process.pid)]

    def _receive(self) -> Any:
        watch = FreezeWatch(lambda: self._watched)
        while not self._connection.poll(_POLL_SECONDS):
            watch.check()
        return self._connection.recv()
