"""What `deepsift train RESULTS` gains on known generators and unseen people. It needs an `ffmpeg` command.

Usage: python -m benchmarks.learning FOLDER LABELS.csv...

Each group is an account, and a moderator decides every clip without saying which part is forged. `train` prints the
comparison. The clips, their results and the bundle go to FOLDER, and a second run reuses what it can.
"""

import csv
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from benchmarks.harness import DEEPSIFT
from deepsift.training.labels import Example, read_labels

# The smallest clips set the size, so that none is enlarged. Neither size, codec nor loudness gives a label away.
_PICTURE = ["-vf", "crop='min(iw,ih)':'min(iw,ih)',scale=224:224,fps=25,format=yuv420p", "-preset", "veryfast"]
_SOUND = ["-af", "aresample=16000,dynaudnorm", "-ac", "1", "-b:a", "32k"]


def levelled(example: Example, clip: Path) -> Path:
    if not clip.exists():
        unfinished = clip.with_name(f".{clip.name}")
        options = ["-t", "3", *_PICTURE, *_SOUND, "-map_metadata", "-1", "-threads", "1"]
        subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", example.path, *options, unfinished], check=True)
        unfinished.replace(clip)
    return clip


def write(path: Path, header: list[str], rows: Iterable[Iterable[object]]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def deepsift(*arguments: object) -> None:
    subprocess.run([DEEPSIFT, *map(str, arguments)], check=True)


if __name__ == "__main__":
    folder, examples = Path(sys.argv[1]).resolve(), read_labels(map(Path, sys.argv[2:]))
    (folder / "clips").mkdir(parents=True, exist_ok=True)
    clips = {levelled(example, folder / f"clips/{number}.mp4"): example for number, example in enumerate(examples)}
    uploads = write(folder / "uploads.csv", ["uri", "account"], ((clip, e.group) for clip, e in clips.items()))
    # Under another clip's sound, both the face and the voice are genuine.
    choices = ((c, "forged" if e.is_fake and e.method != "foreign-audio" else "genuine") for c, e in clips.items())
    deepsift("scan", f"@{uploads}", "--output", folder / "results")
    deepsift("decide", folder / "results", write(folder / "decisions.csv", ["uri", "decision"], choices))
    deepsift("train", folder / "results", "--output", folder / "bundle", "--work-dir", folder / "work")
