"""Skipping a million finished uploads, reporting on them, and beginning a scan of them all.

Usage: python -m benchmarks.million [COUNT]
"""

import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.harness import MEGABYTE, SAMPLE, Cost, measure
from deepsift.transforms import score_file
from deepsift.transforms.common.record import to_table
from deepsift.transforms.results.files import write_file
from deepsift.transforms.results.layout import new_file, partition
from deepsift.transforms.sources.upload import Upload

_PER_FOLDER = 1000
_ROWS_PER_FILE = 100  # as an uncompacted scan leaves them


def make_finished_backlog(uploads: Path, results: Path, count: int) -> None:
    """Empty files, each with a copy of the sample's row under its own name and a random score."""
    record, rng = score_file(SAMPLE), np.random.default_rng(0)
    rows, day = to_table([record] * _ROWS_PER_FILE), partition(str(results), datetime.now(UTC).date())
    for first in range(0, count, _ROWS_PER_FILE):
        folder = uploads / str(first // _PER_FOLDER)
        folder.mkdir(parents=True, exist_ok=True)
        files = [folder / f"{number}.mp4" for number in range(first, first + _ROWS_PER_FILE)]
        for file in files:
            file.touch()
        made = [Upload.at(str(file)) for file in files]
        columns = {
            "scan_id": [upload.scan_id(record.model_version) for upload in made],
            "uri": [upload.uri for upload in made],
            "source_version": [upload.version for upload in made],
            "score": rng.random(_ROWS_PER_FILE) / 2,
        }
        write_file(new_file(day), pa.table({name: columns.get(name, rows[name]) for name in rows.column_names}))


def show(step: str, cost: Cost) -> None:
    print(f"{step}: {cost.cpu_seconds:.0f} s of CPU time, peak {cost.peak_megabytes:.0f} MB", flush=True)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    with tempfile.TemporaryDirectory() as scratch:
        uploads, results, page = (Path(scratch, name) for name in ("uploads", "results", "report.html"))
        make_finished_backlog(uploads, results, count)
        afresh = Path(scratch, "afresh")
        show("skipping", measure("scan", uploads, "--output", results, "--workers", 1))
        scan = ("scan", uploads, "--output", afresh, "--workers", 1)
        show("all due, to the first row", measure(*scan, until=lambda: any(afresh.glob("*/*.parquet"))))
        show("report", measure("report", results, "--output", page))
        print(f"the report has {page.stat().st_size / MEGABYTE:.1f} MB")
