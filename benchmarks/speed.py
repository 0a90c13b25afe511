"""Speed against a bare decode and a plain script, by stage, and across workers.

Usage: python -m benchmarks.speed [CLIP...]. Whole commands are timed on copies of the first clip.
"""

import os

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.harness import SAMPLE, backlog, measure, scan, seconds_of
from benchmarks.plain import PlainScan, bare_decode
from deepsift.transforms.scanner import Scanner
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.timing import StageTimes
from deepsift.transforms.work import ScanSettings

_REPEATS = 3
_FEW, _MANY = 2, 20


def median_seconds(work: Callable[[Path], object], clip: Path) -> float:
    times = []
    for _ in range(_REPEATS):
        started = time.perf_counter()
        work(clip)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def on_one_core(clips: Sequence[Path]) -> None:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # the decoder's process inherits this
    scanner, plain = Scanner(ScanSettings()), PlainScan()
    for clip in clips:
        record, times = scanner.scan(upload := Upload.at(str(clip))), StageTimes()
        scanner.scan(upload, times)
        ours = median_seconds(lambda path: scanner.scan(Upload.at(str(path))), clip)
        bare, stock = median_seconds(bare_decode, clip), median_seconds(plain, clip)
        size = f"{record.width}×{record.height}" if record.width else "sound only"
        judged = ", ".join(sorted({span.branch for span in record.spans}))
        print(f"{clip.name}: {seconds_of(clip):.1f} s, {size}; judged by {judged}")
        print(f"  bare decode {bare:.2f} s, plain script {stock:.2f} s, deepsift {ours:.2f} s")
        print(f"  {ours / bare:.2f}× the bare decode, {stock / ours:.2f}× as fast as the plain script")
        print(f"  {1000 * ours / seconds_of(clip):.0f} core-hours for 1,000 hours")
        print("  " + ", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in times.seconds.items()), flush=True)
    os.sched_setaffinity(0, cores)


def as_a_command(clip: Path, folder: Path) -> None:
    print(f"deepsift --help: {min(measure('--help').seconds for _ in range(_REPEATS)):.2f} s")
    few, many = (backlog(folder / str(count), [clip], count) for count in (_FEW, _MANY))
    further = {}
    for workers in (1, 2):
        small, large = scan(few, workers), scan(many, workers)
        further[workers] = (large.seconds - small.seconds) / (_MANY - _FEW)
        print(f"--workers {workers}, {clip.name}: first row after {small.first_row_seconds or small.seconds:.1f} s")
        for count, cost in ((_FEW, small), (_MANY, large)):
            print(f"  {count} uploads: {cost.seconds:.1f} s, {cost.peak_megabytes:.0f} MB")
        print(f"  each further upload: {further[workers]:.2f} s", flush=True)
    print(f"two workers against one: {further[1] / further[2]:.2f}×")


if __name__ == "__main__":
    given = [Path(name) for name in sys.argv[1:]] or [SAMPLE]
    on_one_core(given)
    with tempfile.TemporaryDirectory() as scratch:
        as_a_command(given[0], Path(scratch))
