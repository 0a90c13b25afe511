"""`deepsift scan`."""

import argparse
import importlib
from datetime import UTC, datetime

from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from deepsift.pipelines.batch.run import run_batch
from deepsift.pipelines.commands.dry_run import dry_run
from deepsift.pipelines.commands.job import create_output, job_from, require_shared_storage
from deepsift.pipelines.commands.notify import finish_sending, start_sending
from deepsift.pipelines.commands.suspects import print_suspects
from deepsift.pipelines.exits import UsageError
from deepsift.transforms.results.set_aside import forget_finished, read_deferred
from deepsift.transforms.sources.listing import resolve_input


def scan(arguments: argparse.Namespace) -> int:
    if not arguments.inputs and not arguments.deferred:
        raise UsageError("name at least one INPUT, or pass --deferred")
    inputs = [resolve_input(given) for given in arguments.inputs]
    _import_runner(arguments.beam_options)
    job = job_from(arguments, arguments.output, load=not arguments.only_plan)
    require_shared_storage(job, inputs)
    deferred = read_deferred(job.output) if arguments.deferred else {}
    if arguments.only_plan:
        return dry_run([*inputs, *deferred.values()], job.output, job.work, retry_failed=arguments.retry_failed)
    create_output(job)
    started_at, sender = datetime.now(UTC), start_sending(job)
    status = run_batch(job, [*inputs, *deferred.values()], retry_failed=arguments.retry_failed)
    forget_finished(job.output, deferred, job.work)
    if job.is_waited_for:
        status = max(status, finish_sending(job, sender))
        print_suspects(arguments.output, started_at)
    return status


def _import_runner(flags: list[str]) -> None:
    """Beam does not know Dask's options until then."""
    if "dask" in str(PipelineOptions(flags).view_as(StandardOptions).runner).lower():
        try:
            importlib.import_module("deepsift.pipelines.batch.on_dask")
        except ModuleNotFoundError as error:
            raise UsageError(f"DaskRunner needs the extra deepsift[dask] ({error})") from None
