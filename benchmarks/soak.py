"""A stream under steady load: memory over time, delay to each row, and one row for each upload.

Usage: python -m benchmarks.soak folder|subscription [MINUTES [SECONDS_BETWEEN_UPLOADS]]
`subscription` runs on the emulators from .ci/install-services, and sends every notice twice.
"""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import psutil

from benchmarks.harness import DEEPSIFT, SAMPLE, resident_megabytes
from deepsift.transforms.results.reader import read_files
from deepsift.transforms.sources import storage
from tests import services

_IDLE_SECONDS = 20

Source = tuple[list[str], Callable[[str], object]]  # the arguments that watch it, and a way to upload to it


@contextlib.contextmanager
def folder() -> Iterator[Source]:
    with tempfile.TemporaryDirectory() as inbox:
        yield [inbox], lambda name: Path(inbox, name).write_bytes(SAMPLE.read_bytes())


@contextlib.contextmanager
def subscription() -> Iterator[Source]:
    os.environ["NO_GCE_CHECK"] = "true"
    with services.gcs_emulator() as gcs, services.pubsub_emulator():
        gcs.mkdir("uploads")
        path, publish = services.new_subscription()

        def upload(name: str) -> None:
            storage.write_atomically(f"gs://uploads/{name}", SAMPLE.read_bytes())
            generation = str(gcs.info(f"uploads/{name}")["generation"])
            for _ in range(2):
                publish(eventType="OBJECT_FINALIZE", bucketId="uploads", objectId=name, objectGeneration=generation)

        yield ["--subscription", path], upload


def soak(source: Source, results: str, minutes: int = 15, gap_seconds: int = 3) -> None:
    arguments, upload = source
    sent: dict[str, float] = {}
    with subprocess.Popen([DEEPSIFT, "watch", *arguments, "--output", results], stdout=subprocess.DEVNULL) as watcher:
        time.sleep(_IDLE_SECONDS)
        for minute in range(1, minutes + 1):
            for _ in range(60 // gap_seconds):
                sent[name := f"{len(sent)}.mp4"] = time.time()
                upload(name)
                time.sleep(gap_seconds)
            print(f"minute {minute}: {resident_megabytes(watcher.pid):.0f} MB", flush=True)
        time.sleep(_IDLE_SECONDS)
        print(f"idle: {psutil.Process(watcher.pid).cpu_percent(_IDLE_SECONDS):.1f}% of a core")
        watcher.send_signal(signal.SIGTERM)
    rows = [
        (os.path.basename(uri), os.path.getmtime(file))
        for file, table in read_files(results, ["uri"])
        for uri in table["uri"].to_pylist()
    ]
    delays = [stored - sent[name] for name, stored in rows]
    print(f"{len(sent)} uploads, {len(rows)} rows, {len(dict(rows))} of them distinct")
    print(f"from upload to stored row: median {np.median(delays):.1f} s, longest {max(delays):.1f} s")


if __name__ == "__main__":
    opened = {"folder": folder, "subscription": subscription}[sys.argv[1]]
    with opened() as watched, tempfile.TemporaryDirectory() as scratch:
        soak(watched, scratch, *map(int, sys.argv[2:]))
