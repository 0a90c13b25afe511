"""A batch's steps on a cluster.

Dask runs a step on a whole share of the uploads before the next step sees any, and repeats the finished shares of a
worker that it loses. So one step both scans and commits, and passes on nothing but totals.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.shared import Shared

from deepsift.pipelines.batch.totals import Totals
from deepsift.transforms.common.record import Record
from deepsift.transforms.jobs.attempts import Scan
from deepsift.transforms.results.delivery import Notify
from deepsift.transforms.results.finished import FinishedScans
from deepsift.transforms.results.writer import ResultWriter
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.steps import attempt, count, counted


@dataclass(eq=False, kw_only=True)
class Tally(beam.DoFn):
    """Gives the `Totals` of each bundle."""

    name: str = ""

    def start_bundle(self) -> None:
        self._totals = Totals()

    def process(self, element: Any) -> None:
        self._totals.add(element, self.name)

    def finish_bundle(self) -> Iterator[Any]:
        yield GlobalWindows.windowed_value(self._totals)


@dataclass(eq=False)
class ScanAndCommit(Tally):
    scan: Scan
    output: str
    commit_seconds: float
    notify: Notify | None
    listed_at: datetime
    on_dask: bool
    shared: Shared = field(default_factory=Shared)

    def setup(self) -> None:
        self._writer = ResultWriter(self.output, self.commit_seconds, self.notify, self.listed_at)
        self._stored = self.shared.acquire(lambda: FinishedScans(self.output, since=self.listed_at))

    def process(self, upload: Upload) -> None:
        if self.on_dask and not self._totals.counts:
            self._stored.catch_up()
        if any(self._stored.has(scan_id, self.listed_at) for scan_id in self.scan.work.settling_ids(upload)):
            self._totals.add(upload, "skipped")
            return
        outcome = counted(attempt(upload, self.scan, _threads_of_worker() if self.on_dask else None))
        if is_erased := isinstance(outcome, Record) and not self._writer.add(outcome):
            count("erased")
        self._totals.add(outcome, "erased" * is_erased)

    def finish_bundle(self) -> Iterator[Any]:
        self._writer.commit()
        yield from super().finish_bundle()

    def teardown(self) -> None:
        self._writer.commit()


def _threads_of_worker() -> int:
    import distributed

    return int(distributed.get_worker().state.nthreads)
