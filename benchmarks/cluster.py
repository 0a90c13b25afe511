"""A backlog on a Dask cluster with one worker and with two. It needs two idle cores.

Usage: python -m benchmarks.cluster [UPLOADS]
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import SAMPLE
from tests.clusters import dask_cluster
from tests.commands import run

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        uploads, seconds = Path(scratch, "uploads"), {}
        uploads.mkdir()
        for number in range(int(sys.argv[1]) if sys.argv[1:] else 100):
            shutil.copy(SAMPLE, uploads / f"{number}.mp4")
        for workers in 1, 2:
            with dask_cluster(workers) as (options, _):
                started = time.monotonic()
                run("scan", uploads, "--output", Path(scratch, str(workers)), *options)
                seconds[workers] = time.monotonic() - started
            print(f"{workers} workers: {seconds[workers]:.0f} s, with the start and the loading of models", flush=True)
        print(f"Two workers are {seconds[1] / seconds[2]:.2f} times as fast as one.")
