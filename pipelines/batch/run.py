"""Running the batch pipeline, here or on a cluster."""

import contextlib
import os
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence

import apache_beam as beam
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tqdm import tqdm

from deepsift.pipelines.batch.graph import build_batch
from deepsift.pipelines.batch.tally import Totals
from deepsift.pipelines.exits import DONE, WORK_REMAINS, cause_of, exit_now
from deepsift.pipelines.job import Job
from deepsift.pipelines.private_names import local_pipeline
from deepsift.pipelines.supervise import Ending, Supervisor
from deepsift.transforms.results.writer import commit_all_before_exit
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.steps import METRICS

_RESUME = "Finished rows are kept. Run the same command again to do the rest."


def run_batch(job: Job, inputs: Sequence[str | Upload], *, retry_failed: bool = False) -> int:
    """Scan, print the summary and give the exit status. A local job that is cut short exits here."""
    started, totals, ending = time.monotonic(), Totals(), None
    if job.is_local:
        ending = _run_here(job, inputs, retry_failed, totals)
    elif not _run_on_cluster(job, inputs, retry_failed, totals):
        return DONE
    print(totals.summary(time.monotonic() - started))
    for reason in totals.reasons:
        print(f"deepsift: not scanned: {reason}", file=sys.stderr)
    if isinstance(ending, signal.Signals):
        print(f"deepsift: stopped. {_RESUME}", file=sys.stderr)
        exit_now(128 + ending)
    if ending:
        print(f"deepsift: {cause_of(ending)}\n{_RESUME}", file=sys.stderr)
        exit_now(WORK_REMAINS)
    if totals.counts["remaining"]:
        print(_RESUME, file=sys.stderr)
        return WORK_REMAINS
    return DONE


def _run_here(job: Job, inputs: Sequence[str | Upload], retry_failed: bool, totals: Totals) -> Ending:
    supervisor = Supervisor()
    with (
        supervisor.listening(),
        _scratch_file() as backlog_file,
        _scratch_file() as tally_file,
        open(tally_file, encoding="utf-8") as tally,
        tqdm(unit=" uploads", leave=False, disable=None, smoothing=0) as progress,
    ):

        def on_tick() -> None:
            totals.catch_up(tally)
            progress.total = totals.counts["due"]
            progress.set_postfix(flagged=totals.counts["flagged"], skipped=totals.counts["skipped"], refresh=False)
            progress.update(totals.scanned + totals.counts["remaining"] + totals.counts["erased"] - progress.n)

        direct = job.options.view_as(DirectOptions)
        direct.direct_running_mode, direct.direct_num_workers = "in_memory", 1  # the pool has the workers
        pipeline = local_pipeline(FnApiRunner(), job.options)
        build_batch(pipeline, job, inputs, tally_file, backlog_file=backlog_file, retry_failed=retry_failed)
        supervisor.start(pipeline.run)
        ending = supervisor.wait(on_tick)
        if ending:
            commit_all_before_exit()
        totals.catch_up(tally)
    return ending


@contextlib.contextmanager
def _scratch_file() -> Iterator[str]:
    """A path for the pickled steps. On Linux the file is in no folder, so even `kill -9` leaves nothing behind."""
    has_proc = os.path.isdir("/proc/self/fd")
    with tempfile.TemporaryFile() if has_proc else tempfile.NamedTemporaryFile(prefix="deepsift-") as file:
        yield f"/proc/self/fd/{file.fileno()}" if has_proc else file.name


def _run_on_cluster(job: Job, inputs: Sequence[str | Upload], retry_failed: bool, totals: Totals) -> bool:
    """Whether the job was waited for."""
    pipeline = beam.Pipeline(options=job.options)
    build_batch(pipeline, job, inputs, None, retry_failed=retry_failed)
    result = pipeline.run()
    if not job.wait_for(result):
        return False
    for counter in result.metrics().query(MetricsFilter().with_namespace(METRICS))["counters"]:
        totals.counts[counter.key.metric.name] += counter.result
    return True
