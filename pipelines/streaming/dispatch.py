"""Handing a local stream's uploads to the workers, each version once."""

from concurrent.futures import Future

from deepsift.pipelines.exits import cause_of
from deepsift.pipelines.job import Job
from deepsift.pipelines.workers import RETRY_SECONDS, Workers
from deepsift.transforms.attempts import Deferred, Outcome
from deepsift.transforms.results.later_attributes import LaterAttributes
from deepsift.transforms.results.reader import finished_ids
from deepsift.transforms.results.record import Record
from deepsift.transforms.sources.upload import Upload

__all__ = ["RETRY_SECONDS", "Dispatcher"]


class Dispatcher(Workers):
    def __init__(self, job: Job, *, newest_first: bool) -> None:
        self._finished = finished_ids(job.output)
        self._later = LaterAttributes(job.output)
        super().__init__(job, newest_first=newest_first)
        self.wait_until_ready()

    def count_rows(self) -> int:
        return len(self._finished)

    def submit(self, upload: Upload, *, is_quick: bool = False) -> Future[Outcome | None]:
        """The outcome is also None if the upload has a row already."""
        with self._lock:
            if self._is_closed or not self._job.work.is_settled(upload, self._finished):
                return super().submit(upload, is_quick=is_quick)
        skipped: Future[Outcome | None] = Future()
        skipped.set_result(self._skip(upload))
        return skipped

    def _on_finished(self, outcome: Outcome | None) -> None:
        if isinstance(outcome, Record):
            self._finished.add(outcome.scan_id)

    def _skip(self, upload: Upload) -> Deferred | None:
        try:
            self._later.add(upload)
            self._later.commit()
        except Exception as error:
            return Deferred(upload, f"its attributes cannot be stored: {cause_of(error)}")
        return None
