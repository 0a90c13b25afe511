"""A Dask cluster on loopback, started as its users start one."""

import contextlib
import os
import signal
import subprocess
import sys

from tests.services import Server

_DASK = [sys.executable, "-m", "dask"]
_ON_LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]  # the last is for /health


@contextlib.contextmanager
def dask_cluster(workers):
    """Gives the options of `scan` for it, and the workers. Each leads a process group, and has one thread."""
    from distributed import Client

    with Server(lambda port: [*_DASK, "scheduler", f"--port={port}", *_ON_LOOPBACK]) as scheduler:
        command = [*_DASK, "worker", scheduler.address, "--nthreads=1", *_ON_LOOPBACK]
        started = [subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) for _ in range(workers)]
        try:
            with Client(scheduler.address, timeout=120) as client:
                client.wait_for_workers(workers, 120)
            yield ["--runner=DaskRunner", f"--dask_client_address={scheduler.address}"], started
        finally:
            for worker in started:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(worker.pid, signal.SIGKILL)
                worker.wait()
