"""`deepsift serve`."""

import argparse
import os
import signal
from typing import NoReturn

from deepsift.pipelines import metrics
from deepsift.pipelines.commands.job import create_output, job_from
from deepsift.pipelines.commands.notify import start_sending
from deepsift.pipelines.exits import DONE, WORK_REMAINS, UsageError, cause_of, exit_now
from deepsift.pipelines.service.api import create_app
from deepsift.pipelines.service.scans import Scans
from deepsift.pipelines.service.server import TOKEN_VARIABLE, Server, api_token, is_loopback, listen
from deepsift.pipelines.streaming.upkeep import compact_regularly
from deepsift.pipelines.supervise import DRAIN_SECONDS, Supervisor
from deepsift.pipelines.terminal import say, warn
from deepsift.transforms.sources import storage
from deepsift.transforms.sources.allowed import prefix_from


def serve(arguments: argparse.Namespace) -> NoReturn:
    if not (api_token() or is_loopback(arguments.host)):
        raise UsageError(f"--host {arguments.host} needs a token, or anyone could ask; set {TOKEN_VARIABLE}")
    prefixes = list(map(prefix_from, arguments.allow))
    keep_in = storage.absolute(arguments.keep_flagged) if arguments.keep_flagged else None
    job = job_from(arguments, arguments.output)
    listener = listen(arguments.host, arguments.port)
    create_output(job)
    if keep_in and not storage.is_remote(keep_in):
        os.makedirs(keep_in, exist_ok=True)
    start_sending(job)
    metrics.follow_outbox(job.output)
    supervisor, scans = Supervisor(), Scans(job, prefixes, keep_in)
    server = Server(create_app(scans, round(arguments.max_upload_mb * 1e6), arguments.max_waiting), listener)
    with supervisor.listening():
        scans.start(supervisor.start)
        supervisor.start(server.run)
        supervisor.start(lambda: compact_regularly(job.output, arguments.compact_seconds, lambda: scans.rows_stored))
        say(f"Serving on {server.url}")
        ending = supervisor.wait()
        was_asked_to_stop = isinstance(ending, signal.Signals)
        scans.close(DRAIN_SECONDS if was_asked_to_stop else 0)
        server.stop()
    if isinstance(ending, BaseException):
        warn(cause_of(ending))
    exit_now(DONE if was_asked_to_stop else WORK_REMAINS)
