"""Writes the genuine uploads that `genuine.csv` lists, with the labels `calibration.csv` and `sealed.csv`.

Usage: python -m benchmarks.genuine CLONES OUTPUT, where CLONES holds a clone of each repository as OWNER/NAME.

A person belongs to `sealed` if the first byte of the SHA-256 of their group is 128 or more, unless they appear in the
development set. Sealed uploads set no threshold and guide no design: score them last, and read only the totals.
"""

import csv
import subprocess
import sys
from pathlib import Path


def write_uploads(clones: Path, output: Path) -> None:
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as listed:
        rows = list(csv.DictReader(listed))
    for split in ("calibration", "sealed"):
        (output / split).mkdir(parents=True, exist_ok=True)
        labels = [["path", "label", "group", "dataset"]]
        for row in (row for row in rows if row["split"] == split):
            name = f"{split}/{row['blob']}{Path(row['path']).suffix.lower()}"
            command = ["git", "-C", clones / row["repository"], "cat-file", "blob", row["blob"]]
            (output / name).write_bytes(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            labels.append([name, "real", row["group"], row["repository"]])
        with (output / f"{split}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(labels)


if __name__ == "__main__":
    write_uploads(*map(Path, sys.argv[1:]))
