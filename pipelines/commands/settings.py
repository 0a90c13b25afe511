"""The options that say how an upload is scanned. They need no pipeline."""

import argparse

from deepsift.pipelines.exits import UsageError
from deepsift.pipelines.terminal import warn
from deepsift.serving.bundle import HUB, STARTER
from deepsift.serving.triton.address import TritonServer
from deepsift.transforms.common.limits import Limits
from deepsift.transforms.detectors.analysis import NOT_IN_BUNDLE, not_run
from deepsift.transforms.scanner import detector_names
from deepsift.transforms.sources import storage
from deepsift.transforms.work import ScanSettings, Work


def settings_from(arguments: argparse.Namespace) -> ScanSettings:
    return ScanSettings(
        arguments.models if is_named(arguments.models) else storage.absolute(arguments.models),
        _triton(arguments),
        ("augment",) if arguments.augment else (),
        Limits(duration_seconds=arguments.max_seconds) if arguments.max_seconds else Limits(),
        detectors=detector_names(arguments.detectors),
        thorough=arguments.thorough,
    )


def warn_of_missing_detectors(arguments: argparse.Namespace, work: Work) -> None:
    missing = [entry.branch for entry in not_run(work) if entry.reason == NOT_IN_BUNDLE]
    if missing and not arguments.detectors:
        warn(f"the bundle {arguments.models} lacks these detectors, so they do not run: {', '.join(missing)}")


def is_named(bundle: str) -> bool:
    """Whether any machine finds it, without shared storage."""
    return bundle == STARTER or bundle.startswith(HUB)


def _triton(arguments: argparse.Namespace) -> TritonServer | None:
    tls = arguments.triton_tls or arguments.triton_ca is not None
    if not arguments.triton:
        if tls:
            raise UsageError("--triton-tls and --triton-ca need --triton HOST:PORT")
        return None
    if "://" in arguments.triton or not arguments.triton.rpartition(":")[2].isdigit():
        raise UsageError(f"--triton takes HOST:PORT of the gRPC service, not {arguments.triton}")
    return TritonServer(arguments.triton, tls, arguments.triton_ca, patience_seconds=arguments.triton_patience)
