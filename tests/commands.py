"""Running `deepsift` as a user does, and reading what it wrote."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pyarrow.parquet as pq

DEEPSIFT = str(Path(sys.executable).parent / "deepsift")


def run(*arguments, status=0, **options):
    done = subprocess.run([DEEPSIFT, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


@contextlib.contextmanager
def running(*arguments):
    """The command in a process group of its own, as under a shell."""
    with subprocess.Popen(
        [DEEPSIFT, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job would ignore it
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def stored_rows(output):
    """Every row in the files, duplicates included."""
    return [
        row
        for file in sorted(Path(output).glob("scan_date=*/*.parquet"))
        for row in pq.ParquetFile(file).read().to_pylist()
    ]


def by_name(rows):
    named = {os.path.basename(row["uri"]): row for row in rows}
    assert len(named) == len(rows), "an upload has two rows"
    return named


def totals(summary):
    lines = (line.rsplit(maxsplit=1) for line in summary.splitlines() if line.strip())
    return {name.strip(): int(count.replace(",", "")) for name, count in lines if count.replace(",", "").isdigit()}


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def workers_of(job):
    return [child for child in psutil.Process(job.pid).children() if "--multiprocessing-fork" in child.cmdline()]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
