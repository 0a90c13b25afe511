"""The service on loopback: its time on top of a scan, its answers beside a long video, and twice the load it can take.

Usage: python -m benchmarks.service [SECONDS_OF_OVERLOAD [REQUESTS [OPTIONS_OF_SERVE…]]]
"""

import collections
import io
import os
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np
import requests

from benchmarks.harness import DEEPSIFT, SAMPLE, join, resident_megabytes, seconds_of
from deepsift.transforms.results.reader import read_files

_LONG_SECONDS = 1800
_WAITING = 20


def post(url: str, content: bytes, wait: float) -> requests.Response:
    """Under a new name, so that it is no repeat."""
    return requests.post(f"{url}/v1/scans", content, params={"wait": wait, "name": uuid.uuid4().hex}, timeout=wait + 60)


def time_answers(url: str, title: str, content: bytes, count: int) -> float:
    """One request after the other. Gives the median time."""
    whole, added = [], []
    for _ in range(count):
        started, record = time.perf_counter(), post(url, content, 600).json()
        whole.append(time.perf_counter() - started)
        added.append(1000 * (whole[-1] - record["processing_seconds"]))
    print(
        f"{title} ({count}): median {np.median(whole):.2f} s, 95th percentile {np.percentile(whole, 95):.2f} s; "
        f"on top of the scan {np.median(added):.0f} ms and {np.percentile(added, 95):.0f} ms",
        flush=True,
    )
    return float(np.median(whole))


def overload(url: str, pid: int, results: str, content: bytes, gap_seconds: float, seconds: int) -> None:
    answers, memory, started = [], [], time.monotonic()
    while (now := time.monotonic() - started) < seconds:
        if now >= len(memory) * seconds / 6:
            memory.append(f"{resident_megabytes(pid):.0f}")
        answers.append(post(url, content, 0))
        time.sleep(max(0, started + len(answers) * gap_seconds - time.monotonic()))
    places = [answer.headers["Location"] for answer in answers if answer.status_code == 202]
    ids = [requests.get(f"{url}{place}?wait=300", timeout=360).json().get("scan_id") for place in places]
    rows = collections.Counter(each for _, table in read_files(results, ["scan_id"]) for each in table[0].to_pylist())
    statuses = dict(collections.Counter(answer.status_code for answer in answers))
    print(f"{len(answers) / seconds:.1f} requests a second for {seconds} s: {statuses}; MB: {', '.join(memory)}")
    print(f"of {len(ids)} that were accepted, {sum(rows[each] == 1 for each in ids)} have exactly one row", flush=True)


def run(scratch: Path, seconds: int, count: int, options: Sequence[str]) -> None:
    still, results = io.BytesIO(), str(scratch / "results")
    with av.open(str(SAMPLE)) as container:
        next(container.decode(video=0)).to_image().save(still, "JPEG")
    uploads = {"a still": still.getvalue(), f"a clip of {seconds_of(SAMPLE):.0f} s": SAMPLE.read_bytes()}
    long_video = join([SAMPLE] * round(_LONG_SECONDS / seconds_of(SAMPLE)), scratch / "long.mp4").read_bytes()
    command = [DEEPSIFT, "serve", "--output", results, "--port=0", "--workers=1", f"--max-waiting={_WAITING}", *options]
    log = scratch / "log"
    with (
        log.open("w") as file,
        subprocess.Popen(command, stdout=file, env=os.environ | {"DEEPSIFT_API_TOKEN": ""}) as service,
    ):
        try:
            while not log.read_text():
                if service.poll() is not None:
                    raise SystemExit("the service did not start")
                time.sleep(0.5)
            url = log.read_text().split()[-1]
            for content in 2 * list(uploads.values()):
                post(url, content, 600)  # both workers warm up
            still_seconds, _ = (time_answers(url, title, content, count) for title, content in uploads.items())
            overload(
                url, service.pid, results, still.getvalue(), still_seconds / 4, seconds
            )  # with the spare, two scan
            long_place = post(url, long_video, 0).headers["Location"]
            for title, content in uploads.items():
                time_answers(url, f"beside a long video, {title}", content, count)
            if requests.get(url + long_place, timeout=60).status_code != 202:
                print("the long video ended too soon for these figures")
        finally:
            service.kill()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        numbers = list(map(int, sys.argv[1:3]))
        run(Path(folder), *numbers, *[60, 20][len(numbers) :], options=sys.argv[3:])
