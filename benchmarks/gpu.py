"""Scans on a GPU against the same scans on the CPU, and how many workers one GPU serves.

Usage: python -m benchmarks.gpu [CLIP...], with `onnxruntime-gpu`. All clips are compared, and the first is timed.
"""

import os

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}

import multiprocessing
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.synchronize import Barrier
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
from scipy.special import logit

from benchmarks.harness import SAMPLE, seconds_of
from deepsift.serving.backend import InProcessBackend
from deepsift.serving.runtime import has_gpu
from deepsift.transforms import score_file
from deepsift.transforms.common.record import Record

_TIMED_SECONDS = 5

_works: dict[str, Callable[[], object]] = {}  # a worker's own


def _start(clip: Path, on_gpu: bool, ready: Barrier) -> None:
    """Scan once, which loads the models, and keep what they were asked."""
    if not on_gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with mock.patch.object(InProcessBackend, "run", autospec=True, side_effect=InProcessBackend.run) as run:
        score_file(clip)
    _works["scans"] = lambda: score_file(clip)
    _works["networks alone"] = lambda: [InProcessBackend.run(*call.args, **call.kwargs) for call in run.call_args_list]
    ready.wait()


def _per_second(work: str) -> float:
    started, done = time.perf_counter(), 0
    while (seconds := time.perf_counter() - started) < _TIMED_SECONDS:
        _works[work]()
        done += 1
    return done / seconds


def measure(clips: Sequence[Path], *, on_gpu: bool) -> list[Record]:
    """Print the speed of one worker and of one for each core, and give the clips' records."""
    cores, context = joblib.cpu_count(), multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(cores, context, _start, (clips[0], on_gpu, context.Barrier(cores))) as pool:
        list(pool.map(abs, range(cores)))  # starts them all
        for work in ("scans", "networks alone"):
            for workers in (1, cores):
                speed = seconds_of(clips[0]) * sum(pool.map(_per_second, [work] * workers))
                print(f"{'GPU' if on_gpu else 'CPU'}, {work}, {workers} at once: {speed:.2f} s a second", flush=True)
        return list(pool.map(score_file, clips))


def compare(cpu: Sequence[Record], gpu: Sequence[Record]) -> None:
    gaps: dict[str, list[float]] = {}
    for one, other in zip(cpu, gpu, strict=True):
        if (one.status, one.verdict, one.reasons) != (other.status, other.verdict, other.reasons):
            print(one.uri, *(f"{record.outcome} {record.reasons} at {record.score};" for record in (one, other)))
        theirs = {signal.name: signal.score for signal in other.signals}
        for signal in one.signals:
            gaps.setdefault(signal.name, []).append(abs(logit(signal.score) - logit(theirs.get(signal.name, np.nan))))
    same = sum(one.verdict == other.verdict for one, other in zip(cpu, gpu, strict=True))
    print(f"{same} of {len(cpu)} verdicts agree; the CPU flags {sum(one.outcome == 'flagged' for one in cpu)}")
    for name, values in sorted(gaps.items()):
        print(
            f"  {name}, {len(values)} times: logits differ by {np.median(values):.4f}, and at most {np.max(values):.4f}"
        )


if __name__ == "__main__":
    if not has_gpu():
        raise SystemExit("this needs an NVIDIA GPU, and onnxruntime-gpu in place of onnxruntime")
    given = [Path(name) for name in sys.argv[1:]] or [SAMPLE]
    compare(measure(given, on_gpu=False), measure(given, on_gpu=True))
