"""The unbounded pipeline over Cloud Storage notifications, which Dataflow runs."""

import zlib
from collections.abc import Iterator

import apache_beam as beam
from apache_beam.io.gcp.pubsub import PubsubMessage
from apache_beam.transforms.deduplicate import DeduplicatePerKey

from deepsift.pipelines.job import Job
from deepsift.pipelines.streaming.upkeep import try_to_compact
from deepsift.transforms.common.record import Record
from deepsift.transforms.jobs.attempts import Deferred, Scan
from deepsift.transforms.results.set_aside import keep_deferred, keep_rejected
from deepsift.transforms.sources.notices import MalformedNoticeError, parse_notice
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.steps import CountOutcomes, ScanUploads, SkipFinished, WriteRecords, count

_REMEMBER_SECONDS = 24 * 3600
_BATCH_RECORDS = 100
_WRITERS = 4
_HELD_SECONDS = 3600  # in effect until the bundle ends, so that a batch makes one file


def scan_notices(notices: beam.PCollection[PubsubMessage], job: Job, compact_seconds: float) -> None:
    uploads = notices | "Parse" >> beam.FlatMap(_parse, job.output)
    due, _ = (
        uploads
        | "Key" >> beam.Map(lambda upload: (upload.key, upload)).with_output_types(tuple[str, Upload])
        # In event time, because a drain fires those timers at once but waits for the others.
        | "Drop repeats" >> DeduplicatePerKey(event_time_duration=_REMEMBER_SECONDS)
        | "Unkey" >> beam.Values()
        | SkipFinished(job.output, job.work)
    )
    records, deferred = (
        due | ScanUploads(Scan(job.settings, job.work, job.output, outlast_outages=True)) | CountOutcomes()
    )
    (
        records
        | "Assign writer" >> beam.Map(_with_writer).with_output_types(tuple[int, Record])
        | "Batch" >> beam.GroupIntoBatches(_BATCH_RECORDS, job.commit_seconds)
        | "Unbatch" >> beam.FlatMapTuple(lambda _, batch: batch)
        | WriteRecords(job.output, _HELD_SECONDS, job.notify)
    )
    deferred | "Keep deferred" >> beam.Map(_keep_deferred, job.output)
    (
        uploads
        | "Periods" >> beam.WindowInto(beam.window.FixedWindows(compact_seconds))
        | "Once a period" >> beam.combiners.Count.Globally().without_defaults()
        | "Compact" >> beam.Map(lambda _, output: try_to_compact(output), job.output)
    )


def _parse(notice: PubsubMessage, output: str) -> Iterator[Upload]:
    try:
        upload = parse_notice(notice.attributes or {}, notice.data, output)
    except MalformedNoticeError as error:
        keep_rejected(output, notice.attributes or {}, notice.data, str(error))
        count("notices_rejected")
        return
    if upload:
        yield upload
    else:
        count("notices_ignored")


def _with_writer(record: Record) -> tuple[int, Record]:
    return zlib.crc32(record.scan_id.encode()) % _WRITERS, record


def _keep_deferred(deferred: Deferred, output: str) -> None:
    keep_deferred(output, deferred.upload, deferred.reason)
