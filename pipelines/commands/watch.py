"""`deepsift watch`."""

import argparse
import functools
import re
import signal
from collections.abc import Callable
from typing import NoReturn

import apache_beam as beam
from apache_beam.options.pipeline_options import StandardOptions

from deepsift.pipelines.commands.job import create_output, job_from
from deepsift.pipelines.commands.notify import start_sending
from deepsift.pipelines.exits import DONE, WORK_REMAINS, UsageError, cause_of, exit_now
from deepsift.pipelines.job import Job
from deepsift.pipelines.streaming.dispatch import Dispatcher
from deepsift.pipelines.streaming.folder import watch_folder
from deepsift.pipelines.streaming.graph import scan_notices
from deepsift.pipelines.streaming.listener import Listener
from deepsift.pipelines.streaming.upkeep import compact_regularly
from deepsift.pipelines.supervise import DRAIN_SECONDS, Supervisor
from deepsift.pipelines.terminal import say, warn
from deepsift.transforms.sources import storage


def watch(arguments: argparse.Namespace) -> int:
    subscription, folder = arguments.subscription, arguments.folder and storage.absolute(arguments.folder)
    if subscription and not re.fullmatch(r"projects/[^/]+/subscriptions/[^/]+", subscription):
        raise UsageError(f"--subscription takes projects/PROJECT/subscriptions/NAME, not {subscription}")
    if not (subscription or arguments.queue or (folder and storage.is_folder(folder))):
        raise UsageError(f"{arguments.folder}: no such folder")
    job = job_from(arguments, arguments.output)
    job.options.view_as(StandardOptions).streaming = bool(subscription)
    if job.is_local:
        _watch_here(job, folder, arguments)
    if arguments.metrics_port is not None:
        raise UsageError("--metrics-port is for a local watch; Dataflow has its own metrics")
    return _submit(job, subscription, arguments.compact_seconds)


def _watch_here(job: Job, folder: str, arguments: argparse.Namespace) -> NoReturn:
    supervisor, listen = Supervisor(), _listener_from(arguments, job)
    create_output(job)
    start_sending(job)
    if arguments.metrics_port is not None:  # first, so that the probes answer while the models load
        from deepsift.pipelines.service.server import serve_metrics

        serve_metrics(arguments.metrics_host, arguments.metrics_port, job.output)
    # In a folder the latest arrival goes first, so that catching up on a backlog does not delay it.
    dispatcher = Dispatcher(job, newest_first=not listen)
    with supervisor.listening():
        dispatcher.start(supervisor.start)
        if listener := listen and listen(job.output, dispatcher):
            listener.start(supervisor.start)
        else:
            supervisor.start(lambda: watch_folder(folder, job.output, arguments.settle_seconds, dispatcher))
        supervisor.start(lambda: compact_regularly(job.output, arguments.compact_seconds, dispatcher.count_rows))
        say(f"Watching {arguments.subscription or arguments.queue or folder}")
        ending = supervisor.wait()
        was_asked_to_stop = isinstance(ending, signal.Signals)
        (listener.stop if listener else dispatcher.close)(DRAIN_SECONDS if was_asked_to_stop else 0)
    if isinstance(ending, BaseException):
        warn(cause_of(ending))
    exit_now(DONE if was_asked_to_stop else WORK_REMAINS)


def _listener_from(arguments: argparse.Namespace, job: Job) -> Callable[[str, Dispatcher], Listener] | None:
    """A wrong queue is refused here, before the workers start."""
    if arguments.queue:
        from deepsift.pipelines.streaming.sqs import Queue, Sqs

        return functools.partial(Queue, Sqs(arguments.queue, connections=2 * (job.workers + 1)))
    if arguments.subscription:
        from deepsift.pipelines.streaming.subscription import Subscription

        return functools.partial(Subscription, arguments.subscription)
    return None


def _submit(job: Job, subscription: str | None, compact_seconds: float) -> int:
    if not subscription:
        raise UsageError("a folder or a queue is watched without a runner; on Dataflow, use --subscription")
    if not job.runner.startswith("dataflow"):
        raise UsageError("--subscription runs locally or on Dataflow; other runners may acknowledge unfinished work")
    pipeline = beam.Pipeline(options=job.options)
    notices = pipeline | beam.io.ReadFromPubSub(subscription=subscription, with_attributes=True)
    scan_notices(notices, job, compact_seconds)
    job.wait_for(pipeline.run())
    return DONE
