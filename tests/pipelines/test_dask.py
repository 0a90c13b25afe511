"""`scan --runner=DaskRunner`, on a real scheduler with two workers."""

import contextlib
import os
import signal

import psutil
import pytest
from PIL import Image

from deepsift.transforms import read_results
from tests.clusters import dask_cluster
from tests.commands import run, running, stored_rows, totals, wait_until

pytest.importorskip("distributed")

UPLOADS = 30


def rows_of(output):
    return read_results(output).drop_columns(["scanned_at", "processing_seconds"]).sort_by("uri").to_pylist()


def scanners_of(worker):
    """The pool's processes, below the nanny and the worker that it starts."""
    with contextlib.suppress(psutil.NoSuchProcess):
        below = [process for child in psutil.Process(worker.pid).children() for process in child.children()]
        return [process for process in below if "--multiprocessing-fork" in process.cmdline()]


def test_a_cluster_that_loses_a_worker_gives_the_rows_of_a_local_scan(tmp_path):
    (uploads := tmp_path / "uploads").mkdir()
    for number in range(UPLOADS - 1):
        Image.effect_noise((96, 64 + number), 40).save(uploads / f"{number}.jpg")
    (uploads / "text.mp4").write_text("text")
    scan, output = ["scan", uploads, uploads / "0.jpg", "--detectors", "provenance"], tmp_path / "on the cluster"
    run(*scan, "--output", tmp_path / "here", "--workers", 1)

    with dask_cluster(2) as (options, (victim, survivor)), running(*scan, "--output", output, *options) as job:
        (held,) = wait_until(lambda: job.poll() is not None or scanners_of(survivor), 300)
        held.suspend()  # so the job cannot end before the kill, and the first rows are the victim's
        wait_until(lambda: len(stored_rows(output)) >= 6, 300)
        os.killpg(victim.pid, signal.SIGKILL)
        with contextlib.suppress(psutil.NoSuchProcess):  # its pool ends it after a minute
            held.resume()
        summary = job.communicate(timeout=300)[0]
        assert job.returncode == 0, summary

    assert rows_of(output) == rows_of(tmp_path / "here") and len(stored_rows(output)) == UPLOADS
    counts = totals(summary)
    assert sum(counts.values()) == UPLOADS and counts["skipped"] > 0, summary


def test_a_scheduler_must_be_named(tmp_path):
    done = run("scan", tmp_path, "--output", tmp_path / "results", "--runner", "DaskRunner", status=2)
    assert "--dask_client_address" in done.stderr
