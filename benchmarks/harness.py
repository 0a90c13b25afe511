"""Running `deepsift` under measurement, and making its workloads."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import psutil

DEEPSIFT = str(Path(sys.executable).parent / "deepsift")
SAMPLE = Path(__file__).parent.parent / "docs" / "sample.mp4"
MEGABYTE = 2**20


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    first_row_seconds: float | None


def resident_megabytes(pid: int) -> float:
    """Of a process and all below it. Shared pages count in each, so this errs on the high side."""
    total = 0
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
    return total / MEGABYTE


def measure(*arguments: object, results: Path | None = None) -> Cost:
    """Run a command to its end. Given `results`, note when the first row appears there."""
    before, started, peak, first_row = os.times(), time.perf_counter(), 0.0, None
    with subprocess.Popen([DEEPSIFT, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, resident_megabytes(process.pid))
            if results and first_row is None and any(results.glob("*/*.parquet")):
                first_row = time.perf_counter() - started
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
    if process.returncode:
        raise SystemExit(f"deepsift {arguments[0]} exited with {process.returncode}")
    seconds, after = time.perf_counter() - started, os.times()
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(seconds, cpu_seconds, peak, first_row)


def scan(uploads: Path, workers: int = 1) -> Cost:
    results = uploads.with_name(f"{uploads.name}-results-{workers}")
    return measure("scan", uploads, "--output", results, "--workers", workers, results=results)


def backlog(folder: Path, clips: Sequence[Path], count: int) -> Path:
    folder.mkdir()
    for number in range(count):
        (folder / str(number)).symlink_to(clips[number % len(clips)].resolve())
    return folder


def join(clips: Sequence[Path], path: Path) -> Path:
    """Clips of one encoding, end to end and without encoding them again."""
    script = path.with_suffix(".ffconcat")
    script.write_text("".join("file '{}'\n".format(str(clip.resolve()).replace("'", r"'\''")) for clip in clips))
    with av.open(str(script), format="concat", options={"safe": "0"}) as source, av.open(str(path), "w") as target:
        streams = {stream.index: target.add_stream_from_template(stream) for stream in source.streams}
        for packet in source.demux():
            if packet.size:
                packet.stream = streams[packet.stream.index]
                target.mux(packet)
    return path


def seconds_of(clip: Path) -> float:
    with av.open(str(clip)) as container:
        return float((container.duration or 0) / av.time_base)
