"""What a worker of a stream or of the service does with an upload. It imports no Beam, which would slow its start."""

from dataclasses import dataclass

from deepsift.pipelines.exits import cause_of
from deepsift.transforms.common.errors import UploadError
from deepsift.transforms.common.record import Record, Verdict
from deepsift.transforms.common.timing import StageTimes
from deepsift.transforms.jobs.attempts import Deferred, Outcome, Scan
from deepsift.transforms.results import spool
from deepsift.transforms.results.delivery import Notify
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.sources.received import ReceivedUpload
from deepsift.transforms.sources.upload import Upload


@dataclass(frozen=True)
class ScanAndCommit:
    scan: Scan
    output: str
    notify: Notify | None
    keep_in: str | None = None  # the folder for flagged uploads that came as bytes

    def __call__(self, upload: Upload, blame: UploadError | None = None) -> tuple[Outcome | None, dict[str, float]]:
        """The outcome, which is None if the upload was erased meanwhile, and the seconds of each stage."""
        attempt, times = self.scan(upload, blame), StageTimes()
        with times.of("commit"):
            outcome = self._commit(upload, attempt.outcome) if isinstance(attempt.outcome, Record) else attempt.outcome
        return outcome, attempt.seconds | times.seconds

    def _commit(self, upload: Upload, record: Record) -> Outcome | None:
        keep_in = self.keep_in if record.verdict == Verdict.FLAGGED else None
        try:
            if keep_in and isinstance(upload, ReceivedUpload):
                record = spool.keep_copy(self.output, keep_in, upload, record)
            stored = next(iter(write_records(self.output, [record], self.notify)), None)
            if keep_in and not stored:
                spool.discard_copy(self.output, keep_in, upload)
        except Exception as error:
            return Deferred(upload, f"its row cannot be stored: {cause_of(error)}")
        return stored
