"""The batch pipeline."""

import logging
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import apache_beam as beam

from deepsift.pipelines.batch.cluster import ScanAndCommit, Tally
from deepsift.pipelines.batch.local import LocalSteps
from deepsift.pipelines.job import Job
from deepsift.transforms.jobs.attempts import Scan
from deepsift.transforms.sources.listing import Unlisted, list_uploads
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.steps import Aside, CountOutcomes, Distribute, SkipFinished, WriteRecords, count, split

_log = logging.getLogger(__name__)


def build_batch(
    pipeline: beam.Pipeline,
    job: Job,
    inputs: Sequence[str | Upload],
    local: LocalSteps | None = None,
    *,
    retry_failed: bool = False,
    shares: int = 0,
) -> None:
    """Within Create, ParDo, GroupByKey and Flatten, which are all that Dask's runner knows. `shares` is for it."""
    # The inputs travel as one element, so that one worker lists them and loads the finished ids.
    listed = pipeline | "Inputs" >> beam.Create([list(inputs)]) | "List" >> beam.FlatMap(_list_all, job.output)
    uploads, unlisted = split(listed)
    listed_at = datetime.now(UTC)  # when Dask repeats a step, it must give what it gave before
    before = listed_at if shares else None
    due, finished = uploads | SkipFinished(job.output, job.work, retry_failed=retry_failed, before=before)
    tally = local.tally if local else lambda name="": beam.ParDo(Tally(name=name))
    totals = [finished | "Tally skipped" >> tally("skipped"), unlisted | "Tally unlisted" >> tally()]
    scan = Scan(job.settings, job.work, job.output)
    if local:
        records, deferred = local.scan(due, scan, job.workers) | CountOutcomes()
        stored, erased = records | WriteRecords(job.output, job.commit_seconds, job.notify)
        due | "Tally due" >> tally("due")
        deferred | "Tally deferred" >> tally()
        stored | "Tally records" >> tally()
        erased | "Tally erased" >> tally("erased")
        return
    if shares:  # Dask shuffles into as many partitions as it is given, so empty ones are added
        empty = pipeline | "Shares" >> beam.Create(range(shares - 1)) | "Empty" >> beam.Filter(lambda _: False)
        due = (due, empty) | "Widen" >> beam.Flatten()
    step = ScanAndCommit(scan, job.output, job.commit_seconds, job.notify, listed_at, on_dask=bool(shares))
    totals.append(due | Distribute() | "Signals, Policy and Commit" >> beam.ParDo(step))
    totals | "Totals" >> beam.Flatten()  # Dask runs only what the last step needs


def _list_all(inputs: Sequence[str | Upload], output: str) -> Iterator[Any]:
    for given in inputs:
        for found in [given] if isinstance(given, Upload) else list_uploads(given, output):
            if isinstance(found, Unlisted):
                _log.warning("cannot list %s: %s", found.uri, found.reason)
                count("remaining")
                yield Aside(found)
            else:
                yield found
