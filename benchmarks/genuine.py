"""Writes the genuine uploads that `genuine.csv` lists, with the labels `calibration.csv` and `sealed.csv`.

Usage: python -m benchmarks.genuine CLONES OUTPUT, where CLONES holds a clone of each repository as OWNER/NAME.
It needs the `git` and `ffmpeg` commands.

A group is sealed if the first byte of its name's SHA-256 is 128 or more, unless it has guided the design already.
Sealed uploads set no threshold: score them when a piece of work is finished, and read only their totals.
"""

import csv
import itertools
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import av

# Each large video also gives a still, and its first seconds after one of these edits.
EDITS = {
    "beautified": "bilateral=sigmaS=4:sigmaR=0.06,unsharp=5:5:0.8",
    "blended": "framerate=28:interp_start=0:interp_end=255",
    "telecined": "fps=24,telecine",
    "grainy": "noise=c0s=9:c0f=t",
    "denoised": "hqdn3d=8:6:12:9",
}
_LARGE_FROM_PIXELS = 480


def write_uploads(clones: Path, output: Path, split: str) -> None:
    with Path(__file__).with_suffix(".csv").open(encoding="utf-8") as listed:
        rows = [row for row in csv.DictReader(listed) if row["split"] == split]
    (output / split).mkdir(parents=True, exist_ok=True)
    labels, edits = [["path", "label", "group", "dataset"]], itertools.cycle(EDITS)
    for row in rows:
        upload = output / split / (row["blob"] + Path(row["path"]).suffix.lower())
        if not upload.exists():
            command = ["git", "-C", clones / row["repository"], "cat-file", "blob", row["blob"]]
            upload.write_bytes(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        versions = [("unedited", upload), *(_versions(upload, next(edits)) if _is_large_video(upload) else ())]
        labels += [[str(path.relative_to(output)), "real", row["group"], kind] for kind, path in versions]
    with (output / f"{split}.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(labels)


def _is_large_video(upload: Path) -> bool:
    if upload.suffix != ".mp4":
        return False
    with av.open(upload) as container:
        return min(container.streams.video[0].width, container.streams.video[0].height) >= _LARGE_FROM_PIXELS


def _versions(video: Path, edit: str) -> Iterator[tuple[str, Path]]:
    for kind, suffix, options in (
        ("frame", "jpg", "-ss 1 -frames:v 1 -q:v 3"),
        (edit, "mp4", f"-t 4 -vf {EDITS[edit]} -crf 20 -preset veryfast -threads 1 -c:a copy"),
    ):
        if not (path := video.with_name(f"{video.stem}-{kind}.{suffix}")).exists():
            subprocess.run(["ffmpeg", "-nostdin", "-v", "error", "-i", video, *options.split(), path], check=True)
        yield kind, path


if __name__ == "__main__":
    for name in ("calibration", "sealed"):
        write_uploads(Path(sys.argv[1]), Path(sys.argv[2]), name)
