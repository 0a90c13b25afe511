"""`deepsift scan`."""

import argparse
import os
from dataclasses import replace

from deepsift.pipelines.batch.run import run_batch
from deepsift.pipelines.commands.job import job_from, require_shared_storage
from deepsift.pipelines.exits import UsageError
from deepsift.transforms.results.set_aside import forget_finished, read_deferred
from deepsift.transforms.sources.listing import resolve_input


def scan(arguments: argparse.Namespace) -> int:
    if not arguments.inputs and not arguments.deferred:
        raise UsageError("name at least one INPUT, or pass --deferred")
    inputs = [resolve_input(given) for given in arguments.inputs]
    job = job_from(arguments, arguments.output)
    require_shared_storage(job, inputs)
    deferred = read_deferred(job.output) if arguments.deferred else {}
    if all(os.path.isfile(given) for given in inputs):
        job = replace(job, workers=max(1, min(job.workers, len(inputs) + len(deferred))))
    status = run_batch(job, [*inputs, *deferred.values()], retry_failed=arguments.retry_failed)
    forget_finished(job.output, deferred, job.work)
    return status
