"""Running the batch pipeline, here or on a cluster."""

import signal
import sys
import time
from collections.abc import Sequence

import apache_beam as beam
from apache_beam.metrics import MetricsFilter
from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from tqdm import tqdm

from deepsift.pipelines.batch.graph import build_batch
from deepsift.pipelines.batch.local import LocalSteps
from deepsift.pipelines.batch.totals import Totals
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
        totals, ending = _run_here(job, inputs, retry_failed)
    elif job.runner.startswith("dask"):
        from deepsift.pipelines.batch.on_dask import run_on_dask

        totals = run_on_dask(job, inputs, retry_failed)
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


def _run_here(job: Job, inputs: Sequence[str | Upload], retry_failed: bool) -> tuple[Totals, Ending]:
    supervisor, local = Supervisor(), LocalSteps()
    with supervisor.listening(), tqdm(unit=" uploads", leave=False, disable=None, smoothing=0) as progress:

        def on_tick() -> None:
            counts = local.totals.counts
            progress.total = counts["due"]
            progress.set_postfix(flagged=counts["flagged"], skipped=counts["skipped"], refresh=False)
            progress.update(local.totals.scanned + counts["remaining"] + counts["erased"] - progress.n)

        direct = job.options.view_as(DirectOptions)
        direct.direct_running_mode, direct.direct_num_workers = "in_memory", 1  # the pool has the workers
        pipeline = local_pipeline(FnApiRunner(), job.options)
        build_batch(pipeline, job, inputs, local, retry_failed=retry_failed)
        supervisor.start(pipeline.run)
        if ending := supervisor.wait(on_tick):
            try:
                commit_all_before_exit()
            except Exception as error:  # raised, it would wait for the uploads that have begun
                ending = error
    return local.totals, ending


def _run_on_cluster(job: Job, inputs: Sequence[str | Upload], retry_failed: bool, totals: Totals) -> bool:
    """Whether the job was waited for."""
    pipeline = beam.Pipeline(options=job.options)
    build_batch(pipeline, job, inputs, retry_failed=retry_failed)
    result = pipeline.run()
    if not job.wait_for(result):
        return False
    for counter in result.metrics().query(MetricsFilter().with_namespace(METRICS))["counters"]:
        totals.counts[counter.key.metric.name] += counter.result
    return True
