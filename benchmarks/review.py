"""How soon the review page answers on a million rows.

Usage: python -m benchmarks.review [ROWS_PER_FILE]
"""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa

from benchmarks.harness import MEGABYTE, SAMPLE
from deepsift.transforms import score_file
from deepsift.transforms.common.record import to_table
from deepsift.transforms.results.files import write_file
from deepsift.transforms.results.layout import new_file, partition

_ROWS = 1_000_000


def make_results(results: str, rows_per_file: int) -> None:
    """Copies of the sample's row, each with its own name, content and score."""
    rng, rows = np.random.default_rng(0), to_table([score_file(SAMPLE)]).take([0] * rows_per_file)
    for _ in range(_ROWS // rows_per_file):
        hashes = [rng.bytes(32).hex() for _ in range(rows_per_file)]
        columns = {
            "scan_id": [name[32:] for name in hashes],
            "uri": [f"/uploads/{name[:2]}/{name[:16]}.mp4" for name in hashes],
            "content_sha256": hashes,
            "score": rng.random(rows_per_file) * 0.505,
        }
        table = pa.table({name: columns.get(name, rows[name]) for name in rows.column_names})
        write_file(new_file(partition(results, datetime.now(UTC).date())), table)


def timed(what: str, url: str, body: object = None) -> dict:
    request = urllib.request.Request(url, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
    started = time.perf_counter()
    answer = json.load(urllib.request.urlopen(request))
    if what:
        print(f"{what}: {time.perf_counter() - started:.2f} s")
    return answer


def measure_review(results: str) -> None:
    command, started = (
        [Path(sys.executable).with_name("deepsift"), "review", results, "--port", "0"],
        time.perf_counter(),
    )
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            items = re.search(r"http://\S+", process.stdout.readline())[0] + "items"
            while not timed("", items)["list"].strip():
                time.sleep(0.3)
            print(f"from the command to the first rows: {time.perf_counter() - started:.1f} s")
            while timed("", items)["is_reading"]:
                time.sleep(0.3)
            used = sum(psutil.Process(process.pid).cpu_times()[:2])
            print(f"from the command to all rows: {time.perf_counter() - started:.1f} s, and {used:.1f} s of CPU")
            key = re.search(r'data-key="(\w+)"', timed("the queue", items)["list"])[1]
            timed("a search by name", f"{items}?name=abc")
            timed("the random sample", f"{items}?view=sample")
            entry = timed("an upload", f"{items}/{key}")["entry"]
            timed("a decision", f"{items}/{key}/decision", entry | {"decision": "forged", "note": "", "seen": ""})
            timed("claiming the next upload", items.replace("/items", f"/next?after={key}"), {"any": 0})
            timed("the queue after it", items)
            print(f"memory: {psutil.Process(process.pid).memory_info().rss / MEGABYTE:.0f} MB")
        finally:
            process.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make_results(scratch, int(sys.argv[1]) if sys.argv[1:] else 100_000)
        measure_review(scratch)
