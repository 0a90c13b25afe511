"""CPU time against a bare decode and a plain script, by stage, and of whole commands.

Usage: python -m benchmarks.speed [CLIP...]. Whole commands are timed on copies of the first clip.
"""

import os

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

import functools
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks.harness import SAMPLE, backlog, cpu_seconds_so_far, measure, scan
from benchmarks.plain import PlainScan, bare_decode
from deepsift.transforms.common.record import CLOSE
from deepsift.transforms.common.timing import StageTimes
from deepsift.transforms.scanner import Scanner
from deepsift.transforms.sources.upload import Upload
from deepsift.transforms.work import ScanSettings

_REPEATS = 3
_UPLOADS = 4


def cpu_seconds(work: Callable[[Path], object], clip: Path) -> float:
    """Of this process and its decoder."""
    before = cpu_seconds_so_far()
    work(clip)
    return cpu_seconds_so_far() - before


def median_seconds(works: Sequence[Callable[[Path], object]], clip: Path) -> list[float]:
    """The works take turns, so that a change in the machine's load strikes them alike."""
    rounds = [[cpu_seconds(work, clip) for work in works] for _ in range(_REPEATS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def _scan(scanner: Scanner, clip: Path) -> None:
    scanner.scan(Upload.at(str(clip)))


def each_clip(clips: Sequence[Path]) -> None:
    scanner, plain = Scanner(ScanSettings()), PlainScan()
    for clip in clips:
        record = scanner.scan(upload := Upload.at(str(clip)))
        works = (bare_decode, plain, *(functools.partial(_scan, each) for each in (scanner.thorough(), scanner)))
        bare, stock, thorough, ours = median_seconds(works, clip)
        scanner.signals(upload, times := StageTimes())
        size = f"{record.width}×{record.height}" if record.width else "sound only"
        judged = ", ".join(sorted({span.branch for span in record.spans}))
        close = ", ".join(sorted({look.branch for look in record.looks if look.look == CLOSE})) or "none"
        print(f"{clip.name}: {record.analyzed_seconds:.1f} s, {size}; judged by {judged}; closely by {close}")
        print(
            f"  bare decode {bare:.2f} s, plain script {stock:.2f} s, thorough {thorough:.2f} s, default {ours:.2f} s"
        )
        if record.analyzed_seconds:
            print(f"  {1000 * ours / record.analyzed_seconds:.0f} core-hours for 1,000 hours")
        whole = sum(times.seconds.values())
        print("  " + ", ".join(f"{stage} {part / whole:.0%}" for stage, part in times.seconds.items()), flush=True)


def as_commands(clip: Path, folder: Path) -> None:
    check = statistics.median(measure("check", SAMPLE).cpu_seconds for _ in range(_REPEATS))
    print(f"check on the sample, from a cold start: {check:.1f} s")
    uploads = backlog(folder / "uploads", [clip], _UPLOADS)
    for workers in (1, 2):
        cost = scan(uploads, workers)
        print(
            f"scan of {_UPLOADS} copies of {clip.name}, --workers {workers}: {cost.cpu_seconds:.1f} s "
            f"({cost.seconds:.1f} s by the clock), peak {cost.peak_megabytes:.0f} MB",
            flush=True,
        )


if __name__ == "__main__":
    given = [Path(name) for name in sys.argv[1:]] or [SAMPLE]
    each_clip(given)
    with tempfile.TemporaryDirectory() as scratch:
        as_commands(given[0], Path(scratch))
