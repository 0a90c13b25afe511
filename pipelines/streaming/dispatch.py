"""Handing a local stream's uploads to the workers, each version once."""

import contextlib
from concurrent.futures import Future

from deepsift.pipelines.exits import cause_of
from deepsift.pipelines.job import Job
from deepsift.pipelines.workers import Workers
from deepsift.transforms.common.record import Record
from deepsift.transforms.jobs.attempts import Deferred, Outcome
from deepsift.transforms.results.finished import FinishedScans
from deepsift.transforms.results.later_attributes import LaterAttributes
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload


class Dispatcher(Workers):
    def __init__(self, job: Job, *, newest_first: bool) -> None:
        self.processes = job.workers + 1
        self._finished = FinishedScans(job.output)
        self._later = LaterAttributes(job.output)
        super().__init__(job, newest_first=newest_first)
        self.wait_until_ready()

    def count_rows(self) -> int:
        return len(self._finished)

    def catch_up(self) -> None:
        """Learn of the rows that replicas have stored."""
        with contextlib.suppress(Exception):  # at worst an upload is scanned twice, and its commit reports an outage
            self._finished.catch_up()

    def has_row(self, upload: Upload) -> bool:
        # In S3 the same bytes are the same version, also when they come back after others or after an erasure.
        since = upload.uploaded_at if upload.uri.startswith(storage.S3) else None
        return any(self._finished.has(scan_id, since) for scan_id in self._job.work.settling_ids(upload))

    def submit(self, upload: Upload, *, is_quick: bool = False) -> Future[Outcome | None]:
        """The outcome is also None if the upload has a row already."""
        with self._lock:
            if self._is_closed or not self.has_row(upload):
                return super().submit(upload, is_quick=is_quick)
        skipped: Future[Outcome | None] = Future()
        skipped.set_result(self._skip(upload))
        return skipped

    def _on_finished(self, outcome: Outcome | None) -> None:
        if isinstance(outcome, Record):
            self._finished.add(outcome.scan_id, outcome.scanned_at.timestamp())

    def _skip(self, upload: Upload) -> Deferred | None:
        try:
            self._later.add(upload)
            self._later.commit()
        except Exception as error:
            return Deferred(upload, f"its attributes cannot be stored: {cause_of(error)}")
        return None
