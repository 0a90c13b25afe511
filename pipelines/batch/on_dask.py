"""Running the batch pipeline on a Dask cluster. Importing this adds the runner's options to Beam's."""

import os
from collections.abc import Sequence
from importlib import metadata

import apache_beam as beam
import dask
import distributed
from apache_beam.runners.dask.dask_runner import DaskOptions, DaskRunner

from deepsift.pipelines.batch.graph import build_batch
from deepsift.pipelines.batch.totals import Totals
from deepsift.pipelines.exits import UsageError
from deepsift.pipelines.job import Job
from deepsift.pipelines.terminal import warn
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.upload import Upload

_SHARES_PER_THREAD, _FEWEST_SHARES = 8, 32  # a free worker takes over whole shares, so they must be many


def run_on_dask(job: Job, inputs: Sequence[str | Upload], retry_failed: bool) -> Totals:
    options = job.options.view_as(DaskOptions)
    if not (options.address or options.scheduler_file or dask.config.get("scheduler-address", None)):
        raise UsageError("name the scheduler with --dask_client_address; for one machine, leave out --runner")
    with distributed.Client(options.address, scheduler_file=options.scheduler_file) as client:
        if not client.nthreads():
            warn("the Dask cluster has no worker yet, so this waits for one")
            client.wait_for_workers(1)
        _check_workers(client, job.output)
        threads = sum(client.nthreads().values())
    shares = options.npartitions or max(_FEWEST_SHARES, _SHARES_PER_THREAD * threads)
    options.npartitions, options.partition_size = None, 1
    pipeline = beam.Pipeline(DaskRunner(), job.options)
    build_batch(pipeline, job, inputs, retry_failed=retry_failed, shares=shares)
    result = pipeline.run()
    with result.client as client:
        return sum(client.gather(result.futures)[0], Totals())


def _check_workers(client: distributed.Client, output: str) -> None:
    """Only the standard library is called there, since deepsift may be missing."""
    ours = metadata.version("deepsift")
    for worker, version in client.run(metadata.version, "deepsift", on_error="return").items():
        if version != ours:
            raise UsageError(f"the Dask worker {worker} needs deepsift {ours}; it answered: {version}")
    for worker, is_there in ({} if storage.is_remote(output) else client.run(os.path.isdir, output)).items():
        if not is_there:
            raise UsageError(f"the Dask worker {worker} does not see {output}; use a bucket or a shared mount")
