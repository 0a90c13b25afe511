"""The face branch's false alarms on genuine stills, by the groups that FairFace's labels name.

Usage: python -m benchmarks.fairness FACES.csv, with the columns path, ethnicity, gender and age.
"""

import collections
import csv
import sys
import tempfile
from pathlib import Path

import cv2
from scipy import stats

from deepsift.transforms import score_file
from deepsift.transforms.verdicts.policy import FLAGGED_FROM
from tests import media

_FRAMES = 11  # two searched frames: the shortest track


def face_score(still: Path, scratch: Path) -> float | None:
    image = cv2.imread(str(still), cv2.IMREAD_COLOR_RGB)
    assert image is not None, f"{still} is not a picture"
    return score_file(media.write(scratch / "still.mp4", [image] * _FRAMES)).face_score


if __name__ == "__main__":
    labels, flagged = Path(sys.argv[1]), collections.defaultdict(list)
    with labels.open(encoding="utf-8-sig", newline="") as file, tempfile.TemporaryDirectory() as folder:
        for row in csv.DictReader(file):
            if (score := face_score(labels.parent / row["path"], Path(folder))) is not None:
                for group in [("all", ""), *((column, row[column]) for column in ("ethnicity", "gender", "age"))]:
                    flagged[group].append(score >= FLAGGED_FROM)
    for (column, value), hits in sorted(flagged.items()):
        low, high = stats.binomtest(sum(hits), len(hits)).proportion_ci()
        print(f"{column} {value}: {sum(hits)} of {len(hits)} ({low:.1%} to {high:.1%})")
