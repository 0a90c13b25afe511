"""A worker process of a local stream. It answers each upload that it is sent with its outcome."""

import contextlib
import logging
import sys
from multiprocessing.connection import Connection

from deepsift.pipelines.workers import leave_with_launcher


def serve(launcher: Connection) -> None:
    from deepsift.pipelines.exits import cause_of
    from deepsift.pipelines.streaming.single import SinglePipeline
    from deepsift.serving.errors import ModelError

    job, is_verbose = launcher.recv()
    logging.basicConfig(level=logging.WARNING if is_verbose else logging.CRITICAL + 1)
    pipeline = SinglePipeline(job)
    launcher.send(None)
    while True:
        try:
            launcher.send(pipeline.scan(launcher.recv()))
        except ModelError as error:
            launcher.send(ModelError(cause_of(error)))


if __name__ == "__main__":
    leave_with_launcher()
    with contextlib.suppress(EOFError, ConnectionError):  # the launcher is gone
        serve(Connection(int(sys.argv[2])))
