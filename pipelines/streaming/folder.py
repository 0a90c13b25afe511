"""Watching a folder: small batch pipelines over what has arrived, with the models kept loaded.

Beam's unbounded file sources do not work on its local runners.
"""

import queue
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from deepsift.pipelines.job import Job
from deepsift.transforms.results.reader import finished_ids
from deepsift.transforms.results.record import Record
from deepsift.transforms.sources.arrivals import Arrivals
from deepsift.transforms.sources.listing import Unlisted, list_uploads
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.steps import Deferred, ScanUploads, WriteRecords

_POLL_SECONDS = 1.0
_LISTING_SHARE = 0.02  # of a core: a huge folder is listed less often
_ROUND_UPLOADS = 8
_RETRY_SECONDS = 60

_deferred: queue.SimpleQueue[Upload] = queue.SimpleQueue()  # the runner pickles its steps, so they reach this by name
_building = threading.Lock()


def start_watching(job: Job, folder: str, settle_seconds: float, start: Callable[[Callable[[], object]], None]) -> None:
    # The latest arrival goes first, so that catching up on a backlog does not delay it.
    rounds: queue.LifoQueue[list[Upload]] = queue.LifoQueue()
    for _ in range(job.settings.concurrent_scans):
        start(lambda: _scan_rounds(job, rounds))
    start(lambda: _poll(job, folder, Arrivals(settle_seconds), rounds))


def _poll(job: Job, folder: str, arrivals: Arrivals, rounds: queue.Queue[list[Upload]]) -> NoReturn:
    finished = finished_ids(job.output)
    claimed: set[str] = set()
    reported: set[Unlisted] = set()
    while True:
        started = time.thread_time()
        while not _deferred.empty():
            upload = _deferred.get()
            claimed.discard(upload.key)
            arrivals.again_at(upload, time.monotonic() + _RETRY_SECONDS)
        found = list(list_uploads(folder, job.output))
        for place in {entry for entry in found if isinstance(entry, Unlisted)} - reported:
            print(f"deepsift: cannot list {place.uri}: {place.reason}", file=sys.stderr)
            reported.add(place)
        ready = arrivals.ready(
            (entry for entry in found if isinstance(entry, Upload) and entry.uri != folder), time.monotonic()
        )
        due = [upload for upload in ready if upload.key not in claimed and not job.work.is_settled(upload, finished)]
        claimed.update(upload.key for upload in due)
        size = max(1, min(_ROUND_UPLOADS, len(due) // (4 * job.settings.concurrent_scans)))
        for first in range(0, len(due), size):
            rounds.put(due[first : first + size])
        time.sleep(max(_POLL_SECONDS, (time.thread_time() - started) / _LISTING_SHARE))


def _scan_rounds(job: Job, rounds: queue.Queue[list[Upload]]) -> NoReturn:
    while True:
        uploads = rounds.get()
        with _building:  # Beam numbers its steps in unguarded globals
            pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions([]))
            scanned = (
                pipeline
                | beam.Create(uploads, reshuffle=False)
                | ScanUploads(job.settings, job.work, outlast_outages=True)
            )
            scanned.records | WriteRecords(job.output, job.commit_seconds, job.notify) | beam.Map(_announce)
            scanned.deferred | beam.Map(_retry_later)
            graph = pipeline.to_runner_api(
                default_environment=beam.transforms.environments.EmbeddedPythonEnvironment.default()
            )
        FnApiRunner().run_via_runner_api(graph, pipeline.options)


def _announce(record: Record) -> None:
    score = "" if record.score is None else f"{record.score:.2f}"
    print(f"{record.outcome:<13}{score:>5}  {record.uri!r}\n", end="", flush=True)


def _retry_later(deferred: Deferred) -> None:
    print(f"deepsift: will try {deferred.upload.uri!r} again: {deferred.reason}", file=sys.stderr)
    _deferred.put(deferred.upload)
