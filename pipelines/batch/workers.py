"""Worker processes for the local runner, which commit and leave when their launcher goes.

The launcher holds a lock on one file, and each worker waits for it: the kernel frees it however the
launcher ends. Each worker holds a second lock, on which the launcher waits for them in turn.
"""

import contextlib
import fcntl
import os
import shlex
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

_LAUNCHER_LOCK, _WORKERS_LOCK = "launcher.lock", "workers.lock"


@contextlib.contextmanager
def worker_command(folder: Path) -> Iterator[str]:
    """The shell command that starts a worker. Leaving the block stops the workers and waits for them."""
    with (
        (folder / _LAUNCHER_LOCK).open("w") as launcher,
        (folder / _WORKERS_LOCK).open("w") as workers,
        _loopback_only(),
    ):
        fcntl.flock(launcher, fcntl.LOCK_EX)
        try:
            # The launcher alone answers Ctrl-C, so that no worker dies with records in hand.
            yield f"trap '' INT TERM; exec {shlex.join([sys.executable, '-P', '-m', __name__, str(folder)])}"
        finally:
            fcntl.flock(launcher, fcntl.LOCK_UN)
            fcntl.flock(workers, fcntl.LOCK_EX)


def _loopback_only() -> contextlib.AbstractContextManager[Any]:
    """Beam offers its unauthenticated worker ports on every interface, with no option to narrow that."""
    from grpc._server import _Server

    listen = _Server.add_insecure_port
    return mock.patch.object(
        _Server, "add_insecure_port", lambda server, address: listen(server, address.replace("[::]", "localhost"))
    )


def _leave_with_launcher(folder: Path) -> None:
    try:
        with (folder / _WORKERS_LOCK).open() as workers, (folder / _LAUNCHER_LOCK).open() as launcher:
            fcntl.flock(workers, fcntl.LOCK_SH)
            fcntl.flock(launcher, fcntl.LOCK_SH)
            if writer := sys.modules.get("deepsift.transforms.results.writer"):
                writer.commit_all_before_exit()
            os._exit(0)
    finally:
        os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_leave_with_launcher, args=[Path(sys.argv[1])], daemon=True).start()
    from apache_beam.runners.worker import sdk_worker_main

    sdk_worker_main.main([])
    os._exit(0)  # everything is committed, and unloading the libraries takes a second
