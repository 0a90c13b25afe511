"""The face detector's false alarms and abstentions on genuine stills of adults, by FairFace's groups.

Usage: python -m benchmarks.fairness FACES.csv [--sample N], with the columns path, ethnicity, gender and age.
"""

import argparse
import collections
import csv
import random
import re
import tempfile
from pathlib import Path

import cv2
from scipy import stats

from deepsift.serving.bundle import STARTER
from deepsift.transforms import score_file
from deepsift.transforms.common.record import Record
from deepsift.transforms.verdicts.policy import FLAGGED_FROM
from tests import media

# A shorter span than three seconds counts for less. At this rate every frame is searched, and none is encoded in vain.
_SECONDS, _FPS = 4, 3
_ADULT_FROM = 18


def adults(labels: Path) -> list[dict[str, str]]:
    """The rows whose age group, such as `20-29` or `more than 70`, holds no minor."""
    with labels.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    return [row for row in rows if (years := re.search(r"\d+", row["age"])) and int(years[0]) >= _ADULT_FROM]


def scan_as_video(still: Path, scratch: Path, models: str) -> Record:
    image = cv2.imread(str(still), cv2.IMREAD_COLOR_RGB)
    assert image is not None, f"{still} is not a picture"
    even = image[: len(image) // 2 * 2, : image.shape[1] // 2 * 2].copy()
    return score_file(
        media.write(scratch / "still.mp4", [even] * _SECONDS * _FPS, fps=_FPS), models, detectors=["face"]
    )


def summary(records: list[Record]) -> str:
    hits = [record.face_score >= FLAGGED_FROM for record in records if record.face_score is not None]
    reasons = collections.Counter(abstention.reason for record in records for abstention in record.abstentions)
    abstained = "".join(f", {count} {reason}" for reason, count in sorted(reasons.items()))
    if not hits:
        return f"none judged{abstained}"
    low, high = stats.binomtest(sum(hits), len(hits)).proportion_ci()
    return f"{sum(hits)} of {len(hits)} flagged ({low:.1%} to {high:.1%}){abstained}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--sample", type=int, help="how many faces to draw; all by default")
    parser.add_argument("--models", default=STARTER)
    options = parser.parse_args()
    rows, groups = adults(options.labels), collections.defaultdict(list)
    random.Random(0).shuffle(rows)
    with tempfile.TemporaryDirectory() as folder:
        for row in rows[: options.sample]:
            record = scan_as_video(options.labels.parent / row["path"], Path(folder), options.models)
            for group in ["all", *(f"{column} {row[column]}" for column in ("ethnicity", "gender", "age"))]:
                groups[group].append(record)
    for group, records in sorted(groups.items()):
        print(f"{group}: {summary(records)}")
