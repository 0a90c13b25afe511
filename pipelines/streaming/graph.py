"""The unbounded pipeline over Cloud Storage notifications."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.io.gcp.pubsub import PubsubMessage
from apache_beam.transforms.deduplicate import DeduplicatePerKey

from deepsift.pipelines.job import Job
from deepsift.transforms.results.delivery import Notify
from deepsift.transforms.results.record import Record
from deepsift.transforms.results.set_aside import keep_deferred, keep_rejected
from deepsift.transforms.results.writer import write_records
from deepsift.transforms.sources.notices import MalformedNoticeError, parse_notice
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.steps import Deferred, ScanUploads, SkipFinished, count

REMEMBER_SECONDS = 24 * 3600

_BATCH_RECORDS = 100
_WRITERS = 4


def scan_notices(notices: beam.PCollection[PubsubMessage], job: Job) -> Any:
    """Gives the key of every upload and malformed notice once it is safe in the output."""
    parsed = notices | "Parse" >> beam.FlatMap(_parse, job.output).with_outputs("rejected", main="uploads")
    checked = (
        parsed.uploads
        | "Key" >> beam.Map(lambda upload: (upload.key, upload)).with_output_types(tuple[str, Upload])
        | "Drop repeats" >> DeduplicatePerKey(processing_time_duration=REMEMBER_SECONDS)
        | "Unkey" >> beam.Values()
        | SkipFinished(job.output, job.work)
    )
    scanned = checked.due | ScanUploads(job.settings, job.work, outlast_outages=True)
    written = (
        scanned.records
        | "Assign writer"
        >> beam.Map(_with_writer, 1 if job.is_local else _WRITERS).with_output_types(tuple[int, Record])
        | "Batch" >> beam.GroupIntoBatches(_BATCH_RECORDS, job.commit_seconds)
        | "Drop writer" >> beam.Values()
        | "Write" >> beam.FlatMap(_write, job.output, job.notify)
    )
    deferred = scanned.deferred | "Keep deferred" >> beam.Map(_keep_deferred, job.output)
    skipped = checked.finished | "Already done" >> beam.Map(lambda upload: upload.key)
    return [parsed.rejected, skipped, deferred, written] | "Settled" >> beam.Flatten()


def key_of(notice: PubsubMessage, output: str) -> str | None:
    """What `scan_notices` will give for a notice; None if it ignores it."""
    try:
        upload = parse_notice(notice.attributes or {}, notice.data, output)
    except MalformedNoticeError:
        return f"notice {notice.message_id}"
    return upload.key if upload else None


def _parse(notice: PubsubMessage, output: str) -> Iterator[Any]:
    try:
        upload = parse_notice(notice.attributes or {}, notice.data, output)
    except MalformedNoticeError as error:
        keep_rejected(output, notice.attributes or {}, notice.data, str(error))
        count("notices_rejected")
        yield beam.pvalue.TaggedOutput("rejected", key_of(notice, output))
        return
    if upload:
        yield upload
    else:
        count("notices_ignored")


def _with_writer(record: Record, writers: int) -> tuple[int, Record]:
    return zlib.crc32(record.scan_id.encode()) % writers, record


def _write(batch: Iterable[Record], output: str, notify: Notify | None) -> list[str]:
    records = list(batch)
    write_records(output, records, notify)
    return [Upload(record.uri, record.source_version).key for record in records]


def _keep_deferred(deferred: Deferred, output: str) -> str:
    keep_deferred(output, deferred.upload, deferred.reason)
    return deferred.upload.key
