"""Planning, querying and erasing, on a million rows and a CSV list of as many.

Usage: python -m benchmarks.integration [COUNT]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.harness import measure
from benchmarks.million import make_finished_backlog

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        uploads, results, table = (Path(scratch, name) for name in ("uploads", "results", "uploads.csv"))
        make_finished_backlog(uploads, results, int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
        with table.open("w") as rows:
            rows.write("uri,upload_id\n")
            rows.writelines(f"{file},{file.stem}\n" for folder in uploads.iterdir() for file in folder.iterdir())
        for command in (
            ["scan", f"@{table}", "--output", results, "--dry-run"],
            ["query", results, "branch_drift"],
            ["query", results, "SELECT * FROM uploads ORDER BY score DESC LIMIT 2"],
            ["forget", results, "--uri", uploads / "0/0.mp4", "--attribute", "user=7"],
            ["forget", results, "--older-than", 1e-6],
        ):
            cost = measure(*command)
            shown = " ".join(map(str, command)).replace(f"{scratch}/", "")
            print(f"{shown}: {cost.cpu_seconds:.0f} s of processor time, peak {cost.peak_megabytes:.0f} MB", flush=True)
