"""The options that every scanning command shares, checked before any work begins."""

import argparse
import os
from collections.abc import Sequence
from dataclasses import replace

import psutil
from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser

from deepsift.pipelines.exits import UsageError
from deepsift.pipelines.job import Job
from deepsift.serving.bundle import HUB, STARTER
from deepsift.serving.triton.address import TritonServer
from deepsift.transforms.limits import Limits
from deepsift.transforms.scanner import detector_names, plan_work
from deepsift.transforms.sources import links, storage
from deepsift.transforms.work import ScanSettings

_WORKER_BYTES = 2 * 2**30
_COMMIT_SECONDS = {False: 25, True: 5}  # by whether the job streams


def job_from(arguments: argparse.Namespace, output: str) -> Job:
    if not storage.is_supported(output):
        raise UsageError(f"{output}: results go to a local folder, gs:// or s3://")
    if os.path.isfile(output):
        raise UsageError(f"{output} is a file; results go to a folder")
    is_named = arguments.models == STARTER or arguments.models.startswith(HUB)
    settings = ScanSettings(
        arguments.models if is_named else storage.absolute(arguments.models),
        _triton(arguments),
        arguments.augment,
        detectors=detector_names(arguments.detectors),
    )
    if arguments.max_seconds:
        settings = replace(settings, limits=Limits(duration_seconds=arguments.max_seconds))
    job = Job(
        storage.absolute(output),
        settings,
        plan_work(settings, load=False),
        arguments.workers or _affordable_workers(),
        arguments.commit_seconds or _COMMIT_SECONDS[arguments.command == "watch"],
        _beam_options(arguments.beam_options),
    )
    if not job.is_local:
        require_shared_storage(job, [job.output] if is_named else [job.output, settings.models])
    else:  # a cluster's Triton server may be out of the launcher's reach; there, each worker checks it
        plan_work(settings, load=True)
    return job


def require_shared_storage(job: Job, locations: Sequence[str]) -> None:
    if job.runner.startswith("dataflow"):
        for location in locations:
            if not (storage.is_remote(location.removeprefix("@")) or links.is_link(location)):
                raise UsageError(f"{location} is on this machine, where Dataflow's workers cannot reach it; use gs://")


def unknown_beam_options(flags: list[str]) -> list[str]:
    """Beam would drop a misspelt option or a misplaced input in silence."""
    parser = _BeamArgumentParser(
        prog="deepsift", allow_abbrev=False, add_help=False, conflict_handler="resolve", usage=argparse.SUPPRESS
    )
    for group in PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    return list(parser.parse_known_args(flags)[1])


def _triton(arguments: argparse.Namespace) -> TritonServer | None:
    tls = arguments.triton_tls or arguments.triton_ca is not None
    if not arguments.triton:
        if tls:
            raise UsageError("--triton-tls and --triton-ca need --triton HOST:PORT")
        return None
    if "://" in arguments.triton or not arguments.triton.rpartition(":")[2].isdigit():
        raise UsageError(f"--triton takes HOST:PORT of the gRPC service, not {arguments.triton}")
    return TritonServer(arguments.triton, tls, arguments.triton_ca, patience_seconds=arguments.triton_patience)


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
