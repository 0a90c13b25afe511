"""Scanning one upload thoroughly at a moderator's request, as its new current row."""

import functools
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from deepsift.pipelines.report.original import OriginalLostError, original_of
from deepsift.pipelines.review.index import Index
from deepsift.serving.bundle import Bundle
from deepsift.transforms.common.record import FIRST, Record, Status
from deepsift.transforms.jobs.attempts import Deferred, Scan, scan_in_pool
from deepsift.transforms.jobs.pool import Pool
from deepsift.transforms.results.spool import KEPT_COPY
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.sources.received import ReceivedUpload, is_received
from deepsift.transforms.work import ScanSettings, Work, model_versions


def can_look_closer(record: Record) -> bool:
    return any(look.look == FIRST for look in record.looks)


class ThoroughScans:
    """One at a time, in a worker that starts with the first."""

    def __init__(self, output: str, index: Index, models: str, bundle: Bundle) -> None:
        self._output, self._index, self._versions = output, index, model_versions(bundle)
        settings = ScanSettings(models, concurrent_scans=1, thorough=True)
        self._scan = Scan(settings, Work.of(settings, bundle), output)
        self._turns, self._pool = ThreadPoolExecutor(1), functools.cache(lambda: Pool(1))
        self.asked: dict[str, Future[str]] = {}  # by item; each ends in the key of the item with the new row

    def start(self, key: str, record: Record) -> None:
        if record.model_version not in self._versions or record.policy_version != self._scan.work.policy.version:
            raise OSError("Other models or thresholds scored this upload. Start the review with them as --models.")
        if key not in self.asked or self.asked[key].done():
            self.asked[key] = self._turns.submit(self._scan_again, record)

    def _scan_again(self, old: Record) -> str:
        upload = original_of(old)
        if is_received(old.uri):
            upload = ReceivedUpload(old.uri, old.source_version, old.size_bytes, old.uploaded_at, media=upload.uri)
        new = scan_in_pool(self._pool(), self._scan, upload).outcome
        if isinstance(new, Deferred) or new.status == Status.FAILED:  # which must not hide the verdict that it has
            raise OSError(f"The thorough scan failed: {new.reason if isinstance(new, Deferred) else new.error_message}")
        if old.content_sha256 not in (None, new.content_sha256):
            raise OriginalLostError("The original has changed since the scan")
        facts = [*new.facts, *(fact for fact in old.facts if fact.name == KEPT_COPY)]
        if not write_records(
            self._output, [replace(new, attributes=old.attributes, facts=facts)], listed_at=old.scanned_at
        ):
            raise OriginalLostError("It has been erased")
        self._index.refresh()
        return new.content_sha256 or new.scan_id
