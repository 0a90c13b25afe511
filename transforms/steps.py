"""The Beam steps that batch and streaming jobs share. None has tagged outputs, which Dask's runner would mix."""

import functools
import multiprocessing
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics
from apache_beam.utils.shared import Shared

from deepsift.serving.bundle import STARTER
from deepsift.serving.triton.address import TritonServer
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.common.record import Record
from deepsift.transforms.jobs import keyed
from deepsift.transforms.jobs.attempts import Attempt, Deferred, Scan, scan_in_pool
from deepsift.transforms.jobs.pool import Pool
from deepsift.transforms.results.delivery import Notify
from deepsift.transforms.results.later_attributes import LaterAttributes
from deepsift.transforms.results.lookup import StoredRecords
from deepsift.transforms.results.reader import finished_ids
from deepsift.transforms.results.writer import ResultWriter
from deepsift.transforms.scanner import detector_names
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.work import ScanSettings, Work

METRICS = "deepsift"

_LOOK_UPS_AT_ONCE = 2000

_pool_of, _starting = functools.cache(Pool), threading.Lock()  # the threads of a runner's process share one


def count(name: str, amount: int = 1) -> None:
    Metrics.counter(METRICS, name).inc(amount)


@dataclass(frozen=True)
class Aside:
    """An element for a step's second output."""

    element: Any


def split(elements: beam.PCollection[Any]) -> tuple[Any, Any]:
    """The plain elements, and those that were put `Aside`."""
    return (
        elements | "Main" >> beam.Filter(lambda each: not isinstance(each, Aside)),
        elements | "Aside" >> beam.FlatMap(lambda each: [each.element] if isinstance(each, Aside) else []),
    )


class SkipFinished(beam.PTransform):
    """Uploads to those that have no row under `output`, or none from `before` a time, and the others."""

    def __init__(self, output: str, work: Work, *, retry_failed: bool = False, before: datetime | None = None) -> None:
        super().__init__()
        self._step = _SkipFinished(output, work, retry_failed, before)

    def expand(self, uploads: beam.PCollection[Upload]) -> Any:
        return split(uploads | beam.ParDo(self._step))


class Distribute(beam.PTransform):
    """Spreads uploads over the workers, each once however many inputs name it."""

    def expand(self, uploads: beam.PCollection[Upload]) -> Any:
        return (
            uploads
            | "Key" >> beam.Map(lambda upload: (upload.key, upload)).with_output_types(tuple[str, Upload])
            | "Shuffle" >> beam.GroupByKey()
            | "TakeOne" >> beam.FlatMapTuple(lambda _, copies: keyed.without_copies(copies))
        )


class ScanUploads(beam.PTransform):
    """Uploads to `Attempt`s."""

    def __init__(self, scan: Scan) -> None:
        super().__init__()
        self._scan = scan

    def expand(self, uploads: beam.PCollection[Upload]) -> Any:
        return uploads | "Signals and Policy" >> beam.Map(attempt, self._scan)


class CountOutcomes(beam.PTransform):
    """`Attempt`s to metrics, their records, and the uploads that a fault of ours or of storage deferred."""

    def expand(self, attempts: beam.PCollection[Attempt]) -> Any:
        return split(attempts | beam.Map(counted) | beam.Map(lambda it: Aside(it) if isinstance(it, Deferred) else it))


class WriteRecords(beam.PTransform):
    """Commits records under `output` while a bundle runs, and gives the stored ones and the erased ones."""

    def __init__(self, output: str, commit_seconds: float = 25, notify: Notify | None = None) -> None:
        super().__init__()
        self._arguments = output, commit_seconds, notify

    def expand(self, records: beam.PCollection[Record]) -> Any:
        step = _Write(*self._arguments, listed_at=datetime.now(UTC) if records.is_bounded else None)
        return split(records | beam.ParDo(step))


class ScoreUploads(beam.PTransform):
    """Locations or `Upload`s to their `Record`s, and `(key, location)` pairs to `(key, record)` pairs.

    With `output`, uploads that have a row there are skipped and new rows are committed there, as by
    `deepsift scan`. With `emit_skipped`, their stored records are given too.
    A fault of storage or models is raised, so that the runner's retries apply.
    """

    def __init__(
        self,
        output: str | os.PathLike[str] | None = None,
        models: str = STARTER,
        triton: TritonServer | None = None,
        *,
        detectors: Sequence[str] | None = None,
        emit_skipped: bool = False,
        thorough: bool = False,
    ) -> None:
        super().__init__()
        if emit_skipped and output is None:
            raise ValueError("emit_skipped needs an output, where the stored records are")
        self._emit_skipped = emit_skipped
        self._output = None if output is None else storage.absolute(output)
        self._settings = ScanSettings(models, triton, detectors=detector_names(detectors), thorough=thorough)

    def expand(self, locations: beam.PCollection[Any]) -> Any:
        work = Work.of(self._settings, load_bundle(self._settings.models))
        uploads = locations | "Look up" >> beam.Map(keyed.upload_of)
        if self._output:
            uploads, finished = uploads | SkipFinished(self._output, work)
        is_batch = locations.is_bounded and locations.windowing.is_default()
        scan = Scan(self._settings, work, self._output, in_pool=False)  # a pool would run the caller's script again
        attempts = uploads | (Distribute() if is_batch else beam.Reshuffle()) | ScanUploads(scan)
        records = attempts | "Count or raise" >> beam.Map(_record_of)
        if self._output:
            records = records | WriteRecords(self._output) | "Stored or not" >> beam.Flatten()
        if self._output and self._emit_skipped:
            batches = finished | beam.BatchElements(_LOOK_UPS_AT_ONCE, _LOOK_UPS_AT_ONCE)
            stored = batches | "Read stored" >> beam.ParDo(_ReadStored(self._output, work))
            records = (records, stored) | beam.Flatten()
        return records | "Restore keys" >> beam.FlatMap(keyed.elements_of).with_output_types(Any)


def _record_of(attempt: Attempt) -> Any:
    if isinstance(outcome := counted(attempt), Deferred):
        raise OSError(f"{outcome.upload.uri}: {outcome.reason}")
    return outcome


@dataclass
class _FinishedIds:
    ids: set[str]


@dataclass(eq=False)
class _SkipFinished(beam.DoFn):
    output: str
    work: Work
    retry_failed: bool
    before: datetime | None
    shared: Shared = field(default_factory=Shared)

    def setup(self) -> None:
        self._later = LaterAttributes(self.output)
        self._finished = self.shared.acquire(
            lambda: _FinishedIds(finished_ids(self.output, retry_failed=self.retry_failed, before=self.before))
        )

    def process(self, upload: Upload) -> Iterator[Any]:
        if self.work.is_settled(upload, self._finished.ids):
            count("skipped")
            self._later.add(upload)
            yield Aside(upload)
        else:
            yield upload

    def finish_bundle(self) -> None:
        self._later.commit()


@dataclass(eq=False)
class _ReadStored(beam.DoFn):
    output: str
    work: Work
    shared: Shared = field(default_factory=Shared)

    def setup(self) -> None:
        self._stored = self.shared.acquire(lambda: StoredRecords(self.output))

    def process(self, uploads: list[Upload]) -> Iterable[Record]:
        records = self._stored.first_of_each([list(self.work.settling_ids(upload)) for upload in uploads])
        return list(map(keyed.with_keys_of, uploads, records))


@dataclass(eq=False)
class _Write(beam.DoFn):
    output: str
    commit_seconds: float
    notify: Notify | None
    listed_at: datetime | None

    def setup(self) -> None:
        self._writer = ResultWriter(self.output, self.commit_seconds, self.notify, self.listed_at)

    def process(self, record: Record) -> Iterator[Any]:
        if self._writer.add(record):
            yield record
        else:
            count("erased")
            yield Aside(record)

    def finish_bundle(self) -> None:
        self._writer.commit()

    def teardown(self) -> None:
        self._writer.commit()


def attempt(upload: Upload, scan: Scan, processes: int | None = None) -> Attempt:
    if not scan.in_pool:
        return scan(upload)
    with _starting:
        # A daemon, such as Dask's worker, may have no children lest they outlive it. The pool's do not.
        multiprocessing.current_process().daemon = False
        pool = _pool_of(processes or scan.settings.concurrent_scans)
    return scan_in_pool(pool, scan, upload)


def counted(attempt: Attempt) -> Any:
    """Its outcome, once the metrics have it."""
    record = attempt.outcome
    count("triton_retries", attempt.retries)
    if isinstance(record, Deferred):
        count("remaining")
        return record
    for stage, seconds in attempt.seconds.items():
        Metrics.distribution(METRICS, f"{stage}_ms").update(round(1000 * seconds))
    count(record.outcome)
    count("analyzed_ms", round(1000 * (record.analyzed_seconds or 0)))
    count(f"status_{record.status}")
    if record.verdict:
        count(f"verdict_{record.verdict}")
    if record.uploaded_at:
        waited = (record.scanned_at - record.uploaded_at).total_seconds()
        Metrics.distribution(METRICS, "upload_to_record_seconds").update(round(waited))
    return record
