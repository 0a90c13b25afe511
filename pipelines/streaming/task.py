"""What a worker of a local stream does with an upload. It imports nothing of Beam, which would slow its start."""

from deepsift.pipelines.exits import cause_of
from deepsift.transforms.attempts import Deferred, Outcome, Scan
from deepsift.transforms.errors import UploadError
from deepsift.transforms.results.delivery import Notify
from deepsift.transforms.results.record import Record
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.sources.upload import Upload


def scan_and_commit(
    scan: Scan, output: str, notify: Notify | None, upload: Upload, blame: UploadError | None = None
) -> Outcome | None:
    """None if the upload was erased meanwhile."""
    outcome = scan(upload, blame).outcome
    if isinstance(outcome, Record):
        try:
            return next(iter(write_records(output, [outcome], notify)), None)
        except Exception as error:
            return Deferred(upload, f"its row cannot be stored: {cause_of(error)}")
    return outcome
