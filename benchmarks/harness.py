"""Running `deepsift` under measurement, and making its workloads."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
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


def _each_process(pid: int | None, read: Callable[[psutil.Process], float]) -> dict[int, float]:
    """A reading of a process and of each one below it."""
    readings = {}
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                readings[process.pid] = read(process)
    return readings


def resident_megabytes(pid: int) -> float:
    """Of a process and all below it. Shared pages count in each, so this errs on the high side."""
    return sum(_each_process(pid, lambda process: process.memory_info().rss).values()) / MEGABYTE


def cpu_seconds_by_process(pid: int | None = None) -> dict[int, float]:
    return _each_process(pid, lambda process: sum(process.cpu_times()[:2]))


def cpu_seconds_so_far() -> float:
    """Of this process and all below it, with the sandboxes that have ended."""
    return sum(_each_process(None, lambda process: sum(process.cpu_times()[:4])).values())


def measure(*arguments: object, until: Callable[[], bool] = lambda: False) -> Cost:
    """Run a command to its end, or stop it once `until` holds. Its processes are read ten times a second."""
    started, peak = time.perf_counter(), 0.0
    cpu_seconds: dict[int, float] = {}
    with subprocess.Popen([DEEPSIFT, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not until():
            time.sleep(0.1)
            peak = max(peak, resident_megabytes(process.pid))
            cpu_seconds |= cpu_seconds_by_process(process.pid)  # one that has ended is read before it is reaped
        if process.returncode:
            raise SystemExit(f"deepsift {arguments[0]} exited with {process.returncode}")
        process.terminate()
    return Cost(time.perf_counter() - started, sum(cpu_seconds.values()), peak)


def scan(uploads: Path, workers: int = 1) -> Cost:
    results = uploads.with_name(f"{uploads.name}-results-{workers}")
    return measure("scan", uploads, "--output", results, "--workers", workers)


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
        latest: dict[int, int] = {}
        for packet in source.demux():
            # A clip's sound may begin before its picture, and so overlap the end of the clip before it.
            if packet.dts is not None and packet.dts > latest.get(packet.stream.index, packet.dts - 1):
                latest[packet.stream.index] = packet.dts
                packet.stream = streams[packet.stream.index]
                target.mux(packet)
    return path


def seconds_of(clip: Path) -> float:
    with av.open(str(clip)) as container:
        return float((container.duration or 0) / av.time_base)
