"""The batch pipeline."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam

from deepsift.pipelines.batch.local import LocalSteps
from deepsift.pipelines.job import Job
from deepsift.transforms.attempts import Scan
from deepsift.transforms.sources.listing import Unlisted, list_uploads
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.steps import CountOutcomes, Distribute, ScanUploads, SkipFinished, WriteRecords, count

_log = logging.getLogger(__name__)


def build_batch(
    pipeline: beam.Pipeline,
    job: Job,
    inputs: Sequence[str | Upload],
    local: LocalSteps | None = None,
    *,
    retry_failed: bool = False,
) -> None:
    # The inputs travel as one element, so that one worker lists them and loads the finished ids.
    listed = (
        pipeline
        | "Inputs" >> beam.Create([list(inputs)])
        | "List" >> beam.FlatMap(_list_all, job.output).with_outputs("unlisted", main="uploads")
    )
    checked = listed.uploads | SkipFinished(job.output, job.work, retry_failed=retry_failed)
    scan = Scan(job.settings, job.work)
    attempts = local.scan(checked.due, scan, job.workers) if local else checked.due | Distribute() | ScanUploads(scan)
    scanned = attempts | CountOutcomes()
    written = scanned.records | WriteRecords(job.output, job.commit_seconds, job.notify)
    if local:
        checked.due | "Tally due" >> local.tally("due")
        checked.finished | "Tally skipped" >> local.tally("skipped")
        listed.unlisted | "Tally unlisted" >> local.tally()
        scanned.deferred | "Tally deferred" >> local.tally()
        written.stored | "Tally records" >> local.tally()
        written.erased | "Tally erased" >> local.tally("erased")


def _list_all(inputs: Sequence[str | Upload], output: str) -> Iterator[Any]:
    for given in inputs:
        for found in [given] if isinstance(given, Upload) else list_uploads(given, output):
            if isinstance(found, Unlisted):
                _log.warning("cannot list %s: %s", found.uri, found.reason)
                count("remaining")
                yield beam.pvalue.TaggedOutput("unlisted", found)
            else:
                yield found
