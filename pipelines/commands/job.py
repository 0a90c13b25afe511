"""The options that every scanning command shares, checked before any work begins."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import replace

import psutil
from apache_beam.options.pipeline_options import PipelineOptions

from deepsift.pipelines.commands.notify import notify_from
from deepsift.pipelines.commands.settings import is_named, settings_from, warn_of_missing_detectors
from deepsift.pipelines.exits import UsageError
from deepsift.pipelines.job import Job
from deepsift.pipelines.private_names import unknown_beam_options
from deepsift.transforms.bundles import load_bundle
from deepsift.transforms.scanner import fetch_models
from deepsift.transforms.sources import links, storage
from deepsift.transforms.work import Work

_WORKER_BYTES = 2 * 2**30
_COMMIT_SECONDS = {False: 25, True: 5}  # by whether the job streams


def job_from(arguments: argparse.Namespace, output: str, *, load: bool = True) -> Job:
    if not storage.is_supported(output):
        raise UsageError(f"{output}: results go to a local folder, gs:// or s3://")
    if os.path.isfile(output):
        raise UsageError(f"{output} is a file; results go to a folder")
    settings = settings_from(arguments)
    bundle = load_bundle(settings.models)
    job = Job(
        storage.absolute(output),
        settings,
        Work.of(settings, bundle),
        arguments.workers or _affordable_workers(),
        arguments.commit_seconds or _COMMIT_SECONDS[arguments.command == "watch"],
        _beam_options(arguments.beam_options),
    )
    job = replace(job, notify=notify_from(arguments, job))
    warn_of_missing_detectors(arguments, job.work)
    if not job.is_local:
        require_shared_storage(job, [job.output] if is_named(settings.models) else [job.output, settings.models])
        require_shared_storage(job, list(filter(None, [getattr(arguments, "notify_secret", None)])))
    elif load:  # a cluster's Triton server may be out of the launcher's reach; there, each worker checks it
        fetch_models(bundle, settings, job.work)
    return job


def create_output(job: Job) -> None:
    """Before the first row, so that `forget` can be run on it."""
    if not storage.is_remote(job.output):
        os.makedirs(job.output, exist_ok=True)


def require_shared_storage(job: Job, locations: Sequence[str]) -> None:
    if job.runner.startswith("dataflow"):
        for location in locations:
            if not (storage.is_remote(location.removeprefix("@")) or links.is_link(location)):
                raise UsageError(f"{location} is on this machine, where Dataflow's workers cannot reach it; use gs://")


def _beam_options(flags: list[str]) -> PipelineOptions:
    if unknown := unknown_beam_options(flags):
        raise UsageError(f"unrecognized arguments: {' '.join(unknown)} (inputs go before the options)")
    return PipelineOptions(flags)


def _affordable_workers() -> int:
    """Within a container's limits too, which joblib reads for cores."""
    import joblib

    return int(max(1, min(joblib.cpu_count(), _available_bytes() // _WORKER_BYTES)))


def _available_bytes() -> int:
    available = int(psutil.virtual_memory().available)
    try:
        with open("/sys/fs/cgroup/memory.max", encoding="ascii") as limit:
            return min(available, int(limit.read()))
    except (OSError, ValueError):  # no control group, or one without a limit
        return available
