"""`deepsift watch`."""

import argparse
import re
import signal
import sys
from dataclasses import replace
from typing import NoReturn

import apache_beam as beam
from apache_beam.options.pipeline_options import StandardOptions

from deepsift.pipelines.commands.job import job_from
from deepsift.pipelines.commands.notify import start_sending
from deepsift.pipelines.exits import DONE, WORK_REMAINS, UsageError, cause_of, exit_now
from deepsift.pipelines.job import Job
from deepsift.pipelines.streaming.folder import start_watching
from deepsift.pipelines.streaming.graph import scan_notices
from deepsift.pipelines.supervise import Supervisor
from deepsift.transforms.results.writer import commit_all_before_exit
from deepsift.transforms.scanner import shared_scanner
from deepsift.transforms.sources import storage

_DRAIN_SECONDS = 20  # within the 30 s that Kubernetes allows after SIGTERM


def watch(arguments: argparse.Namespace) -> int:
    subscription, folder = arguments.subscription, arguments.folder and storage.absolute(arguments.folder)
    if subscription and not re.fullmatch(r"projects/[^/]+/subscriptions/[^/]+", subscription):
        raise UsageError(f"--subscription takes projects/PROJECT/subscriptions/NAME, not {subscription}")
    if not subscription and not (folder and storage.filesystem(folder).isdir(folder)):
        raise UsageError(f"{arguments.folder}: no such folder")
    job = job_from(arguments, arguments.output)
    job.options.view_as(StandardOptions).streaming = bool(subscription)
    if job.is_local:
        start_sending(job)
        _watch_here(job, subscription, folder, arguments.settle_seconds)
    return _submit(job, subscription)


def _watch_here(job: Job, subscription: str | None, folder: str, settle_seconds: float) -> NoReturn:
    # Two at least, so that one long upload does not hold up every short one.
    job = replace(job, settings=replace(job.settings, concurrent_scans=max(2, job.workers)))
    shared_scanner(job.settings, job.work.model_version).warm_up()
    supervisor, drain = Supervisor(), None
    with supervisor.listening():
        if subscription:
            from deepsift.pipelines.streaming.local import start_subscription

            drain = start_subscription(job, subscription, supervisor.start)
        else:
            start_watching(job, folder, settle_seconds, supervisor.start)
        print(f"Watching {subscription or folder}", flush=True)
        ending = supervisor.wait()
        was_asked_to_stop = isinstance(ending, signal.Signals)
        if drain:
            drain(_DRAIN_SECONDS if was_asked_to_stop else 0)
        commit_all_before_exit()
        if isinstance(ending, BaseException):
            print(f"deepsift: {cause_of(ending)}", file=sys.stderr)
    exit_now(DONE if was_asked_to_stop else WORK_REMAINS)


def _submit(job: Job, subscription: str | None) -> int:
    if not subscription:
        raise UsageError("a folder is watched on this machine; on a cluster, use --subscription")
    if not job.runner.startswith("dataflow"):
        raise UsageError("--subscription runs locally or on Dataflow; other runners may acknowledge unfinished work")
    pipeline = beam.Pipeline(options=job.options)
    scan_notices(pipeline | beam.io.ReadFromPubSub(subscription=subscription, with_attributes=True), job)
    job.wait_for(pipeline.run())
    return DONE
